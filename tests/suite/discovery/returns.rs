//! Which calls come back, and where their exceptions go.

use boltlite::{Binary, BinaryContext, EdgeKind};

use super::codes;
use crate::support::{compile, compile_with, input};

/// Whether each of `names` returns, in a program that must analyse without a note.
fn returns<const N: usize>(path: &std::path::Path, names: [&str; N]) -> [bool; N] {
    let binary = Binary::open(path).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    assert_eq!(codes(&context), [""; 0]);
    names.map(|name| context.functions_named(name)[0].returns())
}

#[test]
fn only_the_c_librarys_err_never_returns() {
    let user = [(
        "user.c",
        "void err(int, const char *); int user(int x) { err(x, 0); return x; } int main(void) { return 0; }",
    )];
    let library = compile(
        &[("err.c", "void err(int x, const char *text) {}")],
        &["-shared", "-fPIC"],
    );
    assert_eq!(returns(&compile(&user, &["-O1"]).path(), ["user"]), [false]);
    let own = compile(&user, &["-O1", library.path().to_str().unwrap()]);
    assert_eq!(returns(&own.path(), ["user"]), [true]);
}

#[test]
fn a_static_function_may_be_called_exit() {
    let source = "static int exit(int x) { return x; } int main(int x, char **words) { return exit(x) + 1; }";
    assert_eq!(
        returns(
            &compile(&[("main.c", source)], &["-fno-builtin"]).path(),
            ["main"]
        ),
        [true]
    );
}

#[test]
#[ignore = "needs GCC, clang and lld"]
fn retpolines_and_return_thunks_are_what_they_stand_for() {
    let source = "void abort(void); int puts(const char *); int (*volatile pointer)(int);
        int calls(int x) { return pointer(x) + 1; }
        int jumps(int x) { return pointer(x); }
        int prints(int x) { return puts(\"\") + x; }
        __attribute__((noinline)) void stops(void) { abort(); }
        int main(void) { return 0; }";
    for (driver, flags) in [
        ("gcc", "-mindirect-branch=thunk -mfunction-return=thunk"),
        (
            "gcc",
            "-mindirect-branch=thunk-inline -mfunction-return=thunk-inline",
        ),
        ("gcc", "-mindirect-branch=thunk -mharden-sls=all -fno-plt"),
        ("clang-22", "-mretpoline -fuse-ld=lld -Wl,-z,retpolineplt"),
        (
            "clang-22",
            "-mretpoline -fuse-ld=lld -Wl,-z,retpolineplt,-z,now",
        ),
    ] {
        let flags: Vec<&str> = flags.split(' ').chain(["-O2"]).collect();
        let program = compile_with(driver, &[("main.c", source)], &flags);
        let found = returns(&program.path(), ["calls", "jumps", "prints", "stops"]);
        assert_eq!(found, [true, true, true, false], "{flags:?}");
    }
}

#[test]
fn the_pad_of_a_call_is_an_edge_of_its_block() {
    let binary = Binary::open(input("null-lsda")).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    let guarded = context.functions_named("guarded")[0];
    let cfg = context.cfg(guarded.id());
    let addresses = guarded.address()..guarded.address() + guarded.size();
    let calls: Vec<_> = addresses
        .filter_map(|at| Some((at, cfg.pad_of(at)?)))
        .collect();
    let [(call, pad)] = calls[..] else {
        panic!("{calls:?}")
    };
    assert_eq!(cfg[pad].address, context.landing_pads()[0].address);
    let mut edges = cfg.successors(cfg.block_containing(call).unwrap());
    assert!(edges.any(|edge| (edge.kind, edge.to) == (EdgeKind::Pad, pad)));
}
