#!/usr/bin/env bash
# Builds the accuracy corpus: build.sh OUT_DIR [core|extra|BUILD]...    (default: core)
# shellcheck source-path=SCRIPTDIR source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

lua_setup() {
    fetch lua5.4
    echo '#define DEB_HOST_MULTIARCH "none"' > src/lua5.4-deb-multiarch.h
    mapfile -t sources < <(printf '%s\n' src/*.c | grep -v luac.c)
    cflags=(-std=gnu99 -DLUA_USE_POSIX '-Dluai_makeseed(L)=0') libs=(-lm) cxx=false
}
lua_train() { "$1" - < "$lib/train.lua"; }

yaml_setup() {
    fetch yaml-cpp
    sources=(src/*.cpp util/parse.cpp)
    cflags=(-std=c++11 -DNDEBUG -Iinclude -w) libs=() cxx=true
}
yaml_train() {
    "$1" < "$lib/train.yaml"
    echo 'a: [1, {b: 2' | "$1" 2>&1
}

mujs_setup() {
    fetch mujs
    sources=(js*.c regexp.c utf.c main.c)
    cflags=(-w) libs=(-lm) cxx=false
}
mujs_train() { "$1" "$lib/train.js"; }

pcre_setup() {
    fetch pcre2
    cp src/config.h.generic src/config.h && cp src/pcre2.h.generic src/pcre2.h
    cp src/pcre2_chartables.c.dist src/pcre2_chartables.c
    mapfile -t sources < <(printf '%s\n' src/pcre2_*.c src/pcre2demo.c |
        grep -Ev 'dftables|fuzzsupport|jit_(match|misc|test)|printint|ucptables')
    cflags=(-DHAVE_CONFIG_H -DHAVE_MEMMOVE -DPCRE2_CODE_UNIT_WIDTH=8 -DSUPPORT_UNICODE -Isrc -w) libs=() cxx=false
}

json_setup() {
    fetch libjsoncpp
    sources=(src/lib_json/*.cpp example/readFromStream/readFromStream.cpp)
    cflags=(-std=c++11 -DNDEBUG -Iinclude -w) libs=() cxx=true
}

xml_setup() {
    fetch pugixml
    sources=(src/pugixml.cpp docs/samples/xpath_error.cpp)
    cflags=(-std=c++11 -DNDEBUG -Isrc -w) libs=() cxx=true
}
xml_train() { (cd docs/samples && "$1"); }

group=core
build lua-gcc-pie      gcc       plain   -O2 -fpie
build lua-gcc-nopie    gcc       plain   -O2 -fno-pie
build lua-gcc-pgo      gcc       profile -O2 -fpie
build lua-clang-split  clang     profile -O2 -fpie
build lua-a64-gcc      a64-gcc   plain   -O2 -fpie
build lua-a64-clang    a64-clang plain   -O2 -fpie
build yaml-gcc-pie     gcc       plain   -O2 -fpie
build yaml-clang-split clang     profile -O2 -fpie
build yaml-a64-gcc     a64-gcc   plain   -O2 -fpie -freorder-blocks-and-partition
rewrite yaml-bolt      yaml-gcc-pie

group=extra
build lua-gcc-O0         gcc       plain   -O0 -fpie
build lua-gcc-O0-nopie   gcc       plain   -O0 -fno-pie
build lua-gcc-O1         gcc       plain   -O1 -fpie
build lua-gcc-O3-cet     gcc       plain   -O3 -fpie -fcf-protection
build lua-gcc-Os-nopie   gcc       plain   -Os -fno-pie
build lua-gcc-lto        gcc       lto     -O2 -fpie
build lua-clang-O0       clang     plain   -O0 -fpie
build lua-clang-O1-nopie clang     plain   -O1 -fno-pie
build lua-clang-O3-cet   clang     plain   -O3 -fpie -fcf-protection
build lua-clang-Os       clang     plain   -Os -fpie
build lua-clang-lto      clang     lto     -O2 -fpie
build lua-a64-gcc-O0     a64-gcc   plain   -O0 -fpie
build lua-a64-gcc-O1     a64-gcc   plain   -O1 -fno-pie
build lua-a64-gcc-O3-bti a64-gcc   plain   -O3 -fpie -mbranch-protection=standard -freorder-blocks-and-partition
build lua-a64-gcc-Os     a64-gcc   plain   -Os -fpie
build lua-a64-clang-O0   a64-clang plain   -O0 -fno-pie
build lua-a64-clang-bti  a64-clang plain   -O3 -fpie -mbranch-protection=standard
build lua-a64-clang-Os   a64-clang plain   -Os -fpie
build mujs-gcc-pgo       gcc       profile -O2 -fpie
build mujs-clang-split   clang     profile -O2 -fno-pie
build mujs-a64-gcc-lto   a64-gcc   lto     -O2 -fpie
build json-gcc-cet       gcc       plain   -O2 -fno-pie -fcf-protection
build json-a64-clang     a64-clang plain   -O2 -fpie -mbranch-protection=standard
build xml-gcc-O3         gcc       plain   -O3 -fpie
build xml-clang-split    clang     profile -O2 -fpie
build xml-a64-gcc        a64-gcc   plain   -O2 -fpie -freorder-blocks-and-partition
build pcre-gcc           gcc       plain   -O2 -fpie
build pcre-clang         clang     plain   -O2 -fpie
build pcre-a64-gcc       a64-gcc   plain   -O2 -fpie
build pcre-a64-clang     a64-clang plain   -O2 -fpie

require_known
