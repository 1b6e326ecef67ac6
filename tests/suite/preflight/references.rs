//! Programs that depend on an address which llvm-bolt will not update, each beside a near twin that
//! is safe. A C compiler and GNU ld build them all.

use super::programs::{Program, RELOCATIONS, assembly};
use super::with_bolt::source;
use super::{codes_of, preflight};
use crate::support::{Compiled, compile};

const RELR: &str = "-Wl,-z,pack-relative-relocs";

type Expected = (
    &'static str,
    Compiled,
    &'static [&'static str],
    &'static [&'static str],
);

pub fn programs() -> impl Iterator<Item = Program> {
    let all = offsets()
        .into_iter()
        .chain(dynamic_relocations())
        .chain(unwind_data());
    all.map(|(name, binary, codes, skipped)| Program {
        name,
        binary,
        codes,
        skipped,
    })
}

/// `pick` gives 10, 20, 30 or 40. `jump` has the index in `%rdi`, and `gap` stands between the cases.
pub fn cases(jump: &str, gap: &str, table: &str, flags: &[&str]) -> Compiled {
    let source = format!(
        ".globl pick; func pick; and $3, %edi; {jump}
         {gap}; .La: mov $10, %eax; ret
         {gap}; .Lb: mov $20, %eax; ret
         {gap}; .Lc: mov $30, %eax; ret
         {gap}; .Ld: mov $40, %eax; ret
         endfunc pick
         .section .rodata; .p2align 3; .Ltable: {table}"
    );
    let main =
        "int pick(int); int main(void) { return pick(1) != 20 || pick(2) != 30 || pick(3) != 40; }";
    assembly(&source, main, flags)
}

/// Through distances of eight bytes, as in the large code model.
pub fn wide_table() -> Compiled {
    let jump = "lea .Ltable(%rip), %rdx; mov (%rdx,%rdi,8), %rax; add %rdx, %rax; jmp *%rax";
    cases(
        jump,
        "",
        ".quad .La - .Ltable, .Lb - .Ltable, .Lc - .Ltable, .Ld - .Ltable",
        &[RELOCATIONS],
    )
}

pub const STRIDE: &str = "lea .La(%rip), %rax; shl $4, %rdi; add %rdi, %rax; jmp *%rax";

fn offsets() -> Vec<Expected> {
    let (padded, filled) = (".balign 16", ".balign 16, 0xcc");
    let from = |origin: &str, gap, flags| {
        let jump = format!(
            "lea .Ltable(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; lea {origin}(%rip), %rdx; add %rdx, %rax; jmp *%rax"
        );
        let table = format!(".long .La - {origin}, .Lb - {origin}, .Lc - {origin}, .Ld - {origin}");
        cases(&jump, gap, &table, flags)
    };
    let after_pop = |flags| {
        let jump = "push %rbx; lea .Ltable(%rip), %rdx; mov (%rdx,%rdi,4), %eax; cltq; add %rdx, %rax; pop %rbx; jmp *%rax";
        cases(
            jump,
            "",
            ".long .La - .Ltable, .Lb - .Ltable, .Lc - .Ltable, .Ld - .Ltable",
            flags,
        )
    };
    let runs_on =
        ".globl first; func first; test %edi, %edi; jne 1f; ret; 1: sub $1, %edi; endfunc first
                   func second; mov %edi, %eax; ret; endfunc second";
    let runs_on = assembly(
        runs_on,
        "int first(int); int main(void) { return first(1); }",
        &[RELOCATIONS],
    );
    let (moved, stale, pick) = (&[RELOCATIONS][..], &["stale-offset"][..], &["pick"][..]);
    vec![
        ("label-differences", from(".La", padded, moved), stale, pick),
        (
            "distances-from-the-start",
            from("pick", padded, moved),
            stale,
            pick,
        ),
        (
            "label-differences-over-a-long-form",
            from(".La", "movabs $1, %rcx", moved),
            stale,
            pick,
        ),
        (
            "label-differences-over-a-long-branch",
            from(".La", "{disp32} js 1f; 1: clc", moved),
            stale,
            pick,
        ),
        (
            "label-differences-without-padding",
            from(".La", "", moved),
            &[],
            &[],
        ),
        (
            "label-differences-in-place",
            from(".La", padded, &[]),
            &[],
            &[],
        ),
        ("stride", cases(STRIDE, padded, "", moved), stale, pick),
        (
            "stride-without-nops",
            cases(STRIDE, filled, "", moved),
            &[],
            &[],
        ),
        ("table-after-pop", after_pop(moved), &["dropped-case"], pick),
        (
            "table-after-pop-in-place",
            after_pop(&[]),
            &["overwritten-target"],
            pick,
        ),
        (
            "run-on-past-a-return",
            runs_on,
            &["fall-through"],
            &["first", "second/1"],
        ),
        ("wide-table", wide_table(), &[], &[]),
    ]
}

