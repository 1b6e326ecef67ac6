//! The rules that need C++, other linkers or AArch64, each against llvm-bolt.

use super::with_bolt::{compare, expected_trial, source, thrower, trial_of};
use super::{codes, codes_of, preflight, preflight_with};
use crate::support::{Compiled, compile_with};

const CROSS: &str = "aarch64-linux-gnu-gcc";

#[track_caller]
fn check(binary: &Compiled, code: &str) {
    assert!(codes(&preflight(&binary.path())).contains(&code), "{code}");
    assert_eq!(
        compare(&binary.path(), &["--run"]),
        expected_trial(&binary.path()),
        "{code}"
    );
}

/// `body` is that of a function which must return 0.
fn aarch64(body: &str, flags: &[&str]) -> Compiled {
    let source = format!(".include \"macros.s\"\n.p2align 4; .globl main; func main; {body}");
    compile_with(
        CROSS,
        &[("prog.s", &source)],
        &[&["-Wl,-q"], flags].concat(),
    )
}

#[test]
#[ignore = "needs BOLT, the AArch64 toolchain and qemu"]
fn the_aarch64_rules_agree_with_bolt() {
    let [main, pick] = ["main.c", "pick.s"].map(|file| source("a64-subtracted-table", file));
    let sources = [("main.c", &main[..]), ("pick.s", &pick)];
    check(
        &compile_with(CROSS, &sources, &["-O2", "-Wl,-q"]),
        "table-in-code",
    );
    let stride =
        "adr x1, 1f; add x1, x1, xzr, lsl #3; br x1; nop; 1: mov w0, #0; ret; endfunc main";
    assert_eq!(
        compare(&aarch64(stride, &[]).path(), &["--run"]),
        "works works -"
    );
    let switch = source("a64-compiler-tables", "pick.c");
    let switch = compile_with(
        CROSS,
        &[("pick.c", &switch)],
        &["-O2", "-DNAME=pick", "-shared", "-fPIC", "-Wl,-q"],
    );
    assert_eq!(
        codes_of(&preflight(&switch.path())["unoptimised"]),
        ["aarch64-table"]
    );
    let island = "mov w0, #0; ret; 1: .quad 0; endfunc main; .data; .p2align 3; .quad 1b";
    check(&aarch64(island, &["-pie"]), "pointer-to-island");
    check(
        &aarch64(
            ".cfi_escape 0x2d; .cfi_escape 0x0b; mov w0, #0; ret; endfunc main",
            &[],
        ),
        "unbalanced-restore-state",
    );
    let pages = "b 2f; 1: adrp x1, zero; ldr w0, [x1, :lo12:zero]; ret; 2: .rept 1200; add x2, x2, #1; .endr; cbz xzr, 1b; nop; nop; nop; ret
                 endfunc main; .data; .p2align 12; .fill 4096, 1, 1; zero: .long 0; .fill 4096, 1, 1";
    let source = format!(".include \"macros.s\"\n.globl main; func main; {pages}");
    check(
        &compile_with(CROSS, &[("prog.s", &source)], &[]),
        "adrp-changes-page",
    );
    let vector = "adrp x0, 1f; ldr q0, [x0, :lo12:1f]; mov w0, #0; ret
                  .p2align 4; 1: .quad 0, 0; endfunc main";
    assert_eq!(
        codes(&preflight(&aarch64(vector, &[]).path())),
        ["misaligned-island"]
    );
    let signed = thrower(
        "aarch64-linux-gnu-g++",
        &["-O1", "-mbranch-protection=pac-ret+b-key", "-Wl,-q"],
    );
    check(&signed, "lost-signing-key");
}

#[test]
#[ignore = "needs BOLT, clang, lld, the AArch64 toolchain and qemu"]
fn the_rules_for_llvm_toolchains_agree_with_bolt() {
    let clang = |source: &str, flag: &str| {
        let source = format!(
            ".globl main; .type main, %function; main: .cfi_startproc; {source}; mov w0, #0; ret; .cfi_endproc; .size main, . - main"
        );
        compile_with(
            "clang-22",
            &[("prog.s", &source)],
            &[
                "--target=aarch64-linux-gnu",
                "-fuse-ld=lld-22",
                "-Wl,-q",
                flag,
            ],
        )
    };
    check(
        &clang(".cfi_mte_tagged_frame", "-pie"),
        "unknown-augmentation",
    );
    check(
        &clang("nop; .cfi_negate_ra_state_with_pc", "-pie"),
        "unsupported-unwind-rule",
    );
    let erratum =
        "b 1f; .p2align 12; .skip 4088; 1: adrp x0, main; ldr x1, [sp]; ldr x2, [x0, :lo12:main]";
    let patched = |flags| clang(erratum, &format!("-Wl,--fix-cortex-a53-843419{flags}"));
    check(
        &patched(",-z,pack-relative-relocs"),
        "displaced-section-symbol",
    );
    assert_eq!(compare(&patched("").path(), &["--run"]), "works works -");
}

