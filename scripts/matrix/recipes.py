"""What the matrix builds: programs, ways to compile them, and ways to link each set of objects.

The rows are a covering set, not the product: every flag meets each compiler that has it, and every linker meets
each relocation packing and each kind of executable that it can write.
"""

from dataclasses import dataclass
from pathlib import Path

TRAINING = Path(__file__).resolve().parent.parent / "accuracy"


@dataclass(frozen=True)
class Program:
    package: str
    sources: tuple[str, ...]  # glob patterns
    flags: str
    workload: str  # a shell command, in which `run` starts the program and $TRAINING is a folder of inputs
    is_cxx: bool = False
    without: tuple[str, ...] = ()
    empty_headers: tuple[str, ...] = ()  # that the package's own build would generate


PROGRAMS = {
    "bzip2": Program("bzip2", ("*.c",), "-D_FILE_OFFSET_BITS=64",
                     'run -c < "$TRAINING/train.lua" | run -dc; echo junk | run -dc',
                     without=("bzip2recover.c", "dlltest.c", "mk251.c", "spewG.c", "unzcrash.c")),
    "lua": Program("lua5.4", ("src/*.c",), "-DLUA_USE_POSIX -Dluai_makeseed(L)=0 -DDEB_HOST_MULTIARCH=__DATE__",
                   'run - < "$TRAINING/train.lua"', without=("luac.c",), empty_headers=("lua5.4-deb-multiarch.h",)),
    "yaml": Program("yaml-cpp", ("src/*.cpp", "util/parse.cpp"), "-std=c++11 -DNDEBUG -Iinclude",
                    'run < "$TRAINING/train.yaml"; echo "a: [1, {b: 2" | run 2>&1', is_cxx=True),
    "tinyxml": Program("tinyxml2", ("tinyxml2.cpp", "contrib/html5-printer.cpp"), "-DNDEBUG -I.", "run", is_cxx=True),
}

# A link is named by its linker and then any of these, joined by `+`. It keeps relocations unless it is `plain`.
LINK_FLAGS = {
    "bfd": "-fuse-ld=bfd", "gold": "-fuse-ld=gold", "lld": "-fuse-ld=lld", "mold": "-fuse-ld=mold",
    "plain": "", "now": "-Wl,-z,now", "norelro": "-Wl,-z,norelro", "gc": "-Wl,--gc-sections", "icf": "-Wl,--icf=safe",
    "export": "-rdynamic", "norelax": "-Wl,--no-relax", "nocombreloc": "-Wl,-z,nocombreloc",
    "relr": "-Wl,-z,pack-relative-relocs", "rel": "-Wl,-z,rel", "android": "-Wl,--pack-dyn-relocs=android",
    "androidrelr": "-Wl,--pack-dyn-relocs=android+relr,--use-android-relr-tags",
    "nopie": "-no-pie", "static": "-static -no-pie", "staticpie": "-static-pie", "ehhdr": "-Wl,--eh-frame-hdr",
    "ibt": "-Wl,-z,ibtplt", "forceibt": "-Wl,-z,force-ibt", "retpoline": "-Wl,-z,retpolineplt",
    "bti": "-Wl,-z,force-bti", "pacplt": "-Wl,-z,pac-plt", "erratum": "-Wl,--fix-cortex-a53-843419",
}
# A program with all the words of any of these is analysed but never run. glibc's loader does not read the packings,
# mold 1.10 omits the version that RELR needs, Debian's start-up files lack BTI pads, and nothing signs the PLT's slots.
CANNOT_RUN = ("rel", "android", "androidrelr", "mold+relr", "bti", "pacplt")


@dataclass(frozen=True)
class Row:
    name: str  # PROGRAM-COMPILER-VARIANT; the compiler is gcc, clang, a64gcc or a64clang
    flags: str
    links: str
    is_quick: bool = False

    @property
    def program(self) -> Program:
        return PROGRAMS[self.name.split("-")[0]]

    @property
    def compiler(self) -> str:
        return self.name.split("-")[1]


