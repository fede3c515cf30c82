#!/bin/sh
# Prints the folder of a Node 24 or newer, to put first on PATH. If the system's is older, installs one under target/.
set -eu

prefix="${CARGO_TARGET_DIR:-$(cd "$(dirname "$0")/.." && pwd)/target}/tools/node"

for node in node "$prefix/bin/node"; do
  if "$node" -e 'process.exit(parseInt(process.versions.node) < 24 ? 1 : 0)' 2>/dev/null; then
    exec "$node" -p 'path.dirname(process.execPath)'
  fi
done

if ! command -v micromamba >/dev/null; then
  echo "This needs Node 24 or newer. Put one on PATH, or install micromamba and it will be fetched from conda-forge." >&2
  exit 1
fi
echo "Installing Node 24 in $prefix" >&2
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge 'nodejs=24' >&2
cd "$prefix/bin" && pwd
