#!/usr/bin/env bash
# Runs measure.sh for one type of the Lua interpreter, on the workload of the stale-profile benchmark.
set -euo pipefail
[ $# -eq 1 ] || { echo "usage: $0 TYPE" >&2; exit 2; }
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
benchmark=$here/../stale/lua
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$benchmark" "$work/pair"
mv "$work/pair/new/Cargo.toml.in" "$work/pair/new/Cargo.toml"
cargo vendor --quiet --locked --manifest-path "$work/pair/new/Cargo.toml" "$work/crates" > /dev/null
mkdir "$work/lua"
cp "$work"/crates/lua-src/lua-5.4.*/* "$benchmark/driver.c" "$benchmark/workload.lua" "$work/lua"
# The seeds are fixed for repeatable counts, and BOLT cannot instrument the VM's computed gotos.
CFLAGS="-DLUA_USE_POSIX -DLUA_USE_JUMPTABLE=0 -Dluai_makeseed(L)=1 -Dl_randomizePivot()=0" \
    "$here/measure.sh" "$1" "$work/lua" 1
