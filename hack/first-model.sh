#!/usr/bin/env bash
# Installs an engine, serves a small model, and asks it a question. The model keeps serving afterwards.
#
#   hack/first-model.sh RECUA [SOURCE]
set -euo pipefail

recua=$1 source=${2:-} name=()

if [ -z "$source" ]; then
  # llama.cpp is the smaller and faster engine, but not every mirror of the Hub carries GGUF repositories.
  repo=HuggingFaceTB/SmolLM2-360M-Instruct-GGUF file=smollm2-360m-instruct-q8_0.gguf
  if curl -fsIL -m 20 -o /dev/null "${HF_ENDPOINT:-https://huggingface.co}/$repo/resolve/main/$file"; then
    source=hf://$repo/$file name=(--name smollm2-360m)
  else
    echo "$repo cannot be had from here; using safetensors weights" >&2
    source=hf://HuggingFaceTB/SmolLM2-135M-Instruct name=(--name smollm2-135m)
  fi
fi

case $source in
*[Gg][Gg][Uu][Ff]*) engine=llamacpp ;;
*) engine=transformers ;;
esac
"$recua" engine install "$engine" >/dev/null

serve=("$recua" serve "$source" ${name[@]+"${name[@]}"})
model=$("${serve[@]}" --dry-run | sed -n 's/^  name: //p')
"${serve[@]}"

question="What is the capital of France?"
printf '\n> %s\n' "$question"
"$recua" chat "$model" --max-tokens 64 --temperature 0 "$question"
printf '\nThe model keeps serving. Stop it with: %s down\n' "$recua"
