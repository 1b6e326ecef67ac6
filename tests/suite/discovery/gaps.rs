//! Code that nothing declares, and bytes that are no code.

use std::path::Path;

use boltlite::{Binary, BinaryContext, Evidence, UnknownKind};

use super::{Assembled, codes};
use crate::support::{compile, input};

fn extents(context: &BinaryContext<'_>) -> Vec<(u64, u64)> {
    context
        .functions()
        .map(|it| (it.address(), it.address() + it.size()))
        .collect()
}

#[test]
fn code_past_the_end_of_an_fde_is_part_of_its_function() {
    let program = Assembled::new(
        "func _start; call falls; call branches; ud2; endfunc _start
        falls: .cfi_startproc; mov $435, %eax; .cfi_endproc
        syscall; test %rax, %rax; jl 1f; ret; 1: neg %eax; ret
        branches: .cfi_startproc; test %edi, %edi; js 2f; ret; .cfi_endproc
        2: neg %edi; ret
        end:",
        &["-s"],
    );
    let [start, falls, branches, end] =
        ["_start", "falls", "branches", "end"].map(|it| program.at(it));
    assert_eq!(
        extents(&program.analyze()),
        [(start, falls), (falls, branches), (branches, end)]
    );
}

#[test]
fn a_function_does_not_grow_into_the_next_section() {
    let program = Assembled::new(
        "func _start; call falls; ud2; endfunc _start
        falls: .cfi_startproc; mov $435, %eax; .cfi_endproc
        .section .more, \"ax\"; next: syscall; ret
        end:",
        &["-s"],
    );
    let [start, falls, next, end] = ["_start", "falls", "next", "end"].map(|it| program.at(it));
    assert_eq!(
        extents(&program.analyze()),
        [(start, falls), (falls, next), (next, end)]
    );
}

#[test]
fn pointers_and_gaps_reveal_functions_whose_cases_stay_in_them() {
    let program = Assembled::new(
        "_start: call *slot; ud2
        .quad 2, 30
        pointed: cmp $1, %edi; ja 1f; jmp *table(,%rdi,8); 1: ret
        .p2align 4; .Lzero: mov $7, %eax; ret
        .p2align 4; .Lone: mov $9, %eax; ret
        .p2align 4, 0xcc
        unnamed: push %rbx; call pointed; pop %rbx; ret
        .data; slot: .quad pointed; table: .quad .Lzero, .Lone",
        &["-s"],
    );
    let context = program.analyze();
    let starts: Vec<u64> = context.functions().map(|it| it.address()).collect();
    assert_eq!(
        starts,
        ["_start", "pointed", "unnamed"].map(|it| program.at(it))
    );
    assert_eq!(context.jump_tables()[0].targets.len(), 2);
    let guessed = context.function_containing(program.at("unnamed")).unwrap();
    assert_eq!(
        context.unknowns(guessed.id())[0].kind,
        UnknownKind::GuessedFunction
    );
}

#[test]
fn constants_that_code_reads_are_no_function_and_are_accounted_for() {
    // Each pool reads as plausible code that returns.
    let program = Assembled::new(
        "_start: lea first(%rip), %rax; mov (%rax,%rdi,8), %rax; mov second(,%rdi,8), %rcx; ud2
        first: .rept 8; .byte 0x53, 0x5b, 0x53, 0x5b, 0xc3; .endr
        second: .rept 8; .byte 0x53, 0x5b, 0x53, 0x5b, 0xc3; .endr",
        &["-s"],
    );
    let context = program.analyze();
    assert_eq!(context.functions().len(), 1);
    assert_eq!(
        context.summary().analyzed_bytes,
        context.summary().code_bytes
    );
}

#[test]
fn over_a_tenth_unread_is_a_warning() {
    for (junk, expected) in [(90, &[][..]), (130, &["unanalyzed-code"])] {
        let body = format!(
            "func _start; .rept 499; inc %eax; .endr; ud2; endfunc _start; .fill {junk}, 1, 6"
        );
        let program = Assembled::new(&body, &["-s"]);
        let context = program.analyze();
        assert_eq!(codes(&context), expected);
        assert_eq!(
            (
                context.summary().analyzed_bytes,
                context.summary().code_bytes
            ),
            (1000, 1000 + junk)
        );
    }
}

#[test]
fn an_unknown_instruction_is_noted_unless_it_cannot_run() {
    // REX2, the prefix of APX.
    let program = Assembled::new(
        "func _start; call dead; .byte 0xd5, 0x10, 0x89, 0xc0; ret; endfunc _start
        func dead; ret; .byte 0xd5; endfunc dead",
        &[],
    );
    let context = program.analyze();
    assert_eq!(codes(&context), ["undecodable-instruction"]);
    let kinds = |name| {
        let id = context.function_containing(program.at(name)).unwrap().id();
        context
            .unknowns(id)
            .iter()
            .map(|it| it.kind)
            .collect::<Vec<_>>()
    };
    assert_eq!(kinds("_start"), [UnknownKind::UndecodableInstruction]);
    assert_eq!(kinds("dead"), []);
}

#[test]
fn code_entered_from_the_side_enters_others_in_turn() {
    let program = Assembled::new(
        "func _start; jmp .Lfirst; endfunc _start
        func first; ret; .Lfirst: jmp .Lsecond; endfunc first
        func second; ret; .Lsecond: .byte 6; endfunc second",
        &[],
    );
    assert_eq!(codes(&program.analyze()), ["undecodable-instruction"]);
}

#[test]
fn a_branch_to_a_stripped_fragment_of_another_function_is_only_noted() {
    let program = Assembled::new(
        "func _start; call owner; call other; ud2; endfunc _start
        func owner; test %edi, %edi; js cold; .Lback: ret; endfunc owner
        .section .text.unlikely; func cold; neg %edi; jmp .Lback; endfunc cold
        .text; func other; cmp $9, %edi; ja cold; ret; endfunc other",
        &["-s"],
    );
    assert_eq!(codes(&program.analyze()), ["possible-empty-fragment"]);
}

#[test]
fn each_kind_of_evidence_decides_some_parent() {
    let evidence = |path: &Path| {
        let binary = Binary::open(path).unwrap();
        let context = BinaryContext::analyze(&binary).unwrap();
        let parents = context.functions().flat_map(|it| it.parents());
        parents.map(|link| link.evidence).collect::<Vec<_>>()
    };
    for (name, kind) in [
        ("three-way-split", Evidence::UniqueName),
        ("same-name-statics", Evidence::SameFile),
        ("renamed-parent", Evidence::Branches),
        ("icf-dropped-name", Evidence::Folding),
        ("stripped-split", Evidence::UnwindOrder),
    ] {
        assert!(evidence(&input(name)).contains(&kind), "{name}");
    }
    // The fragment's FDE comes first, so only its links can tell.
    let program = Assembled::new(
        ".section .text.unlikely; func cold; neg %edi; jmp .Lback; endfunc cold
        .text; func _start; test %edi, %edi; js cold; .Lback: ud2; endfunc _start",
        &["-s"],
    );
    assert_eq!(evidence(program.binary.path()), [Evidence::Structure]);
    let sources = [
        (
            "a.s",
            ".file \"a.s\"; .include \"macros.s\"; .globl main; func main; ret; endfunc main; func main.cold; ud2; endfunc main.cold",
        ),
        (
            "b.s",
            ".file \"b.s\"; .include \"macros.s\"; func main; ret; endfunc main",
        ),
    ];
    assert_eq!(
        evidence(&compile(&sources, &[]).path()),
        [Evidence::GlobalName]
    );
}
