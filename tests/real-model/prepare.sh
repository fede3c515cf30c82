#!/bin/sh
# Prints the paths of llama-server and of SmolLM2-135M-Instruct, one a line. Fetches what is missing under target/.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
tools="${CARGO_TARGET_DIR:-$here/../../target}/tools"
model="$tools/smollm2/smollm2-q8.gguf"

PATH="$PATH:$tools/llama/bin"
if ! command -v llama-server >/dev/null; then
  if ! command -v micromamba >/dev/null; then
    echo "This needs llama.cpp. Put llama-server on PATH, or install micromamba and it will be fetched from conda-forge." >&2
    exit 1
  fi
  echo "Installing llama.cpp in $tools/llama" >&2
  micromamba create --yes --quiet --prefix "$tools/llama" --override-channels --channel conda-forge 'llama.cpp=9222=cpu*' >&2
fi

if ! test -f "$model"; then
  bin=$("$here/../../scripts/venv.sh" gguf "$here/requirements.txt")
  "$bin/hf" download HuggingFaceTB/SmolLM2-135M-Instruct \
    config.json tokenizer.json tokenizer_config.json model.safetensors --local-dir "$tools/smollm2/source" >&2
  "$bin/python" "$here/smollm2_to_gguf.py" "$tools/smollm2/source" "$model.f16"
  llama-quantize "$model.f16" "$model.part" Q8_0 >&2
  mv "$model.part" "$model"
  rm -r "$model.f16" "$tools/smollm2/source"
fi

command -v llama-server
echo "$model"
