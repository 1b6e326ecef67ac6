//! Small programs that a C compiler can build, each with what preflight must say of it.

use std::fs;

use crate::support::{Compiled, compile, repository};

pub struct Program {
    pub name: &'static str,
    pub binary: Compiled,
    pub codes: &'static [&'static str],
    pub skipped: &'static [&'static str],
}

pub const RELOCATIONS: &str = "-Wl,--emit-relocs";

pub fn all() -> Vec<Program> {
    let program = |name, binary, codes, skipped| Program {
        name,
        binary,
        codes,
        skipped,
    };
    let table = |entries, flags| switch("pick", entries, flags);
    let truncated = &["truncated-jump-table"][..];
    let family = &["pick", "pick\\.cold/1"][..];
    let mut all = vec![
        program(
            "escaping-entry",
            from_input("bad-table-entry", &[RELOCATIONS]),
            truncated,
            &["dispatch"],
        ),
        program(
            "idioms",
            from_input("hand-written-idioms", &[RELOCATIONS]),
            &["fall-through", "jump-over-prefix"],
            &["add_any", "add_one", "bump"],
        ),
        program(
            "cold-end-in-the-middle",
            table(".La, .Lb, .Lcold_end, .Lc", &[RELOCATIONS]),
            truncated,
            family,
        ),
        program(
            "cold-end-without-relocations",
            table(".La, .Lb, .Lcold_end, .Lc", &[]),
            &[],
            &[],
        ),
        // Nothing is lost after it.
        program(
            "cold-end-last",
            table(".La, .Lb, .Lc, .Lcold_end", &[RELOCATIONS]),
            &[],
            &[],
        ),
        // One entry makes no table, so llvm-bolt leaves it alone.
        program(
            "cold-end-second",
            table(".La, .Lcold_end, .Lb, .Lc", &[RELOCATIONS]),
            &[],
            &[],
        ),
        program(
            "own-end",
            table(".La, .Lb, .Lhot_end, .Lc", &[RELOCATIONS]),
            &[],
            &[],
        ),
        program(
            "switch-with-clean-up",
            switch_with_clean_up(&[RELOCATIONS]),
            &["dropped-exception-table"],
            family,
        ),
        program(
            "switch-with-clean-up-in-place",
            switch_with_clean_up(&[]),
            &[],
            &[],
        ),
        program(
            "orphan-with-fragment",
            orphan_with_fragment(),
            &["missing-parent"],
            &[],
        ),
        program(
            "fragment-after-unsized-function",
            fragment_after_unsized_function(),
            &[],
            &[],
        ),
        program(
            "block-sections",
            block_sections(),
            truncated,
            &["pick", r"pick\.__part\.(1|3)/1"],
        ),
        program(
            "sanitizer",
            c("void __asan_init(void) {} int main(void) {}"),
            &["sanitizer"],
            &[],
        ),
        program(
            "data-named-cold",
            c("int table __asm__(\"table.cold\") = 1; int main(void) {}"),
            &[],
            &[],
        ),
        program(
            "warmup-with-namesake",
            c(
                "void f(void) {} void g(void) __asm__(\"f.warmup\"); void g(void) {} int main(void) {}",
            ),
            &[],
            &[],
        ),
    ];
    all.extend(super::references::programs());
    all
}

fn c(source: &str) -> Compiled {
    compile(&[("main.c", source)], &[])
}

pub fn assembly(source: &str, main: &str, flags: &[&str]) -> Compiled {
    let source = format!(".file \"prog.s\"\n.include \"macros.s\"\n.text\n{source}");
    compile(&[("prog.s", &source), ("main.c", main)], flags)
}

/// An input that consists of `prog.s` and `main.c`, linked anew.
pub fn from_input(name: &str, flags: &[&str]) -> Compiled {
    let read = |file| fs::read_to_string(repository("inputs").join(name).join(file)).unwrap();
    compile(
        &[("prog.s", &read("prog.s")), ("main.c", &read("main.c"))],
        flags,
    )
}

