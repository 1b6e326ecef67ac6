# shellcheck shell=bash
# The machinery behind the recipes in build.sh, which defines, for each program P:
#   P_setup      fetches the source, enters its folder, sets `sources`, `cflags`, `libs`, `cxx`
#   P_train BIN  exercises BIN, to collect a profile
# shellcheck disable=SC2154  # the recipes set those four variables, and `group`
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C
lib=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
[ $# -ge 1 ] || { echo "usage: $0 OUT_DIR [core|extra|BUILD]..." >&2; exit 2; }
mkdir -p "$1/.work"
out=$(cd "$1" && pwd)
work=$out/.work
shift
wanted=" ${*:-core} " known=" "

# apt-get over a private deb-src copy of the machine's own sources list.
apt_src() {
    local apt=$work/apt list parts file
    local options=(-qq -o "Dir::Etc::SourceList=$apt/empty.list" -o "Dir::Etc::SourceParts=$apt/parts"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o "APT::Sandbox::User=$(id -un)")
    if [ ! -e "$apt/ready" ]; then
        mkdir -p "$apt"/{parts,lists/partial,cache}
        : > "$apt/empty.list"
        eval "$(apt-config shell list Dir::Etc::SourceList/f parts Dir::Etc::SourceParts/d)"
        for file in "$list" "$parts"/*.list "$parts"/*.sources; do
            [ -f "$file" ] || continue
            sed -E 's/^Types:.*/Types: deb-src/; /^deb-src /d; s/^deb /deb-src /' "$file" > "$apt/parts/${file##*/}"
        done
        apt-get "${options[@]}" update || return
        touch "$apt/ready"
    fi
    apt-get "${options[@]}" "$@"
}

# fetch PACKAGE: unpack a Debian source package once, and enter it.
fetch() {
    local dir=$work/$1
    if [ ! -d "$dir/src" ]; then
        rm -rf "$dir" && mkdir "$dir"
        (cd "$dir" && apt_src source --download-only "$1" &&
            dpkg-source -q --no-check -x ./*.dsc tmp && mv tmp src) > /dev/null
    fi
    cd "$dir/src"
    origin="$1 $(sed -nE '1s/.*\((.*)\).*/\1/p' debian/changelog)"
}

# Prints a clang resource folder that has the profile runtime, unpacking one privately if need be.
clang_resources() {
    local own; own=$(clang-22 -print-resource-dir)
    if [ -n "$(find "$own/" -name 'libclang_rt.profile*')" ]; then echo "$own"; return; fi
    if [ ! -d "$work/clang-rt/root" ]; then
        rm -rf "$work/clang-rt" && mkdir "$work/clang-rt"
        (cd "$work/clang-rt" && apt-get -qq -o "APT::Sandbox::User=$(id -un)" download libclang-rt-22-dev &&
            dpkg-deb -x ./*.deb tmp && mv tmp root) >&2
    fi
    echo "$work/clang-rt/root$own"
}

# compile FLAGS...: every source to $tmp/N.s
compile() {
    local i
    for i in "${!sources[@]}"; do
        nice "${cc[@]}" "${cflags[@]}" "$@" -S "${sources[i]}" -o "$tmp/$i.s"
    done
}

# assemble DIR: DIR/N.s to DIR/N.o
assemble() {
    local i
    for i in "${!sources[@]}"; do nice "${cc[@]}" -c "$1/$i.s" -o "$1/$i.o"; done
}

# link DIR OUTPUT FLAGS...
link() {
    local i objects=()
    for i in "${!sources[@]}"; do objects+=("$1/$i.o"); done
    nice "${cc[@]}" "${ld[@]}" "${@:3}" "${objects[@]}" "${libs[@]}" -o "$2"
}

# merge FLAGS...: link-time optimisation of every source into $tmp/0.s, which becomes the only one.
merge() {
    local i
    mkdir "$tmp/lto"
    for i in "${!sources[@]}"; do nice "${cc[@]}" "${cflags[@]}" "$@" -flto -c "${sources[i]}" -o "$tmp/lto/$i.o"; done
    case $toolchain in
        *gcc) link "$tmp/lto" "$tmp/lto/bin" "$@" -flto -flto-partition=one -save-temps ;;
        *clang) link "$tmp/lto" "$tmp/lto/bin" "$@" -flto -Wl,--lto-emit-asm ;;
    esac
    mv "$tmp"/lto/*.s "$tmp/0.s"
    sources=(merged)
}

# start NAME: false if the build is not wanted or already there, else makes its scratch folder.
start() {
    known+="$group $1 "
    [[ $wanted == *" $group "* || $wanted == *" $1 "* ]] || return 1
    if [ -e "$out/$1/truth.json" ]; then echo "$1: already built"; return 1; fi
    tmp=$work/tmp-$1
    rm -rf "$tmp" && mkdir -p "$tmp"/{twin,result}
}

finish() {
    llvm-strip-22 "$tmp/result/bin" -o "$tmp/result/bin.stripped"
    rm -rf "${out:?}/$1" && mv "$tmp/result" "$out/$1" && rm -rf "$tmp"
}

# build PROGRAM-VARIANT gcc|clang|a64-gcc|a64-clang plain|profile|lto FLAGS...
build() {
    local name=$1 program=${1%%-*} toolchain=$2 mode=$3 flags=("${@:4}") use=() cc ld=() gnu=gcc llvm=clang-22
    start "$name" || return 0
    "${program}_setup"
    if $cxx; then gnu=g++ llvm=clang++-22; fi
    case $toolchain in
        gcc) cc=("$gnu") ;;
        a64-gcc) cc=("aarch64-linux-gnu-$gnu") ;;
        clang) cc=("$llvm") ld=(-fuse-ld=lld) ;;
        a64-clang) cc=("$llvm" --target=aarch64-linux-gnu) ld=(-fuse-ld=lld) ;;
    esac
    case " ${flags[*]} " in *" -fno-pie "*) ld+=(-no-pie) ;; *) ld+=(-pie) ;; esac

    if [ "$mode" = profile ]; then
        local runtime=()
        if [ "$toolchain" = clang ]; then runtime=(-resource-dir "$(clang_resources)"); fi
        compile "${flags[@]}" -fprofile-generate
        assemble "$tmp"
        link "$tmp" "$tmp/instrumented" -fprofile-generate "${runtime[@]}"
        LLVM_PROFILE_FILE=$tmp/%m.profraw "${program}_train" "$tmp/instrumented" > /dev/null
        if [ "$toolchain" = clang ]; then
            llvm-profdata-22 merge "$tmp"/*.profraw -o "$tmp/merged.profdata"
            use=("-fprofile-use=$tmp/merged.profdata" -fsplit-machine-functions)
        else
            use=(-fprofile-use -Wno-missing-profile)
        fi
    fi

    if [ "$mode" = lto ]; then merge "${flags[@]}"; else compile "${flags[@]}" "${use[@]}"; fi
    assemble "$tmp"
    link "$tmp" "$tmp/result/bin"
    link "$tmp" "$tmp/result/bin.relocs" -Wl,--emit-relocs
    python3 "$lib/truth.py" mark "$tmp" "$tmp/twin"
    assemble "$tmp/twin"
    link "$tmp/twin" "$tmp/twin/bin"
    python3 "$lib/truth.py" compiled "$tmp" "$tmp/twin/bin" "$tmp/result" "$name: $origin, $toolchain $mode ${flags[*]}"
    if [ -n "${KEEP_ASM:-}" ]; then mkdir "$tmp/result/asm" && cp "$tmp"/*.s "$tmp/result/asm"; fi
    finish "$name"
}

# rewrite PROGRAM-VARIANT INPUT_BUILD: profile an earlier x86-64 build and split it three ways with BOLT.
rewrite() {
    local name=$1 program=${1%%-*} input=$out/$2 bolt
    start "$name" || return 0
    "${program}_setup"
    bolt=$(readlink -f "$(command -v llvm-bolt-22)")  # it looks for its runtime library beside itself
    nice "$bolt" "$input/bin.relocs" -o "$tmp/instrumented" --no-threads --instrument \
        --instrumentation-file="$tmp/profile" --instrumentation-file-append-pid > "$tmp/log" 2>&1
    "${program}_train" "$tmp/instrumented" > /dev/null
    merge-fdata-22 "$tmp"/profile.* > "$tmp/merged.fdata" 2>> "$tmp/log"
    nice "$bolt" "$input/bin.relocs" -o "$tmp/result/bin" --no-threads --data "$tmp/merged.fdata" --use-gnu-stack \
        --reorder-blocks=ext-tsp --reorder-functions=cdsort --split-functions --split-strategy=cdsplit \
        --split-all-cold --split-eh --lite=0 >> "$tmp/log" 2>&1
    python3 "$lib/truth.py" rewritten "$input" "$tmp/result" "$name: $2 split by llvm-bolt-22"
    finish "$name"
}

# Fails if the command line named something that no recipe builds.
require_known() {
    local name
    for name in $wanted; do
        [[ $known == *" $name "* ]] || { echo "$0: no set or build is called $name" >&2; exit 2; }
    done
}
