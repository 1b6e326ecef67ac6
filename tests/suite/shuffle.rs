//! Programs still work after the example rewriter has moved their functions.

#[path = "../shuffle/rewriter.rs"]
mod rewriter;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use boltlite::{Architecture, Binary, BinaryContext};
use tempfile::TempDir;

use crate::support::{Run, compile, compile_with, inputs, repository};

/// What became of a file: the share of its code that moved, and why the rest stayed.
pub struct Outcome {
    pub moved_share: f64,
    pub stayed: Vec<String>,
}

pub fn shuffle(input: &Path, output: &Path, seed: u64) -> Outcome {
    let binary = Binary::open(input).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    let shuffled = rewriter::shuffle(&context, seed).unwrap();
    fs::write(output, shuffled.bytes).unwrap();
    fs::set_permissions(output, fs::Permissions::from_mode(0o755)).unwrap();
    let stayed = shuffled.stayed.iter();
    Outcome {
        moved_share: shuffled.moved_share,
        stayed: stayed
            .map(|(it, reason)| format!("{}: {reason}", it.display_name()))
            .collect(),
    }
}

/// The processor of a position-independent file.
fn architecture(path: &Path) -> Option<Architecture> {
    let binary = Binary::open(path).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    context
        .is_position_independent()
        .then(|| context.architecture())
}

/// Through a shell, which reports a signal as a status, and waits out a writer in another thread.
fn behaviour(path: &Path) -> (i32, String) {
    let runner = match architecture(path) {
        Some(Architecture::AArch64) => "qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu",
        _ => "",
    };
    let script =
        format!("cp \"$0\" \"$0.run\" && chmod +x \"$0.run\" && {runner} \"$0.run\"; exit $?");
    let run = Run::of(Command::new("sh").args(["-c", &script]).arg(path));
    (run.status, run.stdout)
}

/// Shuffles a program and its stripped copy, and checks that they behave as before.
#[track_caller]
fn check(program: &Path) -> Outcome {
    let folder = TempDir::new().unwrap();
    let [copy, stripped, out] = ["copy", "stripped", "out"].map(|name| folder.path().join(name));
    fs::copy(program, &copy).unwrap();
    let strip = match architecture(program) {
        Some(Architecture::AArch64) => "aarch64-linux-gnu-strip",
        _ => "strip",
    };
    Run::of(Command::new(strip).arg(program).arg("-o").arg(&stripped)).success();
    let before = behaviour(&copy);
    let [_, outcome] = [(&copy, 1), (&stripped, 2)].map(|(input, seed)| {
        let outcome = shuffle(input, &out, seed);
        assert_eq!(
            behaviour(&out),
            before,
            "{}, seed {seed}",
            program.display()
        );
        outcome
    });
    outcome
}

#[track_caller]
fn check_all_moves(program: &Path) {
    let outcome = check(program);
    assert!(outcome.moved_share >= 0.99, "{:#?}", outcome.stayed);
}

fn check_inputs(wanted: Architecture, least: usize) {
    let mut programs = inputs();
    // BOLT's output does not survive `strip`, and the others are wrong on purpose.
    programs.retain(|it| {
        architecture(it) == Some(wanted)
            && !["/bad-", "/bolt-"]
                .iter()
                .any(|part| it.to_string_lossy().contains(part))
    });
    let moved = programs.iter().filter(|it| check(it).moved_share >= 0.99);
    assert!(moved.count() >= least);
}

#[test]
fn x86_64_inputs_work_as_before() {
    check_inputs(Architecture::X86_64, 12);
}

#[test]
#[ignore = "needs qemu and the AArch64 tools"]
fn aarch64_inputs_work_as_before() {
    check_inputs(Architecture::AArch64, 1);
}

const CALLBACKS: &str = r#"
    #include <stdio.h>
    #include <stdlib.h>
    #include <setjmp.h>
    static jmp_buf back;
    static int compare(const void *a, const void *b) { return *(int *)b - *(int *)a; }
    static int twice(int x) { return 2 * x; }
    static int (*pick(void))(int) { return twice; }
    #ifdef __code_model_large__
    #define chosen pick()
    #else
    int chosen(int) __attribute__((ifunc("pick")));
    #endif
    __attribute__((constructor)) static void first(void) { puts("first"); }
    __attribute__((cold, noinline)) static void fail(int x) { longjmp(back, x); }
    static void last(void) { puts("last"); }
    __attribute__((noinline)) static int step(int kind, int x) {
        switch (kind) {
        case 0: return x + rand() % 1; case 1: return chosen(x); case 2: printf("%d\n", x); return x - 7;
        case 3: return x * x; case 4: puts("four"); return x; case 5: fail(x); default: return 0;
        }
    }
    int main(int argc, char **argv) {
        static void *labels[] = {&&sort, &&steps};
        int values[] = {3, argc, 9, 4}, x = setjmp(back);
        if (x) return atexit(last), printf("%d\n", x), 0;
        goto *labels[argc - 1];
    sort: qsort(values, 4, sizeof(int), compare), x = values[0];
    steps: for (int kind = 0;; kind++) x = step(kind * argc, x);
    }"#;

