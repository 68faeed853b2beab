SHELL := bash
# Recipes run on the pinned tool set, whatever Node the machine has.
TOOLS = tools=$$(scripts/toolchain.sh) && export PATH="$$tools:$$PWD/node_modules/.bin:$$PATH" &&
JEST = node --experimental-vm-modules --disable-warning=ExperimentalWarning node_modules/jest/bin/jest.js

.PHONY: build lint format generate test test-unit test-scenarios demo

node_modules/.package-lock.json: package-lock.json
	@$(TOOLS) npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

build: node_modules/.package-lock.json
	@$(TOOLS) npm run --silent build

lint: node_modules/.package-lock.json
	@$(TOOLS) eslint . && prettier --check --log-level warn .

format: node_modules/.package-lock.json
	@$(TOOLS) prettier --write --log-level warn .

# Rewrites the chart's values, their JSON schema and the reference page from domain/config.
generate: build
	@$(TOOLS) node dist/scripts/generate.js

test: build lint test-unit test-scenarios

test-unit: build
	@$(TOOLS) $(JEST) $(ARGS) --selectProjects unit

test-scenarios: build
	@$(TOOLS) $(JEST) $(ARGS) --runInBand --verbose --selectProjects scenarios

chaos: build
	@$(TOOLS) exec node dist/lab/chaos/main.js $(ARGS)

bench: build
	@$(TOOLS) exec node dist/lab/bench/main.js $(ARGS)

demo: build
	@$(TOOLS) exec node dist/client.js demo $(ARGS)
