//! The functions of the C, C++ and Rust runtimes that are known never to return.

/// For a function that this file defines, whose code may hide the fact behind a system call or
/// an indirect jump. Only names that a program may not take for itself count.
pub(super) fn definition_never_returns(name: &[u8]) -> bool {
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

pub(super) fn import_never_returns(name: &[u8]) -> bool {
    let has = |part: &[u8]| memchr::memmem::find(name, part).is_some();
    let is_cxx_library = name.starts_with(b"_ZSt")
        || name.starts_with(b"_ZNSt3__1")
        || name.starts_with(b"_ZNKSt3__1");
    definition_never_returns(name)
        || matches!(
            name,
            b"err" | b"errx" | b"verr" | b"verrx" | b"_dl_signal_error" | b"_dl_fatal_printf"
        )
        || is_cxx_library
            && (has(b"__throw_") || has(b"__glibcxx_assert_fail") || has(b"__libcpp_verbose_abort"))
        || has(b"4core9panicking")
        || has(b"5alloc18handle_alloc_error")
        || has(b"13unwrap_failed")
}
