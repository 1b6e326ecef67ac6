//! Other compilers, languages and architectures.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{
    HOT_FIELDS, PARTICLES, assert_gathered, assert_left_alone, bin, find, hazards, layout, typed,
};
use crate::support::{Run, compile_with, items, repository};

const CLANG_AARCH64: [&str; 2] = ["--target=aarch64-linux-gnu", "-fuse-ld=lld"];

#[test]
#[ignore = "needs clang and the AArch64 toolchain"]
fn clang_and_aarch64_give_the_same_advice() {
    for (driver, target) in [
        ("clang-22", &[][..]),
        ("clang-22", &CLANG_AARCH64),
        ("aarch64-linux-gnu-gcc", &[]),
    ] {
        for (level, dwarf) in [("-O0", "-gdwarf-4"), ("-O2", "-gdwarf-5")] {
            println!("{driver} {target:?} {level}");
            let report = |source: &str, debug| {
                let flags = [target, &[level, debug, "-fno-unroll-loops"]].concat();
                layout(&compile_with(driver, &[("main.c", source)], &flags).path())
            };
            assert_gathered(find(&report(PARTICLES, dwarf), "particle"), &HOT_FIELDS);
            typed::check(&report(&typed::program(), dwarf));
        }
    }
}

#[test]
#[ignore = "needs clang and the AArch64 toolchain"]
fn clang_and_aarch64_hide_no_hazard() {
    for (driver, target, flags) in [
        ("clang-22", &[][..], &["-O0"][..]),
        ("clang-22", &[], &["-O2", "-fno-pie", "-no-pie"]),
        ("clang-22", &CLANG_AARCH64, &["-O2", "-march=armv8.1-a"]),
        ("aarch64-linux-gnu-gcc", &[], &["-O2"]),
    ] {
        println!("{driver} {target:?} {flags:?}");
        let flags = [target, flags, &["-g", "-w", "-Wl,--no-as-needed", "-lm"]].concat();
        hazards::check(&layout(
            &compile_with(driver, &[("main.c", hazards::PROGRAM)], &flags).path(),
        ));
    }
}

#[test]
#[ignore = "needs g++ and clang"]
fn no_command_edits_a_class_that_it_could_break() {
    let source = r#"
        #include <atomic>
        #include <ostream>
        #define MEMBERS long a; char text[120]; long b;
        struct Outer { enum Kind { ONE }; typedef int Count; };
        struct Plain { MEMBERS Outer::Kind kind; Outer::Count count; };
        struct Built { MEMBERS Built(long n) : a(n), b(a + 1) {} };
        struct Defaulted { long a = seed(); char text[120]; long b = a + 1; static long seed() { return *(volatile long *)8; } };
        class Mixed { long a; public: char text[120]; protected: long b; friend long sum(Mixed *); };
        struct Streamed { MEMBERS };
        struct Ring { std::atomic<long> head; MEMBERS std::atomic<long> tail; };
        #define SUM(type) long sum(type *p) { return p->a + p->b +  __COUNTER__; }
        SUM(Plain) SUM(Built) SUM(Defaulted) SUM(Mixed) SUM(Streamed) SUM(Ring)
        void *make(long n) { return n ? (void *)new Built(n) : new Defaulted; }
        void save(std::ostream &out, const Streamed &it) { out.write(reinterpret_cast<const char *>(&it), sizeof it); }
        int main() {}"#;
    for driver in ["g++", "clang++-22"] {
        let report = layout(&compile_with(driver, &[("main.cc", source)], &["-O2", "-g"]).path());
        let plain = find(&report, "Plain");
        assert!(plain["command"].is_string());
        let declaration = plain["declaration"].to_string();
        assert!(
            declaration.contains("Outer::Kind kind") && declaration.contains("Outer::Count count"),
            "{declaration}"
        );
        for (name, caution) in [
            ("Built", "constructed"),
            ("Defaulted", "constructed"),
            ("Mixed", "access"),
        ] {
            let class = find(&report, name);
            assert_gathered(class, &["a", "b"]);
            assert!(
                class["command"].is_null() && class["caution"].to_string().contains(caution),
                "{class:#}"
            );
        }
        let declaration = find(&report, "Mixed")["declaration"].as_str().unwrap();
        let words = declaration
            .split([' ', '\n', ';', '['])
            .filter(|word| word.ends_with(':') || ["a", "b", "text"].contains(word));
        assert_eq!(
            words.collect::<Vec<_>>(),
            ["a", "protected:", "b", "public:", "text"]
        );
        assert_left_alone(find(&report, "Streamed"), "refused", "I/O");
        assert_left_alone(find(&report, "Ring"), "refused", "atomics");
    }
}