SECTIONS = "-ffunction-sections -fdata-sections"
HARDENED = "-fstack-protector-all -fstack-clash-protection -D_FORTIFY_SOURCE=2"
ROWS = [
    Row("bzip2-gcc-pie", "-O2", "bfd bfd+plain bfd+relr gold mold+relr lld+android lld+rel lld+retpoline", is_quick=True),
    Row("bzip2-gcc-nopie", "-O2 -fno-pie", "bfd+nopie gold+nopie+plain lld+nopie mold+nopie bfd+static lld+static gold+static"),
    Row("bzip2-gcc-O0", "-O0", "bfd lld+plain bfd+staticpie bfd+nocombreloc"),
    Row("bzip2-gcc-Os", f"-Os {SECTIONS} -fno-plt", "bfd+gc gold+icf+plain lld+norelax mold+gc+now"),
    Row("bzip2-gcc-large", "-O2 -mcmodel=large", "bfd lld bfd+plain"),
    Row("bzip2-gcc-largenopie", "-O2 -mcmodel=large -fno-pie", "bfd+nopie lld+nopie+plain"),
    Row("bzip2-gcc-medium", "-O2 -mcmodel=medium -mlarge-data-threshold=16", "bfd mold"),
    Row("bzip2-gcc-cet", f"-O2 -fcf-protection=full -mcet-switch {HARDENED}", "bfd+ibt bfd+ibt+now lld+forceibt mold+ibt"),
    Row("bzip2-gcc-thunk", "-O2 -mindirect-branch=thunk -mfunction-return=thunk -fjump-tables", "bfd lld+retpoline+now bfd+plain"),
    Row("bzip2-gcc-inlinethunk", "-O2 -mindirect-branch=thunk-inline -mfunction-return=thunk-inline", "bfd gold+plain"),
    Row("bzip2-gcc-patchable", "-O2 -fpatchable-function-entry=5,2 -mharden-sls=all -fzero-call-used-regs=used", "bfd lld+relr bfd+plain"),
    Row("bzip2-gcc-nounwind", "-O1 -fno-asynchronous-unwind-tables", "bfd lld+plain"),
    Row("bzip2-clang-pie", "-O2", "lld lld+relr+now lld+androidrelr bfd+norelro gold+plain mold lld+staticpie"),
    Row("bzip2-clang-O0", "-O0 -fno-pie", "lld+nopie bfd+nopie+plain"),
    Row("bzip2-clang-large", "-O2 -mcmodel=large", "lld bfd lld+plain"),
    Row("bzip2-clang-retpoline", f"-O2 -mretpoline {HARDENED}", "lld+retpoline bfd"),
    Row("bzip2-clang-sections", "-O2 -fbasic-block-sections=all -fcf-protection=full", "lld bfd lld+plain"),
    Row("bzip2-a64gcc-pie", "-O2 -mbranch-protection=standard", "bfd gold lld+relr bfd+bti+pacplt mold bfd+plain", is_quick=True),
    Row("bzip2-a64gcc-tiny", "-O2 -mcmodel=tiny -fno-pie", "bfd+nopie lld+nopie bfd+nopie+plain"),
    Row("bzip2-a64gcc-large", "-O2 -mcmodel=large -fno-pie", "bfd+nopie lld+nopie"),
    Row("bzip2-a64gcc-O0", "-O0 -mharden-sls=all", "bfd lld+android bfd+static"),
    Row("bzip2-a64clang-pie", "-Os -mbranch-protection=pac-ret+leaf+bti", "lld+bti lld+pacplt+now lld+erratum+norelax bfd lld+static"),
    Row("bzip2-a64clang-large", "-O2 -mcmodel=large -fno-pie", "lld+nopie bfd+nopie"),
    Row("bzip2-a64clang-pauthlr", "-O2 -mbranch-protection=pac-ret+pc", "lld lld+plain"),
    Row("lua-gcc-pie", "-O2", "bfd bfd+relr gold+export lld+relr mold lld+android bfd+plain"),
    Row("lua-gcc-nopie", f"-O1 -fno-pie {SECTIONS}", "bfd+nopie lld+nopie+gc+icf gold+nopie+plain"),
    Row("lua-clang-pie", "-O2 -fcf-protection=full", "lld bfd+relr mold+relr lld+plain"),
    Row("lua-a64gcc-pie", "-O2", "bfd lld+relr gold bfd+plain"),
    Row("lua-a64clang-nopie", "-O2 -fno-pie", "lld+nopie bfd+nopie+erratum"),
    Row("tinyxml-gcc-pie", "-O2 -fnon-call-exceptions", "bfd gold+plain lld+relr mold", is_quick=True),
    Row("tinyxml-gcc-ownfde", "-O1 -fno-dwarf2-cfi-asm", "bfd lld"),
    Row("tinyxml-clang-relative", "-O2 -fexperimental-relative-c++-abi-vtables -fno-rtti", "lld bfd"),
    Row("tinyxml-clang-large", "-O2 -mcmodel=large", "lld bfd"),
    Row("tinyxml-a64clang-pie", "-O2 -mbranch-protection=pac-ret+b-key", "lld bfd+plain"),
    Row("yaml-gcc-pie", "-O2", "bfd gold lld+relr mold bfd+plain bfd+static+ehhdr"),
    Row("yaml-clang-nopie", "-O2 -fno-pie", "lld+nopie bfd+nopie mold+nopie+plain"),
    Row("yaml-a64gcc-pac", "-O2 -mbranch-protection=standard", "bfd lld gold+plain"),
]
