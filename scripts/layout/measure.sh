#!/usr/bin/env bash
# Applies the layout advice for one type to a copy of a C program, and counts cache misses before and after.
#
# Usage: measure.sh TYPE FOLDER [ARGUMENT...]
# Builds FOLDER/*.c with gcc and CFLAGS, and runs it with the ARGUMENTs. BOLTLITE names the program to use.
# With MIN_RATIO set, fails unless the misses fall by that factor. Always fails if the output changes.
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 TYPE FOLDER [ARGUMENT...]" >&2; exit 2; }
type=$1 folder=$2 arguments=("${@:3}")
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
boltlite=$(realpath "${BOLTLITE:-$here/../../target/release/boltlite}")
read -ra cflags <<< "${CFLAGS:-}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -RL "$folder" "$work/source"
chmod -R u+w "$work/source"
cd "$work/source"

fail() {
    echo "$0: $1" >&2
    exit 1
}

build() {
    gcc -O2 -g -fno-pie -no-pie "${cflags[@]}" ./*.c -lm -Wl,--emit-relocs -o "$1"
}

# Prints the first-level data misses of a binary, in a fixed cache so that machines agree.
misses() {
    cp "$1" ../program # both run under one name, which sets where the stack starts
    valgrind --tool=cachegrind --cache-sim=yes --I1=32768,8,64 --D1=32768,8,64 --LL=8388608,16,64 \
        --cachegrind-out-file=/dev/null --log-file=../cachegrind.log ../program "${arguments[@]}" > "$1.output"
    awk '$2 == "D1" && $3 == "misses:" { gsub(",", "", $4); print $4 }' ../cachegrind.log
}

build ../before
# BOLT looks for its runtime library beside its real path.
"$(realpath "$(command -v llvm-bolt-22)")" ../before --instrument --instrumentation-file="$work/profile" \
    -o ../instrumented > ../bolt.log 2>&1 || fail "$(cat ../bolt.log)"
../instrumented "${arguments[@]}" > /dev/null

"$boltlite" layout ../before --profile ../profile --type "$type"
"$boltlite" layout ../before --profile ../profile --type "$type" --format json > ../advice.json
before=$(misses ../before)

"$here/apply.py" ../advice.json "${cflags[@]}"
build ../after
after=$(misses ../after)
cmp ../before.output ../after.output || fail "the program's output changed"

awk -v before="$before" -v after="$after" -v least="${MIN_RATIO:-0}" 'BEGIN {
    printf "\nD1 misses: %d before, %d after (ratio %.3f); same output\n", before, after, before / after
    exit before / after < least
}' || fail "the misses fell by less than a factor of $MIN_RATIO"
