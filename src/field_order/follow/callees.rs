//! What a call does with the pointers that it is given, and what it gives back.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use crate::binary::dwarf::Shape;

/// Numbers are the positions of arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Callee {
    /// A function that is followed too, by the low bits of its address.
    Own(u32, Prototype),
    /// Code that cannot be seen, and may know the order of whatever it is given.
    Outside(Prototype),
    /// Reads or writes a file: the buffer, its length, and what that is multiplied by.
    Transfers(u8, u8, Option<u8>),
    /// `memcpy`
    Copies,
    /// `memset`, with its length.
    Fills(u8),
    /// `memcmp`, whose result depends on the order of the bytes.
    Compares,
    /// Calls the first with the second.
    CallsBack(u8, u8),
    /// Of what this points to.
    Atomic(u8),
    /// `mmap`
    Maps,
    /// Returns a pointer to what its first argument pointed to.
    Forwards,
    Allocates,
    /// Looks at no more than the string, number or library object that a pointer names.
    Harmless,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Prototype {
    pub arity: u8,
    pub returns_pointer: bool,
    pub pointee: Option<Shape>,
}

/// Each also with the suffix `f` or `l`.
const MATHEMATICS: &str = "acos acosh asin asinh atan atan2 atanh cabs cbrt ceil cexp copysign cos cosh \
    erf erfc exp exp10 exp2 expm1 fabs floor fma fmax fmin fmod frexp hypot ldexp lgamma llrint llround log log10 \
    log1p log2 lrint lround modf nearbyint nextafter pow remainder rint round scalbn sin sincos sinh sqrt tan tanh \
    tgamma trunc";

const HARMLESS: &str = "abort abs access assert_fail atof atoi atol atoll clock close ctype_b_loc \
    ctype_tolower_loc ctype_toupper_loc drand48 errno_location exit fclose feof ferror fflush fgetc fgets \
    fopen fputc fputs free free_sized fseek ftell getc getchar getenv getpid gxx_personality_v0 longjmp lrand48 \
    madvise malloc_usable_size munmap open perror putc putchar puts rand random sched_yield setjmp siglongjmp \
    sigsetjmp sleep srand stack_chk_fail stpcpy time tls_get_addr tolower toupper ungetc unlink usleep dynamic_cast \
    dcgettext dgettext gettext setlocale remove rename isatty fileno fdopen lseek rewind setvbuf system getopt";

const HARMLESS_PREFIXES: [&str; 12] = [
    "pthread_", "sem_", "cxa_", "Unwind_", "isoc", "wcs", "isw", "tow", "rust_", "asan_", "ubsan_",
    "gcov_",
];

/// The C++ library's methods that take raw bytes: a buffer, then its length.
const BYTE_METHODS: &str = "5writeEPKc 4readEPc 8readsomeEPc putnEPKc getnEPc appendEPKcm";

fn is_harmless(name: &str) -> bool {
    static LISTED: LazyLock<FxHashSet<String>> = LazyLock::new(|| {
        let variants = |name| ["", "f", "l"].map(|suffix| format!("{name}{suffix}"));
        let mathematics = MATHEMATICS.split(' ').flat_map(variants);
        mathematics
            .chain(HARMLESS.split(' ').map(String::from))
            .collect()
    });
    let is_of_strings = name.starts_with("str")
        && !name.contains('_')
        && name.len() <= "strncasecmp".len()
        && !name.starts_with("stream")
        && !name.starts_with("struct");
    is_of_strings
        || name.ends_with("printf")
        || name.ends_with("scanf")
        || LISTED.contains(name)
        || HARMLESS_PREFIXES.iter().any(|it| name.starts_with(it))
}

impl Callee {
    /// The functions that C, C++, Rust and their compilers give a meaning.
    pub fn named(symbol: &[u8]) -> Option<Self> {
        let symbol = str::from_utf8(symbol).ok()?;
        if symbol.starts_with("_Z") || symbol.starts_with("_R") {
            return Self::mangled(symbol);
        }
        // Fortified, unlocked and large-file variants take the same leading arguments.
        let mut name = symbol.trim_start_matches('_');
        for suffix in ["_chk", "_unlocked", "64", "_finite"] {
            name = name.strip_suffix(suffix).unwrap_or(name);
        }
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        Some(match name {
            "fread" if symbol.ends_with("_chk") => Self::Transfers(0, 2, Some(3)),
            "fread" | "fwrite" => Self::Transfers(0, 1, Some(2)),
            "read" | "write" | "pread" | "pwrite" | "recv" | "send" | "recvfrom" | "sendto" => {
                Self::Transfers(1, 2, None)
            }
            "memcpy" | "memmove" | "mempcpy" => Self::Copies,
            "memset" => Self::Fills(2),
            "bzero" | "explicit_bzero" => Self::Fills(1),
            "memcmp" | "bcmp" => Self::Compares,
            "qsort" | "qsort_r" => Self::CallsBack(3, 0),
            "bsearch" => Self::CallsBack(4, 1),
            "pthread_create" => Self::CallsBack(2, 3),
            "mmap" => Self::Maps,
            "realloc" | "reallocarray" | "mremap" | "memchr" | "strchr" | "strstr" => {
                Self::Forwards
            }
            "malloc" | "calloc" | "valloc" | "aligned_alloc" | "memalign" | "posix_memalign"
            | "sbrk" | "rust_alloc" | "rust_alloc_zeroed" => Self::Allocates,
            _ if starts(&["aarch64_cas"]) => Self::Atomic(2),
            _ if starts(&["aarch64_ld", "aarch64_swp"]) => Self::Atomic(1),
            _ if symbol.starts_with("__atomic_") || symbol.starts_with("__sync_") => {
                Self::Atomic(0)
            }
            _ if is_harmless(name) => Self::Harmless,
            _ => return None,
        })
    }

    fn mangled(symbol: &str) -> Option<Self> {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| symbol.starts_with(prefix));
        let has = |parts: &[&str]| parts.iter().any(|part| symbol.contains(part));

        Some(match () {
            () if starts(&["_Znw", "_Zna"]) || has(&["__rust_alloc", "__rdl_alloc"]) => {
                Self::Allocates
            }
            () if starts(&["_Zdl", "_Zda"]) || has(&["__rust_", "__rdl_"]) => Self::Harmless,
            () if !starts(&["_ZS", "_ZNS", "_ZNKS"]) => return None,
            // Streams and strings take raw bytes; the rest of the library knows only its own types.
            () if BYTE_METHODS.split(' ').any(|it| symbol.contains(it)) => {
                Self::Transfers(1, 2, None)
            }
            () if has(&["_M_replaceEmmPKcm"]) => Self::Transfers(3, 4, None),
            () => Self::Harmless,
        })
    }
}
