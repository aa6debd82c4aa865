#!/usr/bin/env bash
# Installs the real programs that tests and benchmarks run, each set once, under $RECUA_TOOLS.
#
#   hack/tools.sh SET...
set -euo pipefail

tools=${RECUA_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/recua-tools}
mkdir -p "$tools"

package_manager() {
  command -v micromamba mamba conda "$tools/micromamba" | head -n 1 | grep . && return
  local platform
  case $(uname -s)-$(uname -m) in
  Linux-x86_64) platform=linux-64 ;;
  Linux-aarch64) platform=linux-aarch64 ;;
  Darwin-arm64) platform=osx-arm64 ;;
  *) platform=osx-64 ;;
  esac
  curl -fsSL -o "$tools/micromamba.part" "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform"
  chmod +x "$tools/micromamba.part" && mv "$tools/micromamba.part" "$tools/micromamba"
  echo "$tools/micromamba"
}

# forge SET PACKAGE... makes the set's folder from conda-forge, again when the list changes.
forge() {
  local dir=$tools/$1
  shift
  [ "$(cat "$dir/.installed" 2>/dev/null)" = "$*" ] && return
  echo "installing $*" >&2
  rm -rf "$dir"
  "$(package_manager || true)" create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge "$@" >&2
  echo "$*" >"$dir/.installed"
}

# debian PACKAGE... installs system packages where it can. Elsewhere the tests that need them say that they are skipped.
debian() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "not root on Debian, so not installing: $*" >&2
    return
  fi
  echo "installing $*" >&2
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# pypi SET PACKAGE... is forge for Python packages.
pypi() {
  local dir=$tools/$1
  shift
  [ "$(cat "$dir/.installed" 2>/dev/null)" = "$*" ] && return
  echo "installing $*" >&2
  python3 -m venv "$dir" && "$dir/bin/pip" install --quiet "$@" >&2
  echo "$*" >"$dir/.installed"
}

for set in "$@"; do
  case $set in
  lint) forge lint 'golangci-lint=2.12' ;;
  llamacpp) forge llamacpp 'llama.cpp=*=cpu*' ;;
  kubectl) forge kubectl 'kubernetes-client=1.34' ;;
  valkey) forge valkey valkey-server ;;
  s3) forge s3 seaweedfs ;;
  ray) forge ray 'ray-default=2.54' ;;
  cluster)
    [ "$(uname -s)" = Linux ] || continue
    forge cluster 'kubernetes-server=1.34' 'kubernetes-node=1.34' etcd coredns traefik
    debian containerd crun containernetworking-plugins iptables iproute2 conntrack busybox-static
    ;;
  browser) debian chromium fonts-dejavu-core ;;
  prometheus) debian prometheus ;;
  routers) pypi routers vllm-router==0.1.17 sglang-router==0.3.2 smg==1.13.0 ;;
  nginx) debian nginx-light ;;
  *)
    echo "unknown set of tools: $set" >&2
    exit 2
    ;;
  esac
done
