//! The functions of the C, C++ and Rust runtimes that are known never to return.

use crate::binary::elf::{Symbol, SymbolVersion};

/// For a function that this file defines, whose code may hide the fact behind a system call or
/// an indirect jump. Only names that a program may not take for itself count.
pub(super) fn definition_never_returns(symbol: &Symbol<'_>) -> bool {
    // C leaves `exit` and the like free for static functions.
    is_standard(symbol.name) && (!symbol.is_local || symbol.is_hidden || symbol.name[0] == b'_')
}

fn is_standard(name: &[u8]) -> bool {
    matches!(
        name,
        b"abort"
            | b"exit"
            | b"_exit"
            | b"_Exit"
            | b"quick_exit"
            | b"pthread_exit"
            | b"thrd_exit"
            | b"longjmp"
            | b"_longjmp"
            | b"siglongjmp"
            | b"__longjmp"
            | b"__longjmp_chk"
            | b"____longjmp_chk"
            | b"__assert"
            | b"__assert_fail"
            | b"__assert_perror_fail"
            | b"__stack_chk_fail"
            | b"__chk_fail"
            | b"__fortify_fail"
            | b"__libc_fatal"
            | b"__libc_start_main"
            | b"__pthread_unwind_next"
            | b"_Unwind_Resume"
            | b"__cxa_throw"
            | b"__cxa_rethrow"
            | b"__cxa_bad_cast"
            | b"__cxa_bad_typeid"
            | b"__cxa_call_terminate"
            | b"__cxa_call_unexpected"
            | b"__cxa_pure_virtual"
            | b"__cxa_deleted_virtual"
            | b"__cxa_throw_bad_array_new_length"
            | b"_ZSt9terminatev"
            | b"_ZSt10unexpectedv"
            | b"_ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE"
    )
}

pub(super) fn import_never_returns<'a>(
    name: &[u8],
    version: impl FnOnce() -> Option<SymbolVersion<'a>>,
) -> bool {
    match name {
        // Any library may use these names, so the version must be the C library's.
        b"err" | b"errx" | b"verr" | b"verrx" | b"_dl_signal_error" | b"_dl_fatal_printf" => {
            version()
                .is_some_and(|it| it.name.starts_with(b"GLIBC_") || it.name.starts_with(b"LIBBSD_"))
        }
        _ => is_standard(name) || is_cxx_thrower(name) || is_rust_panic(name),
    }
}

/// `std::__throw_*` and the handlers of failed assertions, in libstdc++ and libc++.
fn is_cxx_thrower(name: &[u8]) -> bool {
    const SCOPES: [&[u8]; 5] = [
        b"_ZSt",
        b"_ZNSt3__1",
        b"_ZNSt6__ndk1",
        b"_ZNKSt3__120__vector_base_commonILb1EE",
        b"_ZNKSt3__121__basic_string_commonILb1EE",
    ];
    const NAMES: [&[u8]; 3] = [
        b"__throw_",
        b"__glibcxx_assert_fail",
        b"__libcpp_verbose_abort",
    ];
    SCOPES
        .iter()
        .filter_map(|scope| name.strip_prefix(*scope))
        .any(|rest| {
            let length = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            NAMES.iter().any(|name| rest[length..].starts_with(name))
        })
}

fn is_rust_panic(name: &[u8]) -> bool {
    const PATHS: [&str; 5] = [
        "alloc::alloc::handle_alloc_error",
        "core::option::expect_failed",
        "core::option::unwrap_failed",
        "core::result::unwrap_failed",
        "core::panicking::",
    ];
    let demangled = str::from_utf8(name)
        .ok()
        .and_then(|name| rustc_demangle::try_demangle(name).ok());
    demangled.is_some_and(|demangled| {
        let path = format!("{demangled:#}");
        PATHS
            .iter()
            .any(|&known| path == known || known.ends_with("::") && path.starts_with(known))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_path_or_version_counts() {
        let never = |name: &str| import_never_returns(name.as_bytes(), || None);
        assert!(never("_ZN4core6result13unwrap_failed17h0123456789abcdefE"));
        assert!(never("_RNvNtCs1234_4core9panicking9panic_fmt"));
        assert!(never("_ZSt20__throw_length_errorPKc"));
        assert!(!never("_ZN5stats13unwrap_failed17h0123456789abcdefE"));
        assert!(!never("_ZN3app4core9panicking5count17h0123456789abcdefE"));
        assert!(
            !never("_ZN4core9panicking5countEv"),
            "C++ may have such a namespace"
        );
        assert!(!never("_ZSt4swapI10__throw_onEvRT_S2_"));
        assert!(!never("err"));
    }
}
