#!/bin/sh
# Installs conda-forge packages into a folder of their own, unless they are there already.
# Usage: deploy/conda.sh DIR PACKAGE...
set -eu

[ $# -ge 2 ] || { echo "usage: $0 DIR PACKAGE..." >&2; exit 2; }
mkdir -p "$(dirname "$1")"
prefix="$(cd "$(dirname "$1")" && pwd -P)/$(basename "$1")"
shift

# Written last, so that an interrupted install is done again.
receipt="$prefix/.installed"
[ "$(cat "$receipt" 2>/dev/null)" != "$*" ] || exit 0

for installer in micromamba mamba conda; do
    command -v "$installer" >/dev/null || continue
    action=create
    [ ! -d "$prefix/conda-meta" ] || action=install
    echo "Installing $* into $prefix" >&2
    "$installer" "$action" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
    echo "$*" >"$receipt"
    exit 0
done

cat >&2 <<MESSAGE
Cannot install $*: micromamba, mamba and conda are all missing.
Install micromamba (https://mamba.readthedocs.io) and run this again, or put those programs on PATH yourself.
MESSAGE
exit 1
