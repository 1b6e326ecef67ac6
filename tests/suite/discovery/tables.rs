//! Tables of unusual shapes, and computed jumps that have none.

use boltlite::{Binary, BinaryContext, TableBound};

use super::{Assembled, codes};
use crate::support::{compile_with, input};

/// A function that dispatches to three cases, and the data that its code indexes.
fn switch(dispatch: &str, data: &str) -> Assembled {
    let body = format!(
        "func _start; {dispatch}
        a: inc %eax; ret; b: dec %eax; ret; c: neg %eax; none: ret
        endfunc _start
        .section .rodata; .p2align 3; .fill 200, 8, 0x41414141; {data}; .quad -1"
    );
    Assembled::new(&body, &[])
}

#[test]
fn a_table_starts_at_its_lowest_case() {
    let (absolute, relative) = (
        "table: .quad a, b, c",
        "table: .long a - base, b - base, c - base; base = table - 8",
    );
    for (dispatch, data, first, bound) in [
        (
            "cmp $36, %edi; jb none; cmp $38, %edi; ja none; jmp *table-36*8(,%rdi,8)",
            absolute,
            36,
            TableBound::Proved,
        ),
        (
            "cmp $38, %edi; jg none; cmp $35, %edi; jle none; jmp *table-36*8(,%rdi,8)",
            absolute,
            36,
            TableBound::Proved,
        ),
        (
            "lea 0x70(%rdi), %eax; cmp $2, %al; ja none; movzbl %dil, %edi; jmp *table-0x90*8(,%rdi,8)",
            absolute,
            0x90,
            TableBound::Proved,
        ),
        (
            "lea 1(%rdi), %eax; cmp $2, %eax; ja none; movslq %edi, %rdi; jmp *table+8(,%rdi,8)",
            absolute,
            -1,
            TableBound::Proved,
        ),
        (
            "lea 3(%rdi), %eax; cmp $-3, %dil; jb none; movzbl %al, %eax; jmp *table(,%rax,8)",
            absolute,
            0,
            TableBound::Proved,
        ),
        ("jmp *table-8(,%rdi,8)", absolute, 1, TableBound::Guessed),
        (
            "tzcnt %edi, %edi; lea base(%rip), %rax; movslq (%rax,%rdi,4), %rcx; add %rax, %rcx; jmp *%rcx",
            relative,
            2,
            TableBound::Guessed,
        ),
        (
            "cmp $16, %rdi; ja none; jmp *table(%rdi)",
            absolute,
            0,
            TableBound::Proved,
        ),
    ] {
        let program = switch(dispatch, data);
        let context = program.analyze();
        assert_eq!(codes(&context), [""; 0], "{dispatch}");
        let [table] = &context.jump_tables()[..] else {
            panic!("{dispatch}")
        };
        assert_eq!(
            (table.address, table.first_index, table.bound),
            (program.at("table"), first, bound),
            "{dispatch}"
        );
        assert_eq!(
            table.targets,
            ["a", "b", "c"].map(|it| program.at(it)),
            "{dispatch}"
        );
    }
}

#[test]
fn a_guard_that_rules_out_some_cases_does_not_move_the_start() {
    // The first admits only the later cases, and the second all but a range past the end.
    for guard in [
        "lea -1(%rdi), %eax; cmp $1, %eax; ja none",
        "lea -3(%rdi), %eax; cmp $2, %eax; jb none",
    ] {
        let dispatch = format!("{guard}; jmp *table(,%rdi,8)");
        let program = switch(&dispatch, "table: .quad a, b, c, -1, -1, a, b");
        let table = &program.analyze().jump_tables()[0];
        assert_eq!(
            (table.address, table.targets.len()),
            (program.at("table"), 3),
            "{guard}"
        );
    }
}

#[test]
fn the_encoding_gives_each_target() {
    let binary = Binary::open(input("a64-subtracted-table")).unwrap();
    let table = &BinaryContext::analyze(&binary).unwrap().jump_tables()[0];
    assert_eq!(
        (table.origin, table.scale, table.is_signed),
        (table.address, -1, false)
    );
    assert_eq!(
        table.targets,
        [32, 24, 16, 8].map(|entry| table.origin - entry)
    );
}

#[test]
fn a_computed_jump_is_no_tail_call() {
    for dispatch in [
        "lea a(%rip), %rax; or %rdi, %rax; jmp *%rax",
        "lea c(%rip), %rax; sub %rdi, %rax; jmp *%rax",
        "lea a(%rip), %rax; lea b(%rip), %rcx; test %edi, %edi; cmove %rcx, %rax; jmp *%rax",
        // Direct threading: the labels' addresses are in the program that it runs.
        "jmp *(%rdi)",
        // Every label is also reached in another way.
        "test %edi, %edi; js a; jp b; je c; lea b(%rip), %rax; xor %rsi, %rax; jmp *%rax",
    ] {
        let program = switch(dispatch, ".quad a, b, c");
        assert_eq!(
            codes(&program.analyze()),
            ["unresolved-indirect-jump"],
            "{dispatch}"
        );
    }
}

#[test]
fn a_pointer_that_is_computed_may_still_be_a_function() {
    let program = Assembled::new(
        "func _start; mov (%rdi), %rax; movslq 12(%rax), %rcx; add %rax, %rcx; jmp *%rcx; endfunc _start
        func far; lea far(%rip), %rbx; test %edi, %edi; js 1f; ret
        1: movabs $_start - far, %rax; add %rbx, %rax; jmp *%rax; endfunc far",
        &[],
    );
    assert_eq!(codes(&program.analyze()), [""; 0]);
}

#[test]
#[ignore = "needs clang, lld and the AArch64 toolchain"]
fn aarch64_tables_behind_newer_guards_and_far_addresses() {
    let source = r#".include "macros.s"
        .arch_extension cmpbr
        .macro cases name
        ldrb w1, [x1, w0, uxtw]; adr x0, 1f; add x0, x0, x1, lsl #2; br x0
        1: nop; nop; 9: ret
        endfunc \name
        .endm
        .globl _start
        func _start; cbhi w0, #2, 9f; adr x1, table; cases _start
        func wide; cmp w0, #2; b.hi 9f
        movz x1, #:abs_g0_nc:table; movk x1, #:abs_g1_nc:table; movk x1, #:abs_g2:table; cases wide
        func pooled; cmp w0, #2; b.hi 9f; adrp x1, pool; ldr x1, [x1, :lo12:pool]; cases pooled
        .section .rodata; .p2align 3; pool: .quad table; table: .byte 0, 1, 2"#;
    let flags = [
        "--target=aarch64-linux-gnu",
        "-fuse-ld=lld",
        "-nostdlib",
        "-static",
        "-s",
    ];
    let program = compile_with("clang-22", &[("prog.s", source)], &flags);
    let binary = Binary::open(program.path()).unwrap();
    let table = &BinaryContext::analyze(&binary).unwrap().jump_tables()[0];
    assert_eq!(
        (table.jumps.len(), table.targets.len(), table.bound),
        (3, 3, TableBound::Proved)
    );
}
