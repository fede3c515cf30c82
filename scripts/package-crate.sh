#!/bin/sh
# Packages host-harness/ as a crate that builds with no wasm target and no Node. Usage: package-crate.sh COMPONENT FOLDER
#
# `cargo package` takes nothing from outside a package's folder, and drops a workspace's profiles. So this lays the
# host out as a workspace of its own, with the component, the page and what it reads from beside it moved inside.
set -eu
component=$(realpath "$1")
destination=$(realpath "$2")
cd "$(dirname "$0")/.."
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

mkdir -p "$stage/web/dist" "$stage/examples" "$stage/tests/fixtures"
cp "$component" "$stage/pbot.wasm"
cp host-harness/web/dist/* "$stage/web/dist"
cp -R host-harness/src host-harness/build.rs wit Cargo.lock README.md LICENSE-APACHE LICENSE-MIT "$stage"
cp examples/*.* "$stage/examples"
cp -R tests/fixtures/llama-sse "$stage/tests/fixtures"
{
  sed '/^\[\[test\]\]/,/^path/d' host-harness/Cargo.toml
  sed '/^members = /d' Cargo.toml
} >"$stage/Cargo.toml"

cd "$stage"
# A path that left host-harness/ now climbs one folder less.
leaving='"\.\./((\.\./)*(wit"|examples/|tests/fixtures/))'
grep -rlE "$leaving" src Cargo.toml | while read -r file; do
  sed -E "s#$leaving#\"\\1#" "$file" >"$file.moved"
  mv "$file.moved" "$file"
done

# `make test-install` verifies the crate, without compiling wasmtime again as cargo would.
"${CARGO:-cargo}" package --quiet --no-verify --target-dir target
cp target/package/*.crate "$destination"
