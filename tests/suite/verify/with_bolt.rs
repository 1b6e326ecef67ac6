//! llvm-bolt's own output: right under each option that only lays out, and wrong where it is known to be.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use boltlite::verify::Code;
use tempfile::TempDir;

use super::{errors, mutants, verify};
use crate::support::{Compiled, Run, assert_has, boltlite, compile_with, items, repository};

const PROGRAM: &str = r#"
#include <cstdio>
#include <stdexcept>
#define KEEP __attribute__((noinline))
volatile int sink;
struct Guard { int tag; ~Guard() { std::printf("clean-up %d\n", tag); } };
struct Shape { virtual int area(int) const = 0; };
struct Square : Shape { int area(int x) const override { return x * x + sink; } };
struct Tile : Shape { int area(int x) const override { return x * x + sink; } };
KEEP void work(int x) {
    if (x == 7) throw x;
    if (x == 8) throw std::runtime_error("eight");
    if (x == 9) throw 2.5;
}
KEEP static int small(int x) { return x + sink; }
KEEP int pick(int x, const Shape &shape) {
    switch (x % 6) {
    case 0: return small(x) + 1;
    case 1: return shape.area(x) - 2;
    case 2: sink = 0; return 11;
    case 3: return std::puts("three") > 0;
    case 4: return shape.area(9) * 3;
    default: return small(4) ^ 5;
    }
}
KEEP void guarded(int x) { Guard guard{x}; work(x); }
KEEP int catcher(int x) {
    try { guarded(x); } catch (int n) { return n; } catch (const std::exception &e) { return std::puts(e.what()); }
    return 0;
}
int main() {
    Square square; Tile tile;
    const Shape *volatile shapes[] = {&square, &tile};
    for (int x = 0; x < 12; x++) {
        try { std::printf("%d %d\n", pick(x, *shapes[x / 6]), catcher(x)); } catch (...) { std::puts("other"); }
    }
}"#;

const SPLIT: &str =
    "-reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions -split-all-cold -split-eh";

fn build(driver: &str, flags: &[&str]) -> Compiled {
    let flags = [&["-O2", "-fno-reorder-blocks-and-partition"], flags].concat();
    compile_with(driver, &[("main.cc", PROGRAM)], &flags)
}

fn bolt(input: &Path, options: &str) -> PathBuf {
    let (output, mut command) = (
        input.with_extension("bolt"),
        Command::new("/usr/lib/llvm-22/bin/llvm-bolt"),
    );
    command
        .current_dir(input.parent().unwrap())
        .arg(input)
        .arg("-o")
        .arg(&output);
    Run::of(command.args(options.split_whitespace())).success();
    output
}

/// An x86-64 build with relocations, and its profile in `profile`.
fn profiled(flags: &[&str]) -> Compiled {
    let program = build("g++", &[flags, &["-Wl,--emit-relocs,-z,now"]].concat());
    let instrumented = bolt(&program.path(), "-instrument -instrumentation-file=profile");
    Run::of(Command::new(instrumented).current_dir(program.path().parent().unwrap())).success();
    program
}

#[track_caller]
fn assert_proved(input: &Path, options: &str) {
    let verification = verify(input, fs::read(bolt(input, options)).unwrap());
    assert!(
        verification.is_proved(),
        "{options}: {:#?}",
        verification.findings()
    );
}

#[test]
#[ignore = "needs BOLT and g++"]
fn options_that_only_lay_out_are_proved() {
    for flags in [["-fPIE", "-pie"], ["-fno-pie", "-no-pie"]] {
        let program = profiled(&flags);
        for options in [
            "-icf=safe -enable-bat",
            "-split-strategy=cdsplit -icf=all -use-gnu-stack",
            "-plt=all -peepholes=all -tail-duplication=aggressive -jump-tables=move",
            "-use-old-text -lite=0",
        ] {
            assert_proved(&program.path(), &format!("-data=profile {SPLIT} {options}"));
        }
        assert_proved(&build("g++", &flags).path(), "-reorder-blocks=reverse");
    }
}

