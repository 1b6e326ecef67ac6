//! llvm-bolt's options, given after `--`.

use std::fs;

use super::programs::{RELOCATIONS, assembly, from_input};
use super::references::{STRIDE, cases, wide_table};
use super::with_bolt::{compare, trial_of};
use super::{codes, preflight_with, skipped};
use crate::support::{Compiled, assert_has, boltlite, compile, input};

fn empty(flags: &[&str]) -> Compiled {
    compile(&[("main.c", "int main(void) {}")], flags)
}

/// A static program with no `PT_GNU_STACK`.
fn bare() -> Compiled {
    let source = ".globl _start; .type _start, @function
                  _start: mov $_start, %ecx; mov $60, %eax; xor %edi, %edi; syscall; .size _start, . - _start";
    compile(
        &[("start.s", source)],
        &["-nostdlib", "-static", RELOCATIONS],
    )
}

fn trials() -> Vec<(Compiled, &'static str, &'static [&'static str])> {
    let (needs, conflict) = (&["needs-relocations"][..], &["conflicting-options"][..]);
    let stride = || cases(STRIDE, ".balign 16", "", &[RELOCATIONS]);
    let lazy = compile(
        &[("main.c", "int getpid(void); int main(void) { getpid(); }")],
        &["-no-pie", "-Wl,-z,lazy"],
    );
    let pool = ".globl get; func get; mov 1f(%rip), %eax; ret; endfunc get; 1: .long 0";
    let pool = assembly(
        pool,
        "int get(void); int main(void) { return get(); }",
        &[RELOCATIONS],
    );
    vec![
        (empty(&[]), "-reorder-functions=cdsort", needs),
        (empty(&[]), "-reorder-functions none -icf", &[]),
        (empty(&[]), "--icf=safe", needs),
        (empty(&[]), "--instrument", needs),
        (
            empty(&[RELOCATIONS]),
            "--relocs=0 --reorder-functions=cdsort",
            needs,
        ),
        (
            empty(&[RELOCATIONS]),
            "--reorder-functions=cdsort --use-gnu-stack --strict",
            &[],
        ),
        (empty(&[RELOCATIONS]), "--strict --lite", conflict),
        (bare(), "--use-gnu-stack", &["no-gnu-stack"]),
        (lazy, "--plt=all", &["no-dynamic-flags"]),
        (wide_table(), "--strict", &["unclaimed-relocation"]),
        (wide_table(), "--trap-old-code", &["overwritten-old-copy"]),
        (pool, "--strict", &["cannot-process-all"]),
        (stride(), "--keep-nops", &[]),
        (stride(), "--skip-funcs=p.ck", &[]),
        (stride(), "--funcs=main", &[]),
        (stride(), "--skip-funcs=main", &["stale-offset"]),
        (stride(), "--skip-funcs=pick --strict", &["stale-offset"]),
    ]
}

#[test]
fn each_option_gets_its_prediction() {
    let library = compile(
        &[("f.c", "void g(void); void f(void) { g(); }")],
        &["-shared", "-fPIC", "-nostartfiles", RELOCATIONS],
    );
    let idioms = || from_input("hand-written-idioms", &[RELOCATIONS]);
    let cold_twins = |second_frame: u32| {
        let twin = |name: &str, frame: u32| {
            format!(
                "func {name}; sub ${frame} - 8, %rsp; .cfi_def_cfa_offset {frame}; jmp {name}.cold; endfunc {name}
                 func {name}.cold; .cfi_def_cfa_offset {frame}; call pthread_exit; endfunc {name}.cold"
            )
        };
        let source = [twin("first", 16), twin("second", second_frame)].join("\n");
        assembly(&source, "int main(void) {}", &[RELOCATIONS])
    };
    let others: [(_, _, &[&str]); 9] = [
        (cold_twins(32), "--icf=safe", &["folded-frames"]),
        (cold_twins(16), "--icf=safe", &[]),
        (bare(), "--instrument", &["no-exit-hook"]),
        (bare(), "--instrument --instrumentation-sleep-time=5", &[]),
        (library, "--instrument", &["not-instrumentable"]),
        (
            empty(&["-g", "-gz"]),
            "--update-debug-sections",
            &["compressed-debug-info"],
        ),
        (empty(&["-g"]), "--update-debug-sections", &[]),
        (
            idioms(),
            "--reorder-blocks=ext-tsp",
            &["fall-through", "jump-over-prefix"],
        ),
        (idioms(), "--data x.fdata", &["fall-through"]),
    ];
    for (binary, options, expected) in trials().into_iter().chain(others) {
        let report = preflight_with(&binary.path(), &Vec::from_iter(options.split(' ')));
        assert_eq!(codes(&report), expected, "{options}");
    }
}

#[test]
#[ignore = "needs BOLT"]
fn each_option_agrees_with_bolt() {
    for (binary, options, _) in trials() {
        let report = preflight_with(&binary.path(), &Vec::from_iter(options.split(' ')));
        let flags = [
            "--run",
            "--bolt=llvm-bolt-22",
            &format!("--options={options}"),
        ];
        assert_eq!(
            compare(&binary.path(), &flags),
            trial_of(&report),
            "{options}"
        );
    }
}

#[test]
fn the_commands_keep_the_options_and_the_earlier_skip_list() {
    let binary = from_input("bad-table-entry", &[RELOCATIONS]);
    let list = binary.path().with_extension("list");
    let option = format!("-skip-funcs-file={}", list.display());
    let options = [
        "-o",
        "my out",
        &option,
        "-frame-opt=hot",
        "-peepholes",
        "all",
    ];
    fs::write(&list, "main\n").unwrap();
    let report = preflight_with(&binary.path(), &options);
    assert_eq!(skipped(&report), ["dispatch", "main"]);
    let last = report["commands"][1].as_str().unwrap();
    assert!(
        last.ends_with(" -o 'my out' -frame-opt=hot -peepholes all --skip-funcs-file=bin.skip"),
        "{last}"
    );
    assert!(
        report["verify"]
            .as_str()
            .unwrap()
            .ends_with("/bin 'my out'")
    );
    assert_has(
        &report["assumed"].to_string(),
        &["with relocations", "not modelled: `--peepholes`"],
    );

    fs::write(&list, "dispatch\nmain\n").unwrap();
    assert_eq!(preflight_with(&binary.path(), &options)["outcome"], "works");
}

#[test]
fn options_that_cannot_be_read_fail_the_job() {
    for (option, cause) in [
        ("--skip-funcs=(", "--skip-funcs is not a list"),
        ("@more", "response files"),
    ] {
        let run = boltlite(&[&"preflight", &input("three-way-split"), &"--", &option]);
        assert_eq!((run.status, &run.stdout[..]), (2, ""));
        assert_has(&run.stderr, &[cause]);
    }
}
