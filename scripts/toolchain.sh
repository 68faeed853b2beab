#!/usr/bin/env bash
# Installs a pinned tool set into the user's cache, once, and prints its bin directory.
# Usage: toolchain.sh [SET]. This is shell because it has to run before there is a Node.
set -euo pipefail

flags=()
case "${1:-lab}" in
  lab) packages=(nodejs=24.16.0 temporalio-cli=1.7.0 kubernetes-server=1.34.3 kubernetes-client=1.34.3
    kubernetes-helm=4.2.0 etcd=3.4.16) ;;
  checks) packages=(prometheus=2.34.0 docker-compose=5.5.1 actionlint=1.7.12) ;;
  cluster) packages=(go-nocgo=1.26.3 crun=1.27 coredns=1.8.4) ;;
  registry) packages=(crane=0.21.6) ;;
  signing) packages=(sigtool=0.1.3 cctools_osx-arm64=1030.6.3) ;;
  # These two are copied into images, and have the path that they will have there compiled in.
  node-image) packages=(nodejs=24.16.0) flags=(--relocate-prefix /usr/local) ;;
  postgres-image) packages=(postgresql=16.14) flags=(--relocate-prefix /usr/local) ;;
  *) echo "unknown tool set '$1': use lab, checks, cluster, registry, signing, node-image or postgres-image" >&2; exit 2 ;;
esac

cache="${GANTRY_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/gantry}"
releases="${GANTRY_MICROMAMBA_RELEASE:-https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0}"
prefix="$cache/tools-$(echo "${packages[*]}" | sha256sum | cut -c1-12)"

fail() { echo "gantry: $*" >&2; exit 1; }

download() {
  if command -v curl >/dev/null; then curl -fsSL --retry 2 -o "$2" "$1"
  elif command -v wget >/dev/null; then wget -q -O "$2" "$1"
  else fail "need curl or wget to fetch micromamba"
  fi || fail "could not download $1"
}

fetch_micromamba() {
  local asset expected actual
  case "$(uname -sm)" in
    'Linux x86_64') asset=micromamba-linux-64 ;;
    'Linux aarch64') asset=micromamba-linux-aarch64 ;;
    *) fail "the lab needs Linux on x86_64 or aarch64, not $(uname -sm)" ;;
  esac
  download "$releases/$asset" "$cache/micromamba.part"
  download "$releases/$asset.sha256" "$cache/micromamba.sha256"
  expected=$(cut -c1-64 "$cache/micromamba.sha256")
  actual=$(sha256sum "$cache/micromamba.part" | cut -c1-64)
  if [ "$actual" != "$expected" ]; then
    rm "$cache/micromamba.part"
    fail "$asset has checksum $actual, but its release publishes $expected"
  fi
  chmod +x "$cache/micromamba.part"
  mv "$cache/micromamba.part" "$cache/micromamba"
}

if [ ! -e "$prefix/.complete" ]; then
  mkdir -p "$cache"
  exec 9>"$cache/lock"
  if command -v flock >/dev/null; then flock 9; fi
fi
if [ ! -e "$prefix/.complete" ]; then
  micromamba=$(command -v micromamba || echo "$cache/micromamba")
  [ -x "$micromamba" ] || fetch_micromamba
  echo "Installing ${packages[*]} into $prefix" >&2
  rm -rf "$prefix"
  "$micromamba" create --quiet --yes --root-prefix "$cache/mamba" --prefix "$prefix" \
    --override-channels --channel conda-forge "${flags[@]}" "${packages[@]}" >&2
  touch "$prefix/.complete"
fi
echo "$prefix/bin"
