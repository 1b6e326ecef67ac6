#!/usr/bin/env bash
# Installs, as root on Debian 12, what the inputs, the ignored tests and the benchmarks need.
set -euo pipefail
packages=(
    bolt-22 libbolt-22-dev
    clang-22 lld-22 llvm-22
    clang-tools-22 mold dwz
    g++ make
    g++-aarch64-linux-gnu qemu-user
    libgo21-arm64-cross libc6-dbg
    chromium graphviz python3-jsonschema python3-rfc3987
    hyperfine linux-perf time valgrind
    dpkg-dev tcl
    gdb sqlite3 bash-completion
    git python3 python3-venv
)

installed=$(dpkg-query -W -f '${Status}\n' "${packages[@]}" 2> /dev/null | grep -c ' installed$' || true)
if [ "$installed" -lt ${#packages[@]} ]; then
    export DEBIAN_FRONTEND=noninteractive
    apt-get -qq update
    apt-get -qq install -y --no-install-recommends "${packages[@]}" > /dev/null
fi
