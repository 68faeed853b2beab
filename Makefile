SHELL := bash
# Recipes run on the pinned tool set, whatever Node the machine has.
TOOLS = tools=$$(scripts/toolchain.sh) && export PATH="$$tools:$$PWD/node_modules/.bin:$$PATH" &&
JEST = node --experimental-vm-modules --disable-warning=ExperimentalWarning node_modules/jest/bin/jest.js

VERSION := $(shell sed -n 's/^  "version": "\(.*\)",$$/\1/p' package.json)
IMAGE ?= gantry:$(VERSION)
IMAGE_FLAGS ?= --load

.PHONY: build lint format generate image release publish test test-unit test-decisions test-scenarios test-long test-large test-ui test-package test-cluster chaos simulate untidy bench bench-5000 demo

node_modules/.package-lock.json: package-lock.json
	@$(TOOLS) echo 'Installing the npm packages' >&2 && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

build: node_modules/.package-lock.json
	@$(TOOLS) echo 'Compiling Gantry' >&2 && npm run --silent build

lint: node_modules/.package-lock.json
	@$(TOOLS) eslint . && depcruise . && prettier --check --log-level warn .

format: node_modules/.package-lock.json
	@$(TOOLS) prettier --write --log-level warn .

# Rewrites the chart's version, values and JSON schema, and the reference page, from package.json and domain/config.
generate: build
	@$(TOOLS) node dist/scripts/generate.js

# The linter and the tests without a cluster use one core each.
test: build
	@$(MAKE) --no-print-directory --old-file=build --jobs=2 lint test-unit test-decisions
	@$(MAKE) --no-print-directory --old-file=build test-scenarios

# Two at a time, since the tests of the agent mostly wait.
test-unit: build
	@$(TOOLS) $(JEST) $(ARGS) --maxWorkers=2 --selectProjects unit

# These run from the source, so they need no build.
test-decisions: node_modules/.package-lock.json
	@$(TOOLS) $(JEST) $(ARGS) --verbose --selectProjects decisions

# Two labs at a time, since a scenario mostly waits.
test-scenarios: build
	@$(TOOLS) $(JEST) $(ARGS) --maxWorkers=2 --verbose --selectProjects scenarios

test-long: build
	@$(TOOLS) $(JEST) $(ARGS) --maxWorkers=2 --verbose --selectProjects long simulation

# A large fleet needs both cores.
test-large: build
	@$(TOOLS) $(JEST) $(ARGS) --runInBand --verbose --selectProjects large

test-ui: build
	@$(TOOLS) chromium=$$(scripts/debian-tools.sh chromium) && CHROMIUM=$$chromium $(JEST) $(ARGS) --selectProjects ui

# The image's files, the npm package and the alert rules. These install packages of their own.
test-package: build
	@$(TOOLS) promtool=$$(scripts/debian-tools.sh promtool) && PROMTOOL=$$promtool $(JEST) $(ARGS) --runInBand --verbose --selectProjects package

# Real kubelets and containers, in namespaces of their own. It needs root. ARGS=--keep leaves a cluster up to explore.
test-cluster: build
	@$(TOOLS) exec node dist/lab/cluster/main.js $(ARGS)

image:
	docker buildx build --tag $(IMAGE) $(IMAGE_FLAGS) .

# IMAGE has no tag here. DOWNLOADS is the URL from which the files will be served, which krew needs.
release: build
	@$(TOOLS) node dist/scripts/release/main.js '$(IMAGE)' --downloads '$(DOWNLOADS)' $(ARGS)

# The image goes first, so that no published chart names an image that is missing.
publish: release
	$(MAKE) image IMAGE='$(IMAGE):$(VERSION)' IMAGE_FLAGS='--platform linux/amd64,linux/arm64 --push'
	@$(TOOLS) helm push release/gantry-$(VERSION).tgz 'oci://$(dir $(IMAGE))charts'

chaos: build
	@$(TOOLS) exec node dist/lab/chaos/main.js $(ARGS)

simulate: build
	@$(TOOLS) exec node dist/lab/simulation/main.js $(ARGS)

untidy: build
	@$(TOOLS) exec node dist/lab/untidy/main.js $(ARGS)

bench: build
	@$(TOOLS) exec node dist/lab/bench/main.js $(ARGS)

# Well over an hour on 2 cores. The smaller fleet is there to compare with.
bench-5000: build
	@$(TOOLS) exec node dist/lab/bench/main.js scale cost worker --nodes 500,5000

demo: build
	@$(TOOLS) exec node dist/client.js demo $(ARGS)