#[test]
#[ignore = "needs BOLT, clang, lld and g++"]
fn the_rules_for_exception_tables_agree_with_bolt() {
    let split = [
        "-O2",
        "-fsplit-machine-functions",
        "-mllvm",
        "-mfs-split-ehcode",
        "-fuse-ld=lld-22",
        "-Wl,-q",
    ];
    check(&thrower("clang++-22", &split), "foreign-landing-pad");
    let sections = [
        "-O2",
        "-fbasic-block-sections=all",
        "-fuse-ld=lld-22",
        "-Wl,-q",
    ];
    assert!(
        codes(&preflight(&thrower("clang++-22", &sections).path()))
            .contains(&"overlong-exception-table")
    );

    let source = "volatile int sink; struct Guard { ~Guard() { sink = 0; } };
                  __attribute__((noipa)) void fail() { throw 1; }
                  __attribute__((noipa)) void middle() { fail(); sink = 1; }
                  int main() { try { Guard guard; middle(); } catch (int) { return 0; } return 1; }";
    let own_entries = compile_with(
        "g++",
        &[("main.cc", source)],
        &["-O2", "-fno-dwarf2-cfi-asm", "-Wl,-q"],
    );
    check(&own_entries, "null-exception-table");
    let report = preflight_with(&own_entries.path(), &["--funcs=main"]);
    assert_eq!(codes(&report), ["invented-exception-table"]);
    assert_eq!(
        compare(&own_entries.path(), &["--run", "--options=--funcs=main"]),
        trial_of(&report)
    );
}

/// `guarded` has an exception table of these call sites, after this header.
fn with_table(table: &str) -> Compiled {
    let source = format!(
        ".globl guarded; func guarded; .cfi_personality 0x1b, main; .cfi_lsda 0x1b, .Lfirst
         push %rax; .Lcall: call other; .Lafter: pop %rax; ret; endfunc guarded
         .Lgap: .skip 4, 0xcc
         func other; .cfi_personality 0x1b, main; .cfi_lsda 0x1b, .Lsecond; ret; endfunc other
         .section .gcc_except_table, \"a\"; .Lfirst: .byte 0xff, 0xff, 1; .uleb128 .Lend - 1f; 1: {table}"
    );
    super::programs::assembly(
        &source,
        "void guarded(void); int main(void) { guarded(); }",
        &["-Wl,-q"],
    )
}

#[test]
fn a_table_that_bolt_reads_wrongly_is_a_problem() {
    let site = ".uleb128 .Lcall - guarded, .Lafter - .Lcall";
    let second = ".Lsecond: .byte 0xff, 0xff, 1, 0";
    // Read as call sites, this header gives ranges that start at offset 0 and have no pad.
    let misread = ".Lsecond: .byte 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 1, 0, 0";
    for (table, code) in [
        (
            format!("{site}, .Lgap + 1 - guarded, 0; .Lend: {second}"),
            "stray-landing-pad",
        ),
        (
            format!("{site}, other - guarded, 0; .Lend: {second}"),
            "foreign-landing-pad",
        ),
        (
            format!("{site}, 0, 0; {second}; .Lend: .quad 0"),
            "overlong-exception-table",
        ),
        (
            format!("{site}, 0, 0; {misread}; .Lend: .quad 0"),
            "misread-exception-table",
        ),
    ] {
        assert_eq!(codes(&preflight(&with_table(&table).path())), [code]);
    }
}

#[test]
#[ignore = "needs BOLT and g++"]
fn a_pad_after_a_nop_is_lost() {
    let source = ".include \"macros.s\"
        .globl guarded; func guarded; jmp guarded.cold + 0x10; endfunc guarded
        func guarded.cold; .cfi_personality 0x1b, personality; .cfi_lsda 0x1b, .Ltable; .cfi_def_cfa_offset 16
        nop; .Lpad: xor %edi, %edi; call _exit; .org guarded.cold + 0x10, 0xcc
        .cfi_def_cfa_offset 8; push %rax; .cfi_def_cfa_offset 16; .Lcall: call fail; .Lafter: ud2; endfunc guarded.cold
        func personality; jmp __gxx_personality_v0; endfunc personality
        .section .gcc_except_table, \"a\"; .Ltable: .byte 0xff, 0xff, 1, 4
        .uleb128 .Lcall - guarded.cold, .Lafter - .Lcall, .Lpad - guarded.cold, 0";
    let main = "extern \"C\" { void guarded(); void fail() { throw 1; } } int main() { try { guarded(); } catch (int) {} return 1; }";
    let binary = compile_with("g++", &[("prog.s", source), ("main.cc", main)], &["-Wl,-q"]);
    assert_eq!(codes(&preflight(&binary.path())), ["pad-after-nop"]);
    for (option, expected) in [
        ("--no-threads", "breaks breaks works"),
        ("--keep-nops", "works works -"),
        ("--reorder-blocks=reverse", "works works -"),
    ] {
        let flags = [
            "--run",
            "--bolt=llvm-bolt-22",
            &format!("--options={option}"),
        ];
        assert_eq!(compare(&binary.path(), &flags), expected, "{option}");
    }
}

#[test]
#[ignore = "needs gold and a static C library"]
fn gold_ends_the_start_up_relocations_at_a_function() {
    let binary = compile_with(
        "gcc",
        &[("main.c", "int main(void) {}")],
        &["-static", "-fuse-ld=gold", "-Wl,-q"],
    );
    assert!(codes(&preflight(&binary.path())).contains(&"moved-end-of-data"));
}