#[test]
fn every_way_to_name_a_function_is_mended() {
    for flags in [
        &["-O0"][..],
        &["-O2"],
        &["-Os", "-fno-plt"],
        &["-O2", "-Wl,-z,pack-relative-relocs"],
    ] {
        check_all_moves(
            &compile(
                &[("prog.c", CALLBACKS)],
                &[flags, &["-fPIE", "-pie"]].concat(),
            )
            .path(),
        );
    }
}

#[test]
fn a_rust_program_still_unwinds() {
    let source = r#"
        struct Guard(u32);
        impl Drop for Guard { fn drop(&mut self) { println!("drop {}", self.0) } }
        fn descend(depth: u32, last: &dyn Fn(u32) -> u32) -> u32 {
            let _guard = Guard(depth);
            if depth == 3 { last(depth) } else { descend(depth + 1, last) + 1 }
        }
        fn main() {
            let thread = std::thread::spawn(|| descend(0, &|depth| panic!("at {depth}")));
            println!("{:?} {:e}", thread.join().unwrap_err().downcast_ref::<String>(), 0.1f64.sqrt());
        }"#;
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("prog.rs"), source).unwrap();
    Run::of(
        Command::new("rustc")
            .args(["-O", "prog.rs"])
            .current_dir(&folder),
    )
    .success();
    check_all_moves(&folder.path().join("prog"));
}

#[test]
#[ignore = "needs g++, clang, lld, qemu and the AArch64 tools"]
fn other_toolchains_work_as_before() {
    let streams = fs::read_to_string(repository("tests/shuffle/streams.cc")).unwrap();
    for (driver, flags) in [
        ("g++", "-O2 -static-libstdc++"),
        (
            "aarch64-linux-gnu-g++",
            "-O2 -freorder-blocks-and-partition -static-libstdc++",
        ),
    ] {
        let flags: Vec<_> = flags.split(' ').collect();
        check_all_moves(&compile_with(driver, &[("prog.cc", &streams)], &flags).path());
    }
    for (driver, flags) in [
        ("clang-22", "-O2 -fuse-ld=lld -mretpoline"),
        ("gcc", "-O2 -mcmodel=large"),
        ("clang-22", "-O2 -fuse-ld=lld --target=aarch64-linux-gnu"),
        ("aarch64-linux-gnu-gcc", "-O2 -fpic"),
        ("aarch64-linux-gnu-gcc", "-O1 -mcmodel=tiny"),
    ] {
        let flags: Vec<_> = flags.split(' ').collect();
        check_all_moves(&compile_with(driver, &[("prog.c", CALLBACKS)], &flags).path());
    }
}

#[test]
fn what_cannot_move_stays_with_its_reason() {
    let code = r#"
        .include "macros.s"
        func asks_where
        call 1f
    1:  pop %rax
        mov value - 1b(%rax), %eax
        ret
        endfunc asks_where
        .p2align 4
    value: .long 5
        func after_value
        ret
        endfunc after_value
        func runs_on
        mov $2, %edi
        endfunc runs_on
        func next_door
        lea 1(%rdi), %eax
        ret
        endfunc next_door
        func named_by_distance
        mov $7, %eax
        ret
        endfunc named_by_distance
        .section .rodata
        .p2align 2
        .globl distance, asks_where, runs_on
    distance: .long named_by_distance - ."#;
    let main = r#"
        int printf(const char *, ...), asks_where(void), runs_on(void);
        extern const int distance;
        int main(void) { printf("%d %d %d", asks_where(), runs_on(), ((int (*)(void))((char *)&distance + distance))()); }"#;
    let program = compile(
        &[("prog.s", code), ("main.c", main)],
        &["-fPIE", "-pie", "-z", "noexecstack"],
    );
    check(&program.path());
    let stayed = shuffle(&program.path(), &program.path().with_extension("out"), 0).stayed;
    let reasons: Vec<_> = stayed
        .iter()
        .map(|it| it.split(" (at").next().unwrap())
        .collect();
    let expected = [
        "asks_where: it learns its own address by a call",
        "after_value: unexplained bytes lie right before it",
        "named_by_distance: a field that may be an address lies in it or names it",
    ];
    assert_eq!(reasons, expected);
}