fn c(source: &str, flags: &[&str]) -> Compiled {
    compile(
        &[("main.c", source)],
        &[&["-O2", "-fpie", "-pie", RELOCATIONS], flags].concat(),
    )
}

fn dynamic_relocations() -> Vec<Expected> {
    let goto = source("relr-computed-goto", "main.c");
    let compares =
        "int f(void) { return 0; } int (*volatile p)(void) = f; int main(void) { return p != f; }";
    let large_data = "int f(void) { return 0; } int (*volatile p)(void) = f; volatile char data[9000] = {[0 ... 8999] = 1};
                      int main(void) { int sum = p(); for (int i = 0; i < 9000; i++) sum += data[i]; return sum != 9000; }";
    let odd = "int x; volatile struct __attribute__((packed, aligned(8))) { char c; int *p; } s = {0, &x};
               int main(void) { return *s.p; }";
    let ifuncs = "#include <stdlib.h>
                  #include <unistd.h>
                  __attribute__((target_clones(\"default\", \"sse4.2\"))) int called(int n) { return n; }
                  __attribute__((target_clones(\"default\", \"sse4.2\"))) int stored(int n) { return n + 1; }
                  #ifdef STORE
                  int (*volatile hook)(int) = stored;
                  #endif
                  int main(void) { srand(1); return called(0) + (getpid() < 0) + !!getenv(\"no name\") + (rand() < 0); }";
    let text_relocation = ".data; p: .long 0; .text
                           .globl get; func get; nop; movabs $p, %rax; mov (%rax), %eax; ret; endfunc get";
    let text_relocation = assembly(
        text_relocation,
        "int get(void); int main(void) { return get(); }",
        &[RELOCATIONS, "-pie", "-Wl,-z,notext"],
    );
    let ifunc_pointer =
        "__attribute__((target_clones(\"default\", \"sse4.2\"))) int f(int n) { return n; }
                         int main(void) { int (*volatile p)(int) = f; return p(0) != 0; }";
    let (unmapped, empty) = (&["unmapped-address"][..], "int main(void) {}");
    vec![
        ("packed-labels", c(&goto, &[RELR]), unmapped, &["run"]),
        ("explicit-labels", c(&goto, &[]), &[], &[]),
        (
            "pointer-before-a-function",
            c(
                "int f(void) { return 0; } int main(void) {}",
                &["-O0", "-fpatchable-function-entry=5,2"],
            ),
            unmapped,
            &["frame_dummy/1"],
        ),
        ("text-relocation", text_relocation, unmapped, &["get"]),
        ("packed-hooks", c(empty, &[RELR]), &[], &[]),
        (
            "packed-pointer-compared",
            c(compares, &[RELR]),
            &["two-addresses"],
            &["f"],
        ),
        (
            "large-model-pointer-compared",
            c(compares, &["-mcmodel=large"]),
            &["two-addresses"],
            &["f"],
        ),
        (
            "packed-before-large-data",
            c(large_data, &[RELR]),
            &["relr-overwrites-data"],
            &[],
        ),
        (
            "packed-beside-odd-slot",
            c(odd, &[RELR]),
            &["relr-overflow"],
            &[],
        ),
        (
            "ifunc-among-imports",
            c(ifuncs, &["-Wl,-z,lazy"]),
            &["reordered-plt-table"],
            &[],
        ),
        ("ifunc-bound-at-once", c(ifuncs, &["-Wl,-z,now"]), &[], &[]),
        (
            "ifunc-in-both-tables",
            c(ifuncs, &["-DSTORE"]),
            &["plt-table-overflow"],
            &[],
        ),
        (
            "ifunc-pointer",
            c(ifunc_pointer, &["-Wl,-z,now"]),
            &["ifunc-address"],
            &["f\\.resolver", "main"],
        ),
        (
            "relocations-in-pieces",
            c(empty, &["-Wl,-z,nocombreloc"]),
            &["split-relocation-table"],
            &[],
        ),
    ]
}

fn with_unwind_rule(directive: &str, flags: &[&str]) -> Compiled {
    let source = format!(".globl f; func f; clc; {directive}; ret; endfunc f");
    assembly(&source, "void f(void); int main(void) { f(); }", flags)
}

fn unwind_data() -> Vec<Expected> {
    let moved = |directive| with_unwind_rule(directive, &[RELOCATIONS]);
    vec![
        (
            "restore-alone",
            moved(".cfi_escape 0x0b"),
            &["unbalanced-restore-state"],
            &["f"],
        ),
        ("remember-alone", moved(".cfi_remember_state"), &[], &[]),
        (
            "val-offset",
            moved(".cfi_val_offset 3, -16"),
            &["unsupported-unwind-rule"],
            &["f"],
        ),
        (
            "val-offset-in-place",
            with_unwind_rule(".cfi_val_offset 3, -16", &[]),
            &[],
            &[],
        ),
        (
            "unknown-opcode",
            moved(".cfi_escape 0x2f, 3, 1"),
            &["unreadable-unwind-data"],
            &[],
        ),
    ]
}

#[test]
fn what_leaves_the_program_right_is_a_warning_or_a_note() {
    let signal = with_unwind_rule(".cfi_signal_frame", &[RELOCATIONS]);
    let counted = with_unwind_rule("1: xor %ecx, %ecx; jrcxz 2f; 2: clc", &[RELOCATIONS]);
    for (binary, warnings, notes) in [
        (signal, &["lost-augmentation"][..], &[][..]),
        (
            with_unwind_rule(".cfi_return_column 0", &[]),
            &["lost-augmentation"],
            &["no-relocations"],
        ),
        (counted, &[], &["unsupported-function"]),
        (wide_table(), &["perf2bolt-strict"], &["unfollowed-jump"]),
        (c("int main(void) {}", &[RELR]), &[], &["old-copy-runs"]),
    ] {
        let report = preflight(&binary.path());
        assert_eq!(report["outcome"], "works");
        assert_eq!(codes_of(&report["warnings"]), warnings);
        assert_eq!(codes_of(&report["unoptimised"]), notes);
    }
}

#[test]
fn a_thread_local_offset_that_looks_like_code_is_a_problem() {
    let library = |offset: u64| {
        let source = format!(
            "__thread char before[{offset}] = {{1}}; static __thread char own __attribute__((tls_model(\"initial-exec\")));
             int bump(void) {{ return ++own; }}"
        );
        compile(
            &[("main.c", &source)],
            &["-O1", "-shared", "-fPIC", RELOCATIONS],
        )
    };
    let start = crate::support::Symbols::of(&library(16).path()).start("bump");
    for (offset, expected) in [
        (16, &[][..]),
        (start, &["moved-tls-offset"]),
        (start + 1, &["unmapped-address"]),
    ] {
        assert_eq!(super::codes(&preflight(&library(offset).path())), expected);
    }
}

#[test]
fn a_go_program_is_known_by_its_sections() {
    let binary = assembly(
        ".section .gopclntab, \"a\"; .long 0xfffffff0",
        "int main(void) {}",
        &[],
    );
    let report = preflight(&binary.path());
    assert_eq!(
        (super::codes(&report), &report["outcome"]),
        (vec!["go-runtime"], &"breaks".into())
    );
}

#[test]
fn a_transaction_that_resumes_where_it_starts_is_a_problem() {
    for (branch, expected) in [
        ("xbegin 1f; 1: clc", &["transaction-start"][..]),
        ("jne 1f; 1: clc", &[]),
    ] {
        let binary = with_unwind_rule(branch, &[RELOCATIONS]);
        assert_eq!(super::codes(&preflight(&binary.path())), expected);
    }
}
