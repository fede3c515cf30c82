#!/bin/sh
# Builds the two example components and joins them with dist/pbot.wasm into dist/composed.wasm.
set -eu
cd "$(dirname "$0")/../.."
target=${CARGO_TARGET_DIR:-target}

PATH=$PATH:$target/tools/wac/bin
command -v wac >/dev/null ||
    CARGO_PROFILE_DEV_DEBUG=false cargo install wac-cli --version 0.12.0 --locked --debug --no-default-features --root "$target/tools/wac"

cargo build --release --locked --manifest-path examples/compose/Cargo.toml --target wasm32-wasip2 --target-dir "$target/compose"
built=$target/compose/wasm32-wasip2/release
wac compose examples/compose/compose.wac --output dist/composed.wasm \
    --dep pbot:engine=dist/pbot.wasm --dep example:redact="$built/redact.wasm" --dep example:debate="$built/debate.wasm"
