#!/bin/sh
# Serves the model that install.sh made, on 127.0.0.1:8080. Arguments go to llama-server, as in `--port 9000`.
set -eu

here=$(dirname "$0")
tools="$here/../../.tools/local-model"
exec "$tools/llama/bin/llama-server" --model "$tools/smollm2-360m.gguf" --jinja --chat-template-file "$here/chat.jinja" \
    --host 127.0.0.1 --offline --ctx-size 2048 --parallel 1 --temp 0 "$@"
