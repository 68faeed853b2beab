name: CI

on:
  push:
    branches: [main]
    tags: ['v*']
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: make test
      - run: make test-long test-large test-ui test-package

  cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade test builds the released commit.
      - run: sudo modprobe br_netfilter
      - run: sudo make test-cluster

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [test, cluster]
    runs-on: ubuntu-24.04
    permissions:
      contents: write # For the release's files.
      packages: write
    env:
      GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Publish the image, the chart and the files
        run: |
          PATH="$(scripts/toolchain.sh):$PATH"
          version="$(node -p 'require("./package.json").version')"
          [ "$GITHUB_REF_NAME" = "v$version" ] || { echo "The tag has to be v$version, as in package.json."; exit 1; }
          echo "$GH_TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          echo "$GH_TOKEN" | helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          make publish IMAGE="ghcr.io/${GITHUB_REPOSITORY,,}" \
            DOWNLOADS="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes 'CHANGELOG.md has the upgrade steps.' release/*
