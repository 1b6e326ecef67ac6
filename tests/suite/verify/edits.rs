//! Pairs of hand-written functions in one place: what a change of layout may do, and what it may not.

use std::fs;

use super::{errors, verify};
use crate::support::{compile, compile_with};

/// `f` has this body, and is padded so that nothing else moves.
fn source(body: &str, is_x86: bool) -> String {
    let (leave, fill) = if is_x86 {
        ("mov $60, %eax; syscall", "0xcc")
    } else {
        ("mov x8, #93; svc #0", "0")
    };
    let call = if is_x86 { "call" } else { "bl" };
    let function = |name: &str, body: &str| {
        format!(
            ".type {name}, %function\n{name}: .cfi_startproc\n{body}\n.cfi_endproc\n.size {name}, . - {name}\n"
        )
    };
    [
        ".text\n.globl _start\n".to_owned(),
        function("_start", &format!("{call} f; {leave}")),
        function("g", "ret"),
        function("h", &format!("{call} g; ret")),
        format!(".balign 256, {fill}\n"),
        function("f", body),
        format!(".balign 256, {fill}\n.data\nword: .quad 1, 2\n"),
    ]
    .concat()
}

/// Each case is two bodies, and the code of the finding; none if they are to be proved the same.
fn check(driver: Option<&str>, cases: &[(&str, &str, Option<&str>)]) {
    let flags = [
        "-nostdlib",
        "-static",
        "-Wl,--build-id=none",
        "-Wl,--eh-frame-hdr",
    ];
    let build = |body| {
        let sources = [("f.s", &*source(body, driver.is_none()))];
        driver.map_or_else(
            || compile(&sources, &flags),
            |driver| compile_with(driver, &sources, &flags),
        )
    };
    for &(before, after, expected) in cases {
        let verification = verify(
            &build(before).path(),
            fs::read(build(after).path()).unwrap(),
        );
        let found = Vec::from_iter(errors(&verification));
        assert_eq!(
            found,
            Vec::from_iter(expected),
            "{before}\n{after}\n{:#?}",
            verification.findings()
        );
    }
}

const DIFFERS: Option<&str> = Some("instruction-differs");
const TARGET: Option<&str> = Some("target-differs");

#[test]
#[cfg(target_arch = "x86_64")]
fn x86_layouts_and_encodings_are_told_from_changes() {
    let branch = "test %edi, %edi; je 1f; inc %eax; ret; 1: dec %eax; ret";
    let stride = "lea 1f(%rip), %rax; lea (%rax,%rdi,8), %rax; jmp *%rax; 1: inc %eax; ret; .skip 5, 0x90; ret";
    check(
        None,
        &[
            (
                branch,
                "test %edi, %edi; jne 1f; dec %eax; ret; 1: nop; jmp 2f; ud2; 2: inc %eax; ret",
                None,
            ),
            (
                branch,
                "test %edi, %edi; jne 1f; inc %eax; ret; 1: dec %eax; ret",
                DIFFERS,
            ),
            (
                branch,
                "test %edi, %edi; jle 1f; inc %eax; ret; 1: dec %eax; ret",
                DIFFERS,
            ),
            ("je 1f; ret; 1: jmp g", "je g; ret", None),
            ("je 1f; ret; 1: jmp g", "je h; ret", TARGET),
            ("call g; ret", "call h; ret", TARGET),
            ("je 1f; 1: ret", "ret", None),
            ("1: inc %eax; jne 1b; jmp 1b", "1: inc %eax; jmp 1b", None),
            ("1: jne 1b; jmp 1b", "ret", DIFFERS),
            (
                "movabs $5, %rax; {load} add %esi, %eax; rep ret",
                "mov $5, %rax; {store} add %esi, %eax; ret",
                None,
            ),
            (
                "{disp32} mov 8(%rdi), %eax; ret",
                "mov 8(%rdi), %eax; ret",
                None,
            ),
            ("mov $-1, %rax; ret", "mov $-1, %eax; ret", DIFFERS),
            ("lock incl (%rdi); ret", "incl (%rdi); ret", DIFFERS),
            (
                "mov %fs:(%rdi), %eax; ret",
                "mov (%rdi), %eax; ret",
                DIFFERS,
            ),
            ("rep movsb; ret", "movsb; ret", DIFFERS),
            ("push $1; ret", "pushw $1; ret", DIFFERS),
            (
                "vaddps %zmm1, %zmm2, %zmm3{%k1}; ret",
                "vaddps %zmm1, %zmm2, %zmm3{%k1}{z}; ret",
                DIFFERS,
            ),
            (
                "mov word(%rip), %rax; ret",
                "nop; mov word(%rip), %rax; ret",
                None,
            ),
            (
                "mov word(%rip), %rax; ret",
                "mov word+8(%rip), %rax; ret",
                TARGET,
            ),
            ("1: jmp 1b", "nop; 1: nop; jmp 1b", None),
            ("1: jmp 1b", "ret", DIFFERS),
            (
                "lea g(%rip), %rax; lea g(%rip), %rcx; cmp %rax, %rcx; ret",
                "lea g(%rip), %rax; lea 1f(%rip), %rcx; cmp %rax, %rcx; ret; 1: jmp g",
                Some("unproved-address"),
            ),
            (
                "mov 1f(%rip), %eax; ret; 1: .long 7",
                "nop; mov 1f(%rip), %eax; ret; 1: .long 7",
                None,
            ),
            (
                "mov 1f(%rip), %eax; ret; 1: .long 7",
                "mov 1f(%rip), %eax; ret; 1: .long 8",
                Some("data-differs"),
            ),
            (stride, stride, None),
            (
                stride,
                &stride.replace(".skip 5", ".skip 1"),
                Some("unproved-jump"),
            ),
            (
                "push %rax; .cfi_def_cfa_offset 16; call g; ud2",
                "push %rax; .cfi_def_cfa_offset 24; call g; ud2",
                Some("unwind-differs"),
            ),
        ],
    );
}

