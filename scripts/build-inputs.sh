#!/usr/bin/env bash
# Builds inputs/NAME into OUT_DIR/NAME/bin; inputs/README.md describes the recipes.
#
# Usage: build-inputs.sh [OUT_DIR [NAME...]]    (default: every input, in place)
# CASE_LDFLAGS adds flags to every link.
set -euo pipefail
shopt -s nullglob
export LC_ALL=C SOURCE_DATE_EPOCH=0
inputs=$(cd "$(dirname "${BASH_SOURCE[0]}")/../inputs" && pwd)
read -ra extra_link_flags <<< "${CASE_LDFLAGS:-}"

# Runs a compiler driver, keeping paths out of what it writes and padding out of what it links.
drive() {
    local flags=(-I"$inputs" -ffile-prefix-map="$PWD=." -ffile-prefix-map="$inputs=..")
    case " $* " in
        *" -c "* | *" -S "*) ;;
        *" -fuse-ld="*) flags+=("${extra_link_flags[@]}") ;;
        *) flags+=("-Wl,-z,noseparate-code,-z,norelro" "${extra_link_flags[@]}") ;;
    esac
    command "$@" "${flags[@]}"
}
for driver in {,aarch64-linux-gnu-}{gcc,g++} clang{,++}-22; do
    eval "$driver() { drive $driver \"\$@\"; }"
done

# Builds the input whose copy is the current folder.
# shellcheck disable=SC2035  # "./" would become part of the FILE symbols
follow_recipe() {
    local cxx=(*.cc)
    if [ -f recipe ]; then
        # shellcheck source=/dev/null
        . ./recipe
    elif [ ${#cxx[@]} -gt 0 ]; then
        g++ -O1 *.s *.c *.cc -o bin
    else
        gcc -O1 *.s *.c -o bin
    fi
}

out=${1:-$inputs}
names=("${@:2}")
if [ ${#names[@]} -eq 0 ]; then
    for folder in "$inputs"/*/; do
        if [ -n "$(find "$folder" -maxdepth 1 \( -name recipe -o -name '*.[cs]' -o -name '*.cc' \))" ]; then
            names+=("$(basename "$folder")")
        fi
    done
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for name in "${names[@]}"; do
    [ -d "$inputs/$name" ] || { echo "$0: no input is called $name" >&2; exit 2; }
    cp -R "$inputs/$name" "$scratch/$name"
    rm -f "$scratch/$name"/bin{,.*}
    # Not under `||`, which would switch `set -e` off inside the recipe.
    (
        trap 'echo "$0: $name does not build" >&2' EXIT
        cd "$scratch/$name"
        follow_recipe > /dev/null
        trap - EXIT
    )
    mkdir -p "$out/$name"
    cp "$scratch/$name"/bin{,.*} "$out/$name/"
done