/// A split function with a table of four `entries`. The program takes each that is a real case.
pub fn switch(name: &str, entries: &str, flags: &[&str]) -> Compiled {
    let entries = Vec::from_iter(entries.split(", "));
    let offsets =
        Vec::from_iter(entries.iter().map(|entry| format!("{entry} - .Ltable"))).join(", ");
    let real = (0..entries.len()).filter(|&at| !entries[at].ends_with("_end"));
    let sum = Vec::from_iter(real.map(|at| format!("{name}({at})"))).join(" + ");
    let source = format!(
        ".globl {name}; func {name}
         cmp $3, %edi; ja .La; mov %edi, %edi
         lea .Ltable(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
         .La: mov $1, %eax; ret
         .Lc: mov $100, %eax; ret
         .Lhot_end: endfunc {name}
         func other; ret; endfunc other
         func {name}.cold
         .Lb: mov $10, %eax; ret
         .Lcold_end: endfunc {name}.cold
         func last; ret; endfunc last
         .section .rodata; .p2align 2
         .Ltable: .long {offsets}"
    );
    let main = format!("int {name}(int); int main(void) {{ return {sum} != 111; }}");
    assembly(&source, &main, flags)
}

/// What GCC makes of a `switch` with a cold case, when a clean-up must run as a thread exits.
fn switch_with_clean_up(flags: &[&str]) -> Compiled {
    let source = "
        #include <pthread.h>
        #include <unistd.h>
        static volatile int seen;
        static void clean_up(int *value) { if (*value == 13) _exit(0); }
        __attribute__((cold, noipa)) int rare(int x) { return x + seen; }
        __attribute__((noipa)) int work(int x) { if (x == 13) pthread_exit(0); return x; }
        __attribute__((noipa)) int pick(int kind, int x) {
          __attribute__((cleanup(clean_up))) int scope = x;
          switch (kind) {
            case 0: return work(x) + 1;
            case 1: return work(x + 1) * 7;
            case 2: return rare(x) + 5;
            case 3: return work(x + 3) ^ 9;
            case 4: return work(x - 4) - 11;
            case 5: return work(x * 2) << 2;
          }
          return 0;
        }
        static void *run(void *unused) { pick(0, 13); return unused; }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, run, 0); pthread_join(thread, 0); return 1; }";
    compile(
        &[("main.c", source)],
        &[&["-O2", "-fexceptions", "-pthread"], flags].concat(),
    )
}

pub fn orphan_with_fragment() -> Compiled {
    let source = "func lost.cold; ret; endfunc lost.cold
                  func lost.cold.cold; ret; endfunc lost.cold.cold
                  func lost_cold; ret; endfunc lost_cold";
    assembly(source, "int main(void) {}", &[])
}

/// The untyped orphan passes for a label of `unsized`, so llvm-bolt seeks no parent.
fn fragment_after_unsized_function() -> Compiled {
    let source = ".type unsized, %function; unsized: ret
                  lost.cold: .cfi_startproc; ret; endfunc lost.cold";
    assembly(source, "int main(void) {}", &[])
}

/// Untyped fragments that llvm-bolt does not relate. It names the last after an empty one.
fn block_sections() -> Compiled {
    let source = ".globl pick; func pick
                  cmp $3, %edi; ja pick.__part.1; mov %edi, %edi
                  lea .Ltable(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
                  .La: mov $1, %eax; ret
                  .Lb: mov $2, %eax; ret
                  endfunc pick
                  pick.__part.1: .cfi_startproc; mov $3, %eax; ret; endfunc pick.__part.1
                  pick.__part.3:
                  pick.__part.2: .cfi_startproc; mov $4, %eax; ret; endfunc pick.__part.2
                  .section .rodata; .p2align 2
                  .Ltable: .long .La - .Ltable, .Lb - .Ltable, pick.__part.2 - .Ltable, .La - .Ltable";
    let main = "int pick(int); int main(void) { return pick(2) + pick(3) != 5; }";
    assembly(source, main, &[RELOCATIONS])
}

/// Markup, quotes, shell and regex syntax, a terminal escape, a line break and bytes that are not UTF-8.
pub const ODD_NAME: &[u8] = b"a'\"\\ $(touch x)`|*[{\x1b[31m\n\xff\xc2\x9b</script>";

/// A function named `ODD_NAME` that must be skipped. Its fragment must be renamed if `is_orphan`.
pub fn oddly_named(is_orphan: bool) -> Compiled {
    let stand_in = "x".repeat(ODD_NAME.len());
    let binary = switch(&stand_in, ".La, .Lc, .Lcold_end, .Lb", &[RELOCATIONS]);
    let mut bytes = fs::read(binary.path()).unwrap();
    for at in Vec::from_iter(memchr::memmem::find_iter(&bytes, &stand_in)) {
        let name = &mut bytes[at..=at + ODD_NAME.len()];
        name[..ODD_NAME.len()].copy_from_slice(ODD_NAME);
        if is_orphan && name.ends_with(b".") {
            // llvm-bolt looks for `.cold` only before a slash.
            name[..ODD_NAME.len()]
                .iter_mut()
                .filter(|byte| **byte == b'/')
                .for_each(|byte| *byte = b'-');
        }
    }
    fs::write(binary.path(), bytes).unwrap();
    binary
}
