#!/usr/bin/env bash
# Shuffles the stripped copy of each position-independent build, and runs it beside the original:
#     shuffle.sh OUT_DIR/BUILD...    (SHUFFLE names the shuffler)
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# behaviour BUILD FILE
behaviour() {
    local run=("$scratch/bin")
    cp "$2" "$scratch/bin"
    [[ $1 != *a64* ]] || run=(qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu "${run[@]}")
    case ${1##*/} in
        lua-*) "${run[@]}" - < "$here/train.lua" ;;
        yaml-*) "${run[@]}" < "$here/train.yaml" && "${run[@]}" <<< 'a: [1, {b: 2' ;;
        mujs-*) "${run[@]}" "$here/train.js" ;;
        pcre-*) "${run[@]}" -g '(?<word>\w+?)(\d{2,})' 'one12 two3 three456' ;;
        *) "${run[@]}" < /dev/null ;;
    esac 2>&1 || echo "status $?"
}

status=0
for build in "${@%/}"; do
    [[ $(readelf -h "$build/bin") == *DYN* ]] || continue
    input=$build/bin.stripped
    moved=$("${SHUFFLE:-$here/../../target/release/examples/shuffle}" "$input" "$scratch/shuffled" 1 | tail -n 1)
    before=$(behaviour "$build" "$input") verdict=same
    [ "$(behaviour "$build" "$scratch/shuffled")" = "$before" ] || verdict=DIFFERS status=1
    echo "${build##*/}: $moved; ${#before} characters of output, $verdict"
done
exit "$status"