#[test]
#[ignore = "needs BOLT and g++"]
fn an_option_that_rewrites_instructions_is_named() {
    let program = profiled(&[]);
    let output = bolt(&program.path(), "-data=profile -inline-all");
    let run = boltlite(&[&"verify", &program.path(), &output]);
    assert_eq!(run.status, 1);
    assert_has(
        &run.stdout,
        &["0 differ", "error[unproved-rewrite]", "`-inline-all`"],
    );
    boltlite(&[&"verify", &program.path(), &output, &"--allow=unproved"]).success();
    let swapped = boltlite(&[&"verify", &output, &program.path()]);
    assert_eq!(swapped.status, 2);
    assert_has(&swapped.stderr, &["name the original first"]);
}

#[test]
#[ignore = "needs BOLT, g++ and strip"]
fn a_stripped_output_is_proved_from_its_entries() {
    let program = profiled(&[]);
    let output = bolt(&program.path(), &format!("-data=profile {SPLIT}"));
    Run::of(Command::new("llvm-strip-22").arg(&output)).success();
    boltlite(&[&"verify", &program.path(), &output]).success();
}

#[test]
#[ignore = "needs BOLT and g++"]
fn no_mutant_of_bolts_output_passes_unless_it_means_the_same() {
    for flags in [["-fPIE", "-pie"], ["-fno-pie", "-no-pie"]] {
        let program = profiled(&flags);
        let output = bolt(&program.path(), &format!("-data=profile -lite=0 {SPLIT}"));
        mutants::check(&program.path(), &output, 400);
    }
}

#[test]
#[ignore = "needs BOLT, the AArch64 toolchain and qemu"]
fn no_mutant_of_bolts_aarch64_output_passes_unless_it_means_the_same() {
    let program = build("aarch64-linux-gnu-g++", &["-Wl,--emit-relocs"]);
    let output = bolt(
        &program.path(),
        "-reorder-blocks=reverse -split-functions -split-strategy=random2",
    );
    mutants::check(&program.path(), &output, 200);
}

#[test]
#[ignore = "needs BOLT and g++"]
fn a_dropped_noexcept_is_a_warning_that_can_be_denied() {
    let source = "#include <cstdio>\n__attribute__((noipa)) void fail(int x) { if (x > 5) throw x; }\n\
        __attribute__((noipa)) int calm(int x) noexcept { fail(x); return x; }\n\
        int main(int count, char **) { return calm(count) - 1; }";
    let program = compile_with("g++", &[("main.cc", source)], &["-O2", "-Wl,--emit-relocs"]);
    let output = bolt(&program.path(), "");
    let verification = verify(&program.path(), fs::read(&output).unwrap());
    assert_eq!(
        Vec::from_iter(verification.findings().iter().map(|it| it.code)),
        [Code::LostTerminate]
    );
    assert!(verification.is_proved());
    assert_eq!(
        boltlite(&[&"verify", &program.path(), &output, &"--deny=warnings"]).status,
        1
    );
}

