#!/usr/bin/env bash
# Builds the pairs whose sources come from Debian, into the same layout as build.sh, plus old.debug and
# new.debug with source lines. A build that several pairs use is made once. Finished pairs are skipped.
set -euo pipefail
shopt -s inherit_errexit
[ $# -ge 1 ] || { echo "usage: $0 OUT_DIR [PAIR...]" >&2; exit 2; }
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
out=$(cd "$1" && pwd)
work=$out/.variants
shift
export LC_ALL=C

# A build is PROGRAM-SUITE-TOOLCHAIN, where the Debian suite picks the release.
declare -A pairs=(
    [lua-compiler]="lua-trixie-gcc lua-trixie-clang"
    [jsoncpp-aarch64]="jsoncpp-bookworm-aarch64 jsoncpp-trixie-aarch64"
)
for program in yaml jsoncpp nlohmann muparser toml; do
    pairs[$program]="$program-bookworm-gcc $program-trixie-gcc"
    pairs[$program-compiler]="$program-trixie-gcc $program-trixie-clang"
    pairs[$program-flags]="$program-trixie-gcc $program-trixie-lto"
done

# private_apt NAME SOURCE_LINE ARGUMENTS...: apt-get with a list of its own, which leaves the system's alone.
private_apt() {
    local apt=$work/apt-$1
    local options=(-qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/parts"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o "APT::Sandbox::User=$(id -un)"
        -o "APT::Architectures::=arm64")
    if [ ! -e "$apt/ready" ]; then
        mkdir -p "$apt"/{parts,lists/partial,cache}
        echo "$2" >"$apt/sources.list"
        apt-get "${options[@]}" update
        touch "$apt/ready"
    fi
    apt-get "${options[@]}" "${@:3}" >/dev/null
}

# unpack PACKAGE SUITE: into ./source
unpack() {
    private_apt "$2" "deb-src http://deb.debian.org/debian $2 main" source --download-only "$1"
    dpkg-source -q --no-check -x ./*.dsc source >/dev/null
}

# BOLT's instrumentation runtime is built for its host, so that for AArch64 comes from the other package.
aarch64_runtime() {
    private_apt arm64 "deb [arch=arm64] http://deb.debian.org/debian-security bookworm-security main" download libbolt-22-dev:arm64
    dpkg-deb -x libbolt-22-dev_*.deb runtime
    find "$PWD/runtime" -name libbolt_rt_instr.a
}

bolt() {
    llvm-bolt-22 "$@" --no-threads >bolt.log 2>&1 || { cat bolt.log >&2; return 1; }
}

# build NAME: works in a scratch folder, so a failed build never looks finished.
build() (
    IFS=- read -r program suite toolchain <<<"$1"
    [ ! -d "$work/$1" ] || return 0
    rm -rf "$work/scratch" && mkdir -p "$work/scratch" && cd "$work/scratch"
    gnu=g++ llvm=clang++-22 emulator=() runtime=() inputs=("$here/$program/driver.cpp")
    case $program in
        yaml) unpack yaml-cpp "$suite"; inputs+=(-Isource/include source/src/*.cpp) ;;
        jsoncpp) unpack libjsoncpp "$suite"; inputs+=(-Isource/include source/src/lib_json/*.cpp) ;;
        muparser) unpack muparser "$suite"; inputs+=(-Isource/include source/src/muParser{,Base,Bytecode,Callback,Error,TokenReader}.cpp) ;;
        toml) unpack tomlplusplus "$suite"; inputs+=(-Isource/include) ;;
        nlohmann) unpack nlohmann-json3 "$suite"; inputs+=(-Isource/include) ;;
        lua)
            unpack lua5.4 "$suite"
            echo '#define DEB_HOST_MULTIARCH "none"' >source/src/lua5.4-deb-multiarch.h
            rm source/src/{lua,luac}.c
            cp "$here/lua/workload.lua" .
            gnu=gcc llvm=clang-22
            inputs=("$here/lua/driver.c" -Isource/src source/src/*.c -DLUA_USE_POSIX -DLUA_USE_JUMPTABLE=0
                '-Dluai_makeseed(L)=1' '-Dl_randomizePivot()=0' -lm) ;;
    esac
    [ "$program" = lua ] || inputs+=(-std=c++17)
    case $toolchain in
        gcc) compiler=("$gnu" -O2) ;;
        lto) compiler=("$gnu" -O3 -flto) ;;
        clang) compiler=("$llvm" -O2) ;;
        aarch64)
            compiler=("aarch64-linux-gnu-$gnu" -O2) emulator=(qemu-aarch64 -L /usr/aarch64-linux-gnu)
            runtime=("--runtime-instrumentation-lib=$(aarch64_runtime)") ;;
    esac
    "${compiler[@]}" -g1 -w -DNDEBUG -fno-pie -no-pie "${inputs[@]}" -Wl,--emit-relocs -o debug
    llvm-objcopy-22 --strip-debug --keep-file-symbols debug bin
    bolt bin -instrument -instrumentation-file=fdata "${runtime[@]}" -o instrumented
    "${emulator[@]}" ./instrumented >stdout
    "${emulator[@]}" ./bin | cmp - stdout
    sort -o fdata fdata
    mv "$work/scratch" "$work/$1"
)

[ $# -gt 0 ] || set -- "${!pairs[@]}"
for pair; do
    [ ! -s "$out/$pair/old.yaml" ] || { echo "$pair: already built"; continue; }
    echo "$pair: building"
    read -r old new <<<"${pairs[$pair]}"
    build "$old"
    build "$new"
    mkdir -p "$out/$pair" && cd "$out/$pair"
    for file in bin debug fdata; do
        cp "$work/$old/$file" "old.$file"
        cp "$work/$new/$file" "new.$file"
    done
    bolt old.bin -data=old.fdata -w old.yaml -o /dev/null
done
