#!/usr/bin/env bash
# Installs vLLM's own wheel over a CPU build of PyTorch, without the libraries that only a GPU needs, and writes tiny
# models beside it.
#
#   test/vllm/install.sh DIR
set -euo pipefail

dir=$1 here=$(dirname "$0") version=0.35.0
gpu_only='^(torch|pynv|flashinfer|apache-tvm|tilelang|nvidia|nvtx|fastsafe|instanttensor|quack|tokenspeed|humming)'
recipe=$(cat "$0" "$here/tiny_model.py" | cksum)
[ "$(cat "$dir/.installed" 2>/dev/null)" = "$recipe" ] && exit

manager=$(command -v micromamba mamba conda "$(dirname "$dir")/micromamba" | head -n 1) || true
[ -n "$manager" ] || {
  echo "this needs micromamba, mamba or conda" >&2
  exit 1
}
echo "installing vLLM $version (about 4 GB)" >&2
rm -rf "$dir"
"$manager" create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge python=3.13 pytorch-cpu=2.14 uv
install=("$dir/bin/uv" pip install --quiet --native-tls --compile-bytecode --python "$dir/bin/python")
"${install[@]}" --no-deps vllm==$version
sed -n 's/^Requires-Dist: //p' "$dir"/lib/python3.13/site-packages/vllm-$version.dist-info/METADATA |
  grep -v 'extra ==' | grep -viE "$gpu_only" >"$dir/requirements.txt"
"${install[@]}" --requirements "$dir/requirements.txt" 'ray[default]==2.61.*' accelerate
# NIXL moves a cache between two engines. Its build for CUDA also does that for the CPU's memory.
"${install[@]}" --no-deps nixl==1.5.1 nixl-cu12==1.5.1
# Only SGLang's parser of arguments is run. Its other dependencies are vLLM's too, or are for a GPU.
"${install[@]}" --no-deps --target "$dir/sglang" sglang==1.0.1 'meteorjson>=3.13,<4' gguf xxhash zstandard
"$dir/bin/python" "$here/tiny_model.py" "$dir/tiny"
echo "$recipe" >"$dir/.installed"