#[test]
#[ignore = "needs BOLT, clang and the AArch64 toolchain"]
fn the_programs_that_bolt_breaks_are_not_proved() {
    let cases = [
        ("a64-pac-b-key", Some("unwind-differs")),
        ("a64-subtracted-table", Some("instruction-differs")),
        ("label-differences", Some("instruction-differs")),
        ("lpstart-machine-split", Some("handler-differs")),
        ("stride-jump", Some("unproved-jump")),
        ("a64-compiler-tables", None),
        ("computed-goto", None),
        ("empty-cold-fragment", None),
        ("large-model", None),
    ];
    let folder = TempDir::new().unwrap();
    let mut build = Command::new(repository("scripts/build-inputs.sh"));
    build
        .env("CASE_LDFLAGS", "-Wl,--emit-relocs")
        .arg(folder.path());
    Run::of(build.args(cases.map(|case| case.0))).success();
    for (name, expected) in cases {
        let input = folder.path().join(name).join("bin");
        let verification = verify(
            &input,
            fs::read(bolt(&input, "-reorder-blocks=reverse")).unwrap(),
        );
        assert_eq!(
            Vec::from_iter(errors(&verification)),
            Vec::from_iter(expected),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs BOLT"]
fn tables_that_describe_the_old_layout_are_noticed() {
    let source = "__attribute__((section(\".gopclntab\"))) const int offsets[] = {4};\nint main(void) { return 0; }";
    let program = compile_with("cc", &[("main.c", source)], &["-Wl,--emit-relocs"]);
    let verification = verify(
        &program.path(),
        fs::read(bolt(&program.path(), "")).unwrap(),
    );
    assert_eq!(Vec::from_iter(errors(&verification)), ["unproved-metadata"]);
}

#[test]
#[ignore = "needs BOLT and g++"]
fn folded_cold_parts_with_other_frames_differ_until_they_are_skipped() {
    let source = "#define KEEP __attribute__((noipa))
        KEEP __attribute__((noreturn, cold)) void fail() { throw 1; }
        KEEP int use(volatile int *p) { return *p; }
        KEEP int small(int x) { volatile int a[2] = {x}; if (use(a) > 5) fail(); return use(a) + 1; }
        KEEP int large(int x) { volatile int a[40] = {x}; if (use(a) > 5) fail(); return use(a) + 2; }
        int main() { try { small(9); } catch (int) {} try { large(9); } catch (int) {} }";
    let program = compile_with("g++", &[("main.cc", source)], &["-O2", "-Wl,--emit-relocs"]);
    let output = bolt(&program.path(), "-icf=safe");
    let runs = || Command::new(&output).output().unwrap().status.success();
    let report = boltlite(&[&"verify", &program.path(), &output, &"--format=json"]).json();
    assert_eq!(
        (runs(), report["diagnostics"][0]["code"].as_str()),
        (false, Some("unwind-differs"))
    );

    let lines = items(&report["skip_list"])
        .iter()
        .map(|line| format!("{}\n", line.as_str().unwrap()));
    fs::write(output.with_file_name("skip"), String::from_iter(lines)).unwrap();
    assert_proved(&program.path(), "-icf=safe -skip-funcs-file=skip");
    assert!(runs());
}

#[test]
#[ignore = "needs BOLT, lld and the AArch64 toolchain"]
fn a_last_call_to_a_missing_weak_function_may_go() {
    // After the call come zeros, no-ops, or the next function.
    for filler in [".balign 64, 0", ".balign 64", ""] {
        let source = format!(
            ".weak missing; .globl _start; .type _start, %function; .type f, %function
            _start: .cfi_startproc; cbz x0, 1f; bl f; mov x8, #93; svc #0; brk #0
            1: mov x0, #1; bl missing; .cfi_endproc; .size _start, . - _start
            {filler}
            f: .cfi_startproc; ret; .cfi_endproc; .size f, . - f\n"
        );
        assert_proved(&linked_by_lld(&source).path(), "-reorder-blocks=reverse");
    }
}

/// A static AArch64 program without the C library.
fn linked_by_lld(source: &str) -> Compiled {
    let flags = [
        "-nostdlib",
        "-static",
        "-B/usr/lib/llvm-22/bin",
        "-fuse-ld=lld",
        "-Wl,--emit-relocs,--eh-frame-hdr,--build-id=none",
    ];
    compile_with("aarch64-linux-gnu-gcc", &[("f.s", source)], &flags)
}

#[test]
#[ignore = "needs BOLT, lld and the AArch64 toolchain"]
fn the_names_of_one_ifunc_may_share_a_stub() {
    let source = |second: &str| {
        format!(
            ".globl _start, a, b; .type _start, %function; .type r, %function; .type s, %function
            .type a, %gnu_indirect_function; .type b, %gnu_indirect_function
            _start: bl a; bl b; mov x8, #93; svc #0; brk #0; .size _start, . - _start
            r: adr x0, r; ret; .size r, . - r
            s: adr x0, s; ret; .size s, . - s
            .set a, r; .set b, {second}\n"
        )
    };
    assert_proved(&linked_by_lld(&source("r")).path(), "");
    let calls_twice = |second| {
        let edited = linked_by_lld(&source(second).replace("bl a; bl b", "bl b; bl b; bl a"));
        let original = linked_by_lld(&source(second).replace("bl a; bl b", "bl b; bl a; bl a"));
        verify(&original.path(), fs::read(edited.path()).unwrap()).is_proved()
    };
    assert_eq!([calls_twice("r"), calls_twice("s")], [true, false]);
}
