#!/usr/bin/env bash
# Builds yaml-cpp, one of googlemock's tests and boltlite with function sections, and compares `boltlite icf` with lld on each.
#
# Usage: compare-icf.sh OUT_DIR [core|BUILD]...    (BOLTLITE names the program to test)
# shellcheck source-path=SCRIPTDIR source=accuracy/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/accuracy/lib.sh"
group=core
scripts=$lib/..
boltlite=$(realpath "${BOLTLITE:-$scripts/../target/release/boltlite}")

# yaml DRIVER...
yaml() {
    fetch yaml-cpp
    nice "$@" -O2 -ffunction-sections -fdata-sections -std=c++11 -DNDEBUG -Iinclude -w src/*.cpp util/parse.cpp \
        -fuse-ld=lld -B"$(llvm-config-22 --bindir)" -Wl,--reproduce="$link" -o "$work/bin"
}

gmock() {
    fetch googletest
    nice clang++-22 -O2 -ffunction-sections -fdata-sections -w -Igoogle{test,mock}{,/include} \
        googletest/src/gtest-all.cc googlemock/src/gmock{-all,_main}.cc googlemock/test/gmock-function-mocker_test.cc \
        -fuse-ld=lld -B"$(llvm-config-22 --bindir)" -Wl,--reproduce="$link" -o "$work/bin"
}

rust() {
    cd "$scripts/.."
    CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=64 CARGO_PROFILE_RELEASE_INCREMENTAL=true \
        nice cargo rustc --release --bin boltlite --target-dir "$work/rust" -- -C link-arg=-Wl,--reproduce="$link"
}

# compare NAME RECIPE...: the recipe leaves the inputs of its link in $link.
compare() {
    known+="$group $1 "
    [[ $wanted == *" $group "* || $wanted == *" $1 "* ]] || return 0
    link=$out/$1.tar
    [ -e "$link" ] || "${@:2}"
    echo "== $1"
    "$scripts/compare-icf.py" --boltlite "$boltlite" "$link"
}

compare yaml-clang     yaml clang++-22
compare yaml-gcc       yaml g++
compare yaml-a64-clang yaml clang++-22 --target=aarch64-linux-gnu
compare gmock-clang    gmock
compare boltlite       rust
require_known