#[test]
#[ignore = "needs g++ and clang"]
fn bases_and_the_vtable_pointer_stay_first() {
    let source = r#"
        namespace zoo {
        struct Empty {};
        struct Animal { virtual long sum(long n); long a; char pad[120]; long b; static int count; };
        struct Tagged { int tag; };
        class Cat : public Tagged, Empty { public: long a; char pad[120]; long b; long sum(long n) volatile; };
        struct Shared : virtual Tagged { long a; char pad[120]; long b; };
        #define SUM(p) long s = 0; while (n--) s += (p)->a + (p)->b; return s;
        long Animal::sum(long n) { SUM((volatile Animal *)this) }
        long Cat::sum(long n) volatile { SUM(this) }
        long shared(volatile Shared &it, long n) { SUM(&it) }
        Shared instance;
        }
        int main() {}"#;
    for driver in ["g++", "clang++-22"] {
        let report = layout(&compile_with(driver, &[("main.cc", source)], &["-O1", "-g"]).path());
        for name in ["zoo::Animal", "zoo::Cat"] {
            let class = find(&report, name);
            assert_gathered(class, &["a", "b"]);
            let pinned: Vec<_> = items(&class["bins"])
                .iter()
                .filter(|bin| !bin["pinned"].is_null())
                .collect();
            assert!(
                !pinned.is_empty() && pinned.iter().all(|bin| bin["new_offset"] == 0),
                "{class:#}"
            );
            assert!(
                class["command"]
                    .as_str()
                    .unwrap()
                    .contains(&format!("={name} -fields-order=a,b,pad "))
            );
        }
        assert_left_alone(find(&report, "zoo::Shared"), "refused", "virtual base");
    }
}

fn rust_layout(source: &str, option: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("demo.rs"), source).unwrap();
    Run::of(
        Command::new("rustc")
            .current_dir(&folder)
            .args(["-g", "-C", option, "demo.rs"]),
    )
    .success();
    layout(&folder.path().join("demo"))
}

#[test]
fn unoptimised_rust_is_followed_through_the_copies_of_its_variables() {
    let source = "#[repr(C)] struct Body { a: u64, pad: [u8; 120], b: u64 }
        fn mix(body: &mut Body) { while body.a < 99 { body.a += body.b; } }
        fn main() { mix(&mut Body { a: 1, pad: [0; 120], b: 2 }) }";
    assert_gathered(
        find(&rust_layout(source, "opt-level=0"), "demo::Body"),
        &["a", "b"],
    );
}

#[test]
fn rust_structs_are_followed_through_slices_and_boxes() {
    let source = r#"
        use std::hint::black_box;
        #[repr(C)]
        #[derive(Clone)]
        pub struct Body { a: u64, pad: [u8; 120], b: u64 }
        #[inline(never)]
        fn sum(all: &[Body]) -> u64 { all.iter().fold(0, |sum, body| sum * 3 + body.a + body.b) }
        #[inline(never)]
        #[no_mangle]
        fn boxed(n: u64) -> Box<[u64; 3]> { Box::new([n, 1, n * n]) }
        fn main() {
            black_box(sum(black_box(&vec![Body { a: 1, pad: [0; 120], b: 2 }; 9])));
            black_box(boxed(black_box(2)));
        }"#;
    let report = rust_layout(source, "opt-level=3");
    let body = find(&report, "demo::Body");
    assert_gathered(body, &["a", "b"]);
    assert_eq!(bin(body, "pad")["size"], 120);
    let declaration = body["declaration"].as_str().unwrap();
    assert!(
        declaration.starts_with("#[repr(C)]\nstruct Body {")
            && declaration.contains("pad: [u8; 120],"),
        "{declaration}"
    );
}

#[test]
#[ignore = "needs clang-reorder-fields"]
fn the_tool_declines_what_the_report_says_it_does() {
    let folder = tempfile::TempDir::new().unwrap();
    let file = folder.path().join("s.c");
    for (fields, is_declined) in [
        ("int a; int b;", false),
        ("int a, b;", true),
        ("BOTH", true),
        ("int a;\n#if 1\nint b;\n#endif\n", true),
    ] {
        let source = format!("#define BOTH int a; int b;\nstruct s {{ {fields} long c; }};\n");
        fs::write(&file, &source).unwrap();
        let mut tool = Command::new("clang-reorder-fields-22");
        tool.args(["-record-name=s", "-fields-order=c,a,b", "-i"]);
        Run::of(tool.arg(&file).arg("--")).success();
        assert_eq!(
            fs::read_to_string(&file).unwrap() == source,
            is_declined,
            "{fields}"
        );
    }
}

#[test]
#[ignore = "needs BOLT, clang-reorder-fields and valgrind"]
fn following_the_advice_cuts_the_misses() {
    let mut script = Command::new(repository("scripts/layout/measure.py"));
    script.arg(repository("scripts/layout/particles"));
    Run::of(script.args([
        "--min-saving=60",
        "--boltlite",
        env!("CARGO_BIN_EXE_boltlite"),
    ]))
    .success();
}
