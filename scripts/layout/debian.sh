#!/usr/bin/env bash
# Runs measure.py on one program from Debian 12's source packages. apt needs a deb-src entry.
#
# Usage: debian.sh chipmunk|box2d|qhull|picosat|lua5.4 [OPTION OF measure.py...]
set -euo pipefail
[ $# -ge 1 ] || { sed -n 's/^# Usage/usage/p' "$0" >&2; exit 2; }
package=$1 options=("${@:2}")
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
(cd "$work" && apt-get source --download-only -qq "$package" > /dev/null)
source=$work/source
mkdir "$source"
tar -xf "$work"/*.orig.tar.gz -C "$source" --strip-components=1

measure() {
    "$here/measure.py" "$source" "$@" "${options[@]}"
}

case $package in
chipmunk)
    cp "$here/chipmunk-driver.c" "$source/driver.c"
    rm "$source/src/cpHastySpace.c" # the threaded solver, which needs a header that glibc dropped
    measure --sources 'src/*.c demo/Bench.c driver.c' --flags='-Iinclude -DNDEBUG' \
        --train '0 100' --test '3 60' --test '13 60' --test '14 200'
    ;;
box2d)
    cp "$here/box2d-driver.cpp" "$source/driver.cpp"
    touch "$source/include/test.h"
    measure --sources 'src/*/*.cpp driver.cpp' --flags='-Iinclude -Isrc -DNDEBUG' \
        --train 'tumbler 250' --test 'add-pair 60' --test 'pyramid 60'
    ;;
qhull)
    python3 -c 'import random; random.seed(1); print(3, 8000, *(random.random() for _ in range(24000)), sep="\n")' > "$source/points"
    rm "$source"/src/libqhull/*rbox*.c
    measure --sources 'src/libqhull/*.c src/qhull/unix.c' --flags=-Isrc --train 'd Qt i TI points'
    ;;
picosat)
    python3 -c 'import random; random.seed(1); print("p cnf 20000 60000")
for _ in range(60000): print(*(random.choice((-1, 1)) * v for v in random.sample(range(1, 20001), 3)), 0)' > "$source/random.cnf"
    printf '#define PICOSAT_%s ""\n' CC CFLAGS VERSION > "$source/config.h"
    measure --sources 'picosat.c app.c main.c version.c' --flags=-DNDEBUG --train random.cnf --status 10
    ;;
lua5.4)
    rm "$source"/src/{lua,luac}.c
    cp "$here"/../stale/lua/{driver.c,workload.lua} "$source"
    # The seeds are fixed for repeatable counts, and BOLT cannot instrument the VM's computed gotos.
    measure --sources 'src/*.c driver.c' --train 1 \
        --flags='-Isrc -DLUA_USE_POSIX -DLUA_USE_JUMPTABLE=0 "-Dluai_makeseed(L)=1" "-Dl_randomizePivot()=0"'
    ;;
*)
    echo "$0: no recipe for $package" >&2
    exit 2
    ;;
esac
