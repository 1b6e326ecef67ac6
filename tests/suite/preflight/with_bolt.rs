//! The predictions against llvm-bolt itself, and each remedy followed to a program that works.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{codes, preflight, programs, skipped};
use crate::support::{Compiled, Run, compile_with, items, repository};

/// What was predicted, what llvm-bolt did, and what it did after the remedy. They must agree.
#[track_caller]
pub fn compare(binary: &Path, flags: &[&str]) -> String {
    let mut command = Command::new(repository("scripts/compare-preflight.py"));
    command
        .arg(binary)
        .args(["--boltlite", env!("CARGO_BIN_EXE_boltlite")]);
    let run = Run::of(command.args(flags));
    assert_eq!(run.status, 0, "{}{}", run.stdout, run.stderr);
    let row = run.stdout.lines().nth(1).unwrap().split_whitespace();
    Vec::from_iter(row.skip(1).take(3)).join(" ")
}

/// llvm-bolt does what is predicted, the run shows it, and any printed commands help.
pub fn expected_trial(binary: &Path) -> String {
    trial_of(&preflight(binary))
}

pub fn trial_of(report: &Value) -> String {
    let predicted = report["outcome"].as_str().unwrap();
    let actual = match predicted {
        "refuses" | "aborts" => "exits",
        same => same,
    };
    let remedied = if items(&report["commands"]).is_empty() {
        "-"
    } else {
        "works"
    };
    format!("{predicted} {actual} {remedied}")
}

pub fn source(input: &str, file: &str) -> String {
    fs::read_to_string(repository("inputs").join(input).join(file)).unwrap()
}

/// The C++ of `lpstart-machine-split`, which throws through two functions.
pub fn thrower(driver: &str, flags: &[&str]) -> Compiled {
    let [prog, thrower] =
        ["prog.cc", "thrower.cc"].map(|file| source("lpstart-machine-split", file));
    compile_with(
        driver,
        &[("prog.cc", &prog), ("thrower.cc", &thrower)],
        flags,
    )
}

#[test]
#[ignore = "needs BOLT, clang, the AArch64 toolchain and qemu"]
fn the_skip_list_saves_the_programs_that_bolt_breaks() {
    let cases: [(&str, &[&str]); 4] = [
        ("a64-data-in-code", &["select", "select\\.cold/1"]),
        ("bad-table-entry", &["dispatch"]),
        (
            "lpstart-machine-split",
            &["inner", "inner\\.cold/1", "outer", "outer\\.cold/1"],
        ),
        ("unreachable-at-end", &["pick", "pick\\.cold/1"]),
    ];
    let folder = TempDir::new().unwrap();
    let mut build = Command::new(repository("scripts/build-inputs.sh"));
    build
        .env("CASE_LDFLAGS", "-Wl,--emit-relocs")
        .arg(folder.path());
    Run::of(build.args(cases.map(|case| case.0))).success();
    for (name, lines) in cases {
        let binary = folder.path().join(name).join("bin");
        assert_eq!(skipped(&preflight(&binary)), lines);
        for bolt in ["llvm-bolt-22", "llvm-bolt-22 --reorder-blocks=reverse"] {
            assert_eq!(
                compare(&binary, &["--run", "--bolt", bolt]),
                "breaks breaks works",
                "{name}"
            );
        }
    }
}

#[test]
#[ignore = "needs BOLT and clang"]
fn the_skip_list_saves_bolt_from_basic_block_sections() {
    for link in ["-Wl,--emit-relocs", "-pie"] {
        let binary = thrower(
            "clang++-22",
            &["-O2", "-fbasic-block-sections=all", "-fuse-ld=lld-22", link],
        );
        assert_eq!(
            compare(&binary.path(), &["--run", "--timeout", "20"]),
            "crashes crashes works"
        );
    }
}

#[test]
#[ignore = "needs BOLT and qemu"]
fn every_input_agrees_with_bolt() {
    compare(&repository("inputs"), &["--run"]);
}

#[test]
#[ignore = "needs BOLT"]
fn every_program_agrees_with_bolt() {
    for program in programs::all() {
        let expected = expected_trial(&program.binary.path());
        assert_eq!(
            compare(&program.binary.path(), &["--run"]),
            expected,
            "{}",
            program.name
        );
    }
}

#[test]
#[ignore = "needs BOLT"]
fn remedies_work_on_odd_names() {
    for (is_orphan, expected) in [
        (false, "breaks breaks works"),
        (true, "refuses exits works"),
    ] {
        assert_eq!(
            compare(&programs::oddly_named(is_orphan).path(), &["--run"]),
            expected
        );
    }
}

#[test]
#[ignore = "needs BOLT, g++, clang, the AArch64 toolchain and qemu"]
fn the_rules_that_need_other_toolchains_agree_with_bolt() {
    let versions = "__attribute__((cold, noreturn)) void fail(void);
                    int old(void) { return 1; } __asm__(\".symver old, f@V1\");
                    int f(int x) { if (x) fail(); return 2; } __asm__(\".symver f, f@@V2\");";
    let script = NamedTempFile::new().unwrap();
    fs::write(&script, "V1 {}; V2 {};").unwrap();
    let script = format!("-Wl,--version-script={}", script.path().display());
    let versioned = compile_with(
        "gcc",
        &[("f.c", versions)],
        &["-O2", "-shared", "-fPIC", "-fuse-ld=gold", &script],
    );
    let adr = ".include \"macros.s\"
               .globl main; func main; adr x1, helper; cbz x0, 1f; br x1; 1: ret; endfunc main
               func helper; mov w0, #0; ret; endfunc helper";
    let adr = compile_with("aarch64-linux-gnu-gcc", &[("prog.s", adr)], &["-Wl,-q"]);
    let static_program = thrower("g++", &["-O1", "-static", "-Wl,-q"]);
    let [no_init, no_sections] = [
        ["strip", "--strip-unneeded"],
        ["llvm-objcopy-22", "--strip-sections"],
    ]
    .map(|[tool, flag]| {
        let binary = programs::from_input("three-way-split", &["-Wl,-q"]);
        Run::of(Command::new(tool).arg(flag).arg(binary.path())).success();
        binary
    });
    let stripped = compile_with(
        "aarch64-linux-gnu-gcc",
        &[("main.c", "int main(void) {}")],
        &["-no-pie", "-s"],
    );
    for (binary, code, flags, expected) in [
        (
            stripped,
            "overwritten-target",
            &["--run"][..],
            "refuses exits works",
        ),
        (versioned, "duplicate-global", &[], "refuses exits works"),
        (adr, "unrelaxable-adr", &["--run"], "aborts exits works"),
        (
            static_program,
            "no-eh-frame-hdr",
            &["--run"],
            "breaks breaks -",
        ),
        (
            no_init,
            "relocation-outside-functions",
            &[],
            "crashes crashes -",
        ),
        (no_sections, "no-text-section", &[], "refuses exits -"),
    ] {
        assert!(codes(&preflight(&binary.path())).contains(&code), "{code}");
        assert_eq!(compare(&binary.path(), flags), expected, "{code}");
    }
}
