//! Switches as compilers emit them, at every optimisation level, with symbols and stripped.

use std::path::Path;

use boltlite::{Binary, BinaryContext, Severity};

use crate::support::{Symbols, compile_with};

/// Each function, with the size of its table and the code around its `CASES`.
const SWITCHES: [(&str, usize, &str); 6] = [
    ("guarded", 21, "switch (x) { CASES }"),
    ("offset", 22, "switch (x - 1000) { CASES }"),
    ("hoisted", 23, "while (--x) switch (*p++) { CASES }"),
    ("in_memory", 24, "switch (((unsigned *)p)[3]) { CASES }"),
    (
        "unguarded",
        25,
        "switch (x) { CASES default: __builtin_unreachable(); }",
    ),
    ("masked", 32, "switch (x & 31) { CASES }"),
];
const LABELS: usize = 5;

fn source() -> String {
    let mut text = String::from(
        "volatile int sink[64];
        __attribute__((noinline)) int work(int x) { return sink[x & 63]; }
        int (*const callbacks[])(int) = { work, 0, work, 0 };
        int tail_call(int x) { return callbacks[x](x); }
        int threaded(const unsigned char *p) {
            static void *const labels[] = { &&a, &&b, &&c, &&d, &&end };
            goto *labels[*p++];
            a: sink[1] = 1; goto *labels[*p++];
            b: sink[2] = work(2); goto *labels[*p++];
            c: sink[3] += 3; goto *labels[*p++];
            d: sink[4] ^= 4; goto *labels[*p++];
            end: return sink[5];
        }
        int main(void) { return 0; }\n",
    );
    for (name, count, body) in SWITCHES {
        let case = |n| {
            format!(
                "case {n}: sink[{n}] = work(x + {}); __asm__ volatile(\"/* {n} */\"); break;\n",
                n * n
            )
        };
        let cases: String = (0..count).map(case).collect();
        let body = body.replace("CASES", &cases);
        text +=
            &format!("int {name}(int x, const unsigned char *p) {{ {body} return sink[0]; }}\n");
    }
    text
}

/// The first jump and the targets of each table, in a file that must analyse cleanly.
fn tables(path: &Path) -> Vec<(u64, Vec<u64>)> {
    let binary = Binary::open(path).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    assert!(
        context
            .findings()
            .iter()
            .all(|it| it.code.severity() == Severity::Note)
    );
    assert_eq!(context.summary().unresolved_jumps, 0);
    let tables = context.jump_tables().into_iter();
    tables
        .map(|table| (table.jumps[0], table.targets))
        .collect()
}

fn check(driver: &str, builds: &[&str]) {
    let source = source();
    for build in builds {
        let link = |extra: &[&str]| {
            let flags: Vec<&str> = build.split(' ').chain(extra.iter().copied()).collect();
            compile_with(driver, &[("switches.c", &source)], &flags)
        };
        let program = link(&[]);
        let (found, symbols) = (tables(&program.path()), Symbols::of(&program.path()));
        let expected = SWITCHES.map(|(name, count, _)| (name, count));
        for (name, count) in expected.into_iter().chain([("threaded", LABELS)]) {
            let own = found.iter().filter(|(jump, _)| symbols.holds(name, *jump));
            let sizes: Vec<usize> = own.map(|(_, targets)| targets.len()).collect();
            // Where the cases cover every value, GCC may make one of them the default.
            let is_right = sizes == [count] || name == "masked" && sizes == [count - 1];
            assert!(is_right, "`{name}` by {driver} {build}: {sizes:?}");
        }
        assert_eq!(found.len(), SWITCHES.len() + 1, "{driver} {build}");
        assert_eq!(
            tables(&link(&["-s"]).path()),
            found,
            "stripped {driver} {build}"
        );
    }
}

const LEVELS: [&str; 5] = [
    "-O0",
    "-O1 -fno-pie -no-pie",
    "-O2",
    "-O3 -fPIC -shared",
    "-Os",
];

#[test]
fn tables_of_the_system_compiler() {
    check("cc", &LEVELS);
}

#[test]
#[ignore = "needs clang and lld"]
fn tables_of_clang() {
    check("clang-22", &LEVELS);
    check(
        "clang-22",
        &["-O2 -fcf-protection -fuse-ld=lld -Wl,-z,pack-relative-relocs"],
    );
}

#[test]
#[ignore = "needs clang, lld and the AArch64 toolchain"]
fn tables_on_aarch64() {
    check("aarch64-linux-gnu-gcc", &LEVELS);
    check(
        "aarch64-linux-gnu-gcc",
        &["-O2 -mbranch-protection=standard"],
    );
    let clang = LEVELS.map(|level| format!("--target=aarch64-linux-gnu -fuse-ld=lld {level}"));
    check("clang-22", &clang.each_ref().map(String::as_str));
}

#[test]
fn a_zero_entry_and_a_pointer_at_a_variable_offset_are_no_faults() {
    let source = r#".include "macros.s"
        .text; .globl main
        func main
        cmp $3, %edi; jge .Lmethod
        lea .Ltable(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
        .Lone: mov $1, %eax
        .Ltwo: ret
        .Lmethod: mov (%rsi,%rcx), %rax; jmp *%rax
        endfunc main
        .section .rodata; .Ltable: .long 0, .Lone - .Ltable, .Ltwo - .Ltable"#;
    let found = tables(&compile_with("cc", &[("prog.s", source)], &[]).path());
    assert_eq!(
        found.iter().map(|table| table.1.len()).collect::<Vec<_>>(),
        [3]
    );
}