#[test]
#[ignore = "needs the AArch64 toolchain"]
fn aarch64_addresses_may_be_built_in_other_ways() {
    let apart = "adrp x19, word; cbz x0, 1f; mov x1, x19; ldr x0, [x1, :lo12:word]; 1: ret";
    let pieces = "movz x0, :abs_g0_nc:g; mov x1, x2; movk x0, :abs_g1_nc:g; movk x0, :abs_g2_nc:g; movk x0, :abs_g3:g; ret";
    let far = "b 2f; 1: add x0, x0, REG; ret; 2: adrp x16, 1b; add x16, x16, :lo12:1b; br x16";
    check(
        Some("aarch64-linux-gnu-gcc"),
        &[
            (
                "tbz x0, 3, 1f; ret; 1: b g",
                "tbnz x0, 3, 1f; b g; 1: ret",
                None,
            ),
            (
                "tbz x0, 3, 1f; ret; 1: b g",
                "tbz x0, 4, 1f; ret; 1: b g",
                DIFFERS,
            ),
            (
                "nop; adr x0, g; ret",
                "adrp x0, g; add x0, x0, :lo12:g; ret",
                None,
            ),
            (
                "nop; adr x0, g; ret",
                "adrp x0, h; add x0, x0, :lo12:h; ret",
                TARGET,
            ),
            (
                "ldr x0, word; ret",
                "adrp x0, word; ldr x0, [x0, :lo12:word]; ret",
                None,
            ),
            (
                "ldr x0, word; ret",
                "adrp x0, word; ldr w0, [x0, :lo12:word]; ret",
                DIFFERS,
            ),
            (apart, &format!("nop; {apart}"), None),
            (apart, &apart.replace(":lo12:word", ":lo12:word+8"), DIFFERS),
            (apart, &apart.replace("x19, word", "x19, word+4096"), TARGET),
            ("add x0, x0, x1; ret", &far.replace("REG", "x1"), None),
            (
                "cbz x0, 1f; ret; 1: bl g",
                "cbz x0, 1f; ret; 1: ret",
                DIFFERS,
            ),
            (
                "cbz x0, 1f; ret; 1: bl . + 4",
                "cbz x0, 1f; ret; 1: ret",
                None,
            ),
            ("bl . + 4; mov x0, x30; ret", "mov x0, x30; ret", DIFFERS),
            // Only a last call is taken to lead nowhere: no-ops may run into the next function.
            (
                "bl 1f; mov x0, #1; ret; 1:",
                "bl 1f; mov x0, #2; ret; 1:",
                DIFFERS,
            ),
            (
                "mov x2, x2; add x0, x0, x16; ret",
                &format!("mov x2, x2; {}", far.replace("REG", "x16")),
                Some("unproved-code"),
            ),
            (pieces, &format!("nop; {pieces}"), None),
            (pieces, &pieces.replace(":g", ":h"), TARGET),
            (
                "ldr x0, [x1]; ret",
                "b 2f; 1: ret; 2: ldr x0, [x1]; b 1b",
                None,
            ),
        ],
    );
}
