#!/usr/bin/env bash
# Lays out what the image holds, from a built checkout. The Dockerfile and the tests both use it.
# Usage: image-tree.sh DIRECTORY amd64|arm64
set -euo pipefail

case "${2:-}" in
  amd64) cpu=x64 native=x86_64-unknown-linux-gnu ;;
  arm64) cpu=arm64 native=aarch64-unknown-linux-gnu ;;
  *) echo "the architecture is '${2:-}'; allowed: amd64, arm64" >&2; exit 2 ;;
esac

mkdir -p "$1"
cp -r dist package.json package-lock.json "$1"
cd "$1"
npm ci --omit=dev --ignore-scripts --prefer-offline --no-audit --no-fund --loglevel=error --os=linux --libc=glibc --cpu="$cpu"
find node_modules/@temporalio/core-bridge/releases -mindepth 1 -maxdepth 1 ! -name "$native" -exec rm -r {} +
rm -rf node_modules/@temporalio/core-bridge/sdk-core dist/lab dist/scripts dist/.tsbuildinfo package-lock.json
