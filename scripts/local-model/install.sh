#!/bin/sh
# Puts llama.cpp and a small model under .tools/local-model, unless they are there. It never uses sudo.
set -eu

tools="$PWD/.tools/local-model"
mkdir -p "$tools"

if [ ! -x "$tools/llama/bin/llama-server" ]; then
    if installed=$(command -v llama-server); then
        mkdir -p "$tools/llama/bin"
        ln -sf "$installed" "$tools/llama/bin/"
    elif conda=$(command -v micromamba || command -v conda); then
        echo "Installing conda-forge's llama.cpp into $tools/llama" >&2
        "$conda" create -q -y -p "$tools/llama" --override-channels -c conda-forge 'llama.cpp=*=cpu*' >&2
    else
        echo "Install llama.cpp so that llama-server is on PATH, or install micromamba or conda, which can fetch it." >&2
        exit 1
    fi
fi

if [ ! -f "$tools/smollm2-360m.gguf" ]; then
    echo "Downloading SmolLM2-360M-Instruct (730 MB), and converting it into $tools" >&2
    "${PYTHON:-python3}" -m venv "$tools/converter"
    "$tools/converter/bin/pip" install -q gguf huggingface-hub ml-dtypes safetensors >&2
    "$tools/converter/bin/python" scripts/local-model/convert.py \
        HuggingFaceTB/SmolLM2-360M-Instruct "$tools/smollm2-360m.gguf" >&2
    rm -r "$tools/converter"
fi
