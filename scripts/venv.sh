#!/bin/sh
# Usage: venv.sh NAME REQUIREMENTS. Prints the bin folder of a Python environment under target/ that has those
# requirements, and builds it first if they have changed or it has been moved, which breaks its scripts.
set -eu

venv="${CARGO_TARGET_DIR:-$(cd "$(dirname "$0")/.." && pwd)/target}/tools/$1"

if ! cmp -s "$2" "$venv/requirements.txt" || ! "$venv/bin/pip" --version >/dev/null 2>&1; then
  echo "Installing $2 in $venv" >&2
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$2" >&2
  cp "$2" "$venv/requirements.txt"
fi
cd "$venv/bin" && pwd
