//! `boltlite icf`, mostly on the pairs of `inputs/twins`, whose names give the right answers.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use goblin::elf::Elf;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Compiled, Run, Symbols, address, boltlite, compile, input, items};

fn icf(binary: &Path) -> Value {
    let run = boltlite(&[&"icf", &binary, &"--format", &"json"]);
    run.success().json()
}

fn twins(file: &str) -> PathBuf {
    input("twins").with_file_name(file)
}

/// By address: the position of a member's group, and the member.
fn members(report: &Value) -> HashMap<u64, (usize, &Value)> {
    let mut found = HashMap::new();
    for (position, group) in items(&report["groups"]).iter().enumerate() {
        for member in items(&group["members"]) {
            let earlier = found.insert(address(&member["address"]), (position, member));
            assert!(earlier.is_none(), "{member} is in two groups");
        }
    }
    found
}

/// What the report says of two functions, in the words of `pairs.h`.
fn verdict(members: &HashMap<u64, (usize, &Value)>, pair: [u64; 2]) -> &'static str {
    let (a, b) = match pair.map(|address| members.get(&address)) {
        [Some(a), Some(b)] if a.0 == b.0 => (a.1, b.1),
        _ => return "near",
    };
    let survivor = |member: &Value| match &member["folds_safely_into"] {
        Value::Null => address(&member["address"]),
        other => address(other),
    };
    let taken = [a, b].map(|member| member["address_taken"] == true);
    match (taken, survivor(a) == survivor(b)) {
        ([false, false], true) => "same",
        ([false, false], false) => "merged",
        ([true, true], false) => "taken",
        _ => "lopsided",
    }
}

/// The pairs of `named` that are misjudged in `binary`, which may be its stripped copy.
fn misjudged(binary: &Path, named: &Path) -> Vec<String> {
    let bytes = fs::read(named).unwrap();
    let elf = Elf::parse(&bytes).unwrap();
    let names = elf.syms.iter().map(|symbol| &elf.strtab[symbol.st_name]);
    let pairs: Vec<(&str, &str)> = names
        .filter_map(|name| name.strip_suffix("_1")?.split_once('_'))
        .filter(|(kind, _)| ["same", "taken", "merged", "near"].contains(kind))
        .collect();
    assert!(pairs.len() > 30, "{}: {pairs:?}", named.display());
    let (report, symbols) = (icf(binary), Symbols::of(named));
    let members = members(&report);
    let judge = |(kind, topic)| {
        let pair = [1, 2].map(|side| symbols.start(&format!("{kind}_{topic}_{side}")));
        let found = verdict(&members, pair);
        (found != kind).then(|| format!("{kind}_{topic} is {found}"))
    };
    pairs.into_iter().filter_map(judge).collect()
}

/// The same for a binary and for the copy that `strip` makes of it.
fn misjudged_with_and_without_names(binary: &Path, strip: &str) -> Vec<String> {
    let folder = TempDir::new().unwrap();
    let stripped = folder.path().join("bin");
    Run::of(Command::new(strip).arg(binary).arg("-o").arg(&stripped)).success();
    let mut wrong = misjudged(binary, binary);
    let without_names = misjudged(&stripped, binary).into_iter();
    wrong.extend(without_names.map(|pair| format!("stripped, {pair}")));
    wrong
}

/// Builds `inputs/twins` with each set of flags, and checks every pair. `build` is a command line.
fn check_builds(build: &str, strip: &str, variants: &[&str]) {
    let mut wrong = Vec::new();
    for variant in variants {
        let folder = TempDir::new().unwrap();
        let binary = folder.path().join("bin");
        let words: Vec<&str> = build.split(' ').chain(variant.split(' ')).collect();
        let mut command = Command::new(words[0]);
        command.current_dir(twins("")).args(&words[1..]);
        Run::of(command.args(["-I..", "-w", "-o"]).arg(&binary)).success();
        let found = misjudged_with_and_without_names(&binary, strip);
        wrong.extend(found.iter().map(|pair| format!("{variant}: {pair}")));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn prebuilt_x86_64_pairs_are_told_apart() {
    let wrong = misjudged_with_and_without_names(&twins("bin"), "strip");
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn prebuilt_aarch64_pairs_are_told_apart() {
    assert_eq!(misjudged(&twins("bin.a64"), &twins("bin.a64")), [""; 0]);
}

#[test]
fn prebuilt_twins_have_fragments_tables_and_pads() {
    for binary in ["bin", "bin.a64"].map(twins) {
        let (report, symbols) = (crate::support::analyze(&binary), Symbols::of(&binary));
        let (hot, cold) = (
            symbols.span("same_split_1"),
            symbols.span("same_split_1.cold"),
        );
        let folding = icf(&binary);
        let group = &folding["groups"][members(&folding)[&hot.0].0];
        assert_eq!(group["size"], hot.1 - hot.0 + cold.1 - cold.0);
        let mut jumps = items(&report["jump_tables"]).iter();
        assert!(jumps.any(|it| symbols.holds("same_order_1", address(&it["jumps"][0]))));
        let mut pads = items(&report["landing_pads"]).iter();
        assert!(pads.any(|it| address(&it["function"]) == symbols.start("same_catch_1")));
    }
}

#[test]
fn pairs_are_told_apart_however_they_are_linked() {
    let variants = [
        "-O2 -fno-pie -no-pie",
        "-O2 -fPIC -pie -fno-plt -Wl,--no-relax",
    ];
    check_builds("cc compiled.c x86_64.S", "strip", &variants);
}

#[test]
#[ignore = "needs g++"]
fn pairs_from_gcc_are_told_apart() {
    let build = "gcc -std=c++14 compiled.c exceptions.cc x86_64.S -lstdc++";
    let variants = [
        "-O2 -fno-pie -no-pie",
        "-O1 -fcf-protection -Wl,-z,pack-relative-relocs",
        "-O2 -fno-pie -static",
    ];
    check_builds(build, "strip", &variants);
}

#[test]
#[ignore = "needs clang and lld"]
fn pairs_from_clang_are_told_apart() {
    let build = "clang-22 -fuse-ld=lld-22 compiled.c exceptions.cc x86_64.S -lstdc++";
    let variants = ["-O2", "-O2 -fno-pie -no-pie"];
    check_builds(build, "strip", &variants);
}

#[test]
#[ignore = "needs the AArch64 cross compiler, clang and lld"]
fn aarch64_pairs_are_told_apart_however_they_are_built() {
    let sources = "compiled.c exceptions.cc aarch64.S -lstdc++ -O2";
    let variants = ["-fpie -pie", "-fno-pie -no-pie"];
    for driver in [
        "aarch64-linux-gnu-gcc -std=c++14 -freorder-blocks-and-partition",
        "clang-22 --target=aarch64-linux-gnu -fuse-ld=lld-22",
    ] {
        let build = format!("{driver} {sources}");
        check_builds(&build, "aarch64-linux-gnu-strip", &variants);
    }
}

#[test]
fn the_large_code_model_takes_addresses_too() {
    let source = "
        #define TWIN(name) __attribute__((noipa)) static int name(int x) { return x * 77; }
        TWIN(a) TWIN(b)
        void *pick(int x) { return x ? a : b; }
        int main() {}";
    for flags in [["-fpie", "-pie"], ["-fno-pie", "-no-pie"]] {
        let flags = [&flags[..], &["-O2", "-mcmodel=large"]].concat();
        let built = compile(&[("main.c", source)], &flags);
        let (report, symbols) = (icf(&built.path()), Symbols::of(&built.path()));
        let pair = ["a", "b"].map(|name| symbols.start(name));
        assert_eq!(verdict(&members(&report), pair), "taken", "{flags:?}");
    }
}

fn twin_leaves(flags: &[&str]) -> Compiled {
    let source = "
        volatile int sink;
        #define TWIN(name, k) __attribute__((noipa)) int name(int x) { return x * k + sink; }
        TWIN(a, 77) TWIN(b, 77) TWIN(c, 77) TWIN(d, 77)
        int (*hooks[])(int) = {b, d};
        int main(int x, char **v) { return a(x) + c(x); }";
    compile(&[("main.c", source)], &[&["-O2"], flags].concat())
}

#[test]
fn members_whose_addresses_are_taken_stay() {
    let built = twin_leaves(&[]);
    let (report, symbols) = (icf(&built.path()), Symbols::of(&built.path()));
    let members = members(&report);
    let (position, first) = members[&symbols.start("a")];
    assert_eq!(address(&first["folds_safely_into"]), symbols.start("b"));
    let (group, size) = (
        &report["groups"][position],
        symbols.span("a").1 - symbols.start("a"),
    );
    assert_eq!(group["saved_bytes"], 3 * size);
    assert_eq!(group["safe_saved_bytes"], 2 * size);
    for key in ["saved_bytes", "safe_saved_bytes"] {
        let each = items(&report["groups"])
            .iter()
            .map(|it| it[key].as_u64().unwrap());
        assert_eq!(report[key], each.sum::<u64>());
    }
}

#[test]
fn exported_twins_are_not_safe() {
    for flags in [&["-rdynamic"][..], &["-shared", "-fPIC"]] {
        let built = twin_leaves(flags);
        let report = icf(&built.path());
        let (position, first) = members(&report)[&Symbols::of(&built.path()).start("a")];
        assert_eq!(first["exported"], true);
        assert_eq!(first["address_taken"], true);
        assert_eq!(report["groups"][position]["safe_saved_bytes"], 0);
    }
}

#[test]
fn statics_of_one_name_are_two_objects() {
    let file = |name| format!("static int count; int {name}(int x) {{ return count += x; }}");
    let (a, b) = (file("a"), file("b"));
    let sources = [("a.c", &*a), ("b.c", &*b), ("main.c", "int main() {}")];
    let built = compile(&sources, &["-O2"]);
    let (report, symbols) = (icf(&built.path()), Symbols::of(&built.path()));
    let pair = ["a", "b"].map(|name| symbols.start(name));
    assert_eq!(verdict(&members(&report), pair), "near");
}

#[test]
fn output_is_the_same_for_any_thread_count() {
    // The program itself is large enough for the work to be divided.
    let binary = env!("CARGO_BIN_EXE_boltlite");
    let [one, many] = ["1", "5"].map(|threads| {
        boltlite(&[&"icf", &binary, &"--format", &"json", &"-j", &threads]).success()
    });
    assert!(items(&one.json()["groups"]).len() > 10);
    assert!(one.stdout == many.stdout);
}

#[test]
fn top_keeps_the_largest_groups_and_the_totals() {
    let binary = twins("bin");
    let all = icf(&binary);
    let top = boltlite(&[&"icf", &binary, &"--format", &"json", &"--top", &"1"]).json();
    let savings = items(&all["groups"])
        .iter()
        .map(|it| it["saved_bytes"].as_u64());
    assert_eq!(items(&top["groups"]).len(), 1);
    assert_eq!(
        top["groups"][0]["saved_bytes"].as_u64(),
        savings.max().unwrap()
    );
    assert_eq!(top["saved_bytes"], all["saved_bytes"]);

    let text = boltlite(&[&"icf", &binary, &"--top", &"1"])
        .success()
        .stdout;
    assert_eq!(text.matches(" copies of ").count(), 1, "{text}");
    assert!(text.contains(top["groups"][0]["members"][0]["name"].as_str().unwrap()));
    let rest = items(&all["groups"]).len() - 1;
    assert!(text.contains(&format!("{rest} more groups")), "{text}");
}

#[test]
fn text_demangles_names() {
    let twin = |name| format!("func {name}; mov $12345, %eax; ret; endfunc {name}\n");
    let source = [
        ".include \"macros.s\"\n.globl main\n".into(),
        twin("main"),
        twin("_ZN4Tree4sizeEv"),
    ];
    let built = compile(&[("main.s", &source.concat())], &[]);
    let text = boltlite(&[&"icf", &built.path()]).success().stdout;
    assert!(text.contains("Tree::size()"), "{text}");
}

#[test]
fn folds_of_the_linker_are_counted() {
    let binary = input("icf-shared-cold");
    let (report, symbols) = (icf(&binary), Symbols::of(&binary));
    let folded = ["grow.cold", "twin_a", "twin_a.cold"].map(|name| symbols.span(name));
    let bytes: u64 = folded.iter().map(|(start, end)| end - start).sum();
    assert_eq!(report["already_folded"]["bytes"], bytes);
    assert_eq!(report["already_folded"]["functions"], 1);
    assert_eq!(icf(&twins("bin"))["already_folded"]["bytes"], 0);
}

#[test]
fn a_file_that_is_no_binary_is_refused_by_name() {
    let run = boltlite(&[&"icf", &twins("recipe")]);
    assert_eq!((run.status, &*run.stdout), (2, ""));
    assert!(run.stderr.contains("recipe"), "{}", run.stderr);
}

/// The verdict on `left` and `right`, and on the same pair in the stripped file.
fn verdicts(sources: &[(&str, &str)], flags: &[&str]) -> [&'static str; 2] {
    let program = compile(sources, flags);
    let (binary, stripped) = (program.path(), program.path().with_extension("stripped"));
    Run::of(Command::new("strip").arg(&binary).arg("-o").arg(&stripped)).success();
    let pair = ["left", "right"].map(|name| Symbols::of(&binary).start(name));
    [binary, stripped].map(|file| verdict(&members(&icf(&file)), pair))
}

/// Two twins that `main` calls, each with a label in its middle; then `rest`.
fn twins_with(rest: &str, flags: &[&str]) -> [&'static str; 2] {
    let code = format!(
        r#"
        .include "macros.s"
        .irp name, left, right
        func \name
        lea 17(,%rdi,4), %eax
    .Lin_\name: ret
        endfunc \name
        .endr
        .globl main
        func main
        lea table(%rip), %rdi
        call left
        jmp right
        endfunc main
        {rest}"#
    );
    verdicts(
        &[("prog.s", &code)],
        &[flags, &["-z", "noexecstack"]].concat(),
    )
}

#[test]
fn a_distance_in_any_data_takes_an_address() {
    for section in [".rodata", ".data"] {
        let with = |entries: &str| {
            twins_with(
                &format!(".section {section}\n.p2align 3\ntable: {entries}"),
                &["-pie"],
            )
        };
        assert_eq!(with(".long 1, 2"), ["same"; 2]);
        assert_eq!(with(".long left - ., right - ."), ["taken"; 2], "{section}");
        assert_eq!(
            with(".long left - table, right - table"),
            ["taken"; 2],
            "{section}"
        );
        assert_eq!(
            with(".long 1, left - table, 2, right - table"),
            ["taken"; 2],
            "{section}"
        );
        assert_eq!(
            with(".quad left - table, right - table"),
            ["taken"; 2],
            "{section}"
        );
    }
}

#[test]
fn twins_stay_apart_if_a_side_table_or_a_probe_names_a_place_inside() {
    let probe = ".section .note.stapsdt, \"\", @note\n.long 8, 24, 3\n.asciz \"stapsdt\"\n.quad .Lin_left, 0, 0";
    for (table, flag) in [
        (
            ".section fixups, \"a\"\n.p2align 2\n.long .Lin_right - ., 5",
            "-pie",
        ),
        (
            ".section .rodata\n.p2align 2\n.long .Lin_left - ., 5, .Lin_right - ., 6",
            "-pie",
        ),
        (
            ".section fixups, \"aw\"\n.p2align 3\n.quad .Lin_left",
            "-pie",
        ),
        (
            ".section fixups, \"a\"\n.p2align 3\n.quad .Lin_left",
            "-no-pie",
        ),
        (
            ".section fixups, \"a\"\n.p2align 2\n.long 5, .Lin_left, 6",
            "-no-pie",
        ),
        (probe, "-pie"),
    ] {
        assert_eq!(
            twins_with(&format!("{table}\n.data\ntable: .long 0"), &[flag]),
            ["near"; 2],
            "{table}"
        );
    }
}

#[test]
fn scattered_numbers_that_happen_to_reach_instructions_are_no_side_table() {
    let numbers = ".section .rodata\n.p2align 2\ntable: .long .Lin_left - .\n.fill 40, 4, 7\n.long .Lin_right - .";
    assert_eq!(twins_with(numbers, &["-pie"]), ["same"; 2]);
}

#[test]
fn twins_in_different_sections_stay_apart() {
    let source = r#"
        __attribute__((noinline, section("early"))) int left(int x) { return x * 111; }
        __attribute__((noinline)) int right(int x) { return x * 111; }
        int main(int argc, char **argv) { return left(argc) + right(argc); }"#;
    assert_eq!(verdicts(&[("prog.c", source)], &[]), ["near"; 2]);
}

#[test]
fn a_virtual_table_alone_takes_no_address() {
    let table = |name: &str| {
        format!(
            ".section .data.rel.ro, \"aw\"\n.p2align 3\n.type {name}, @object\n{name}: table: .quad 0, 0, left, right\n.size {name}, 32"
        )
    };
    for flag in ["-pie", "-no-pie"] {
        // Without its symbol, nothing says what the table is.
        assert_eq!(twins_with(&table("_ZTV5Shape"), &[flag]), ["same", "taken"]);
        assert_eq!(twins_with(&table("handlers"), &[flag]), ["taken"; 2]);
    }
}

#[test]
fn each_fold_is_credited_to_the_tools_that_would_make_it() {
    let source = r#"
        #define KEEP __attribute__((noipa)) static int
        #define TWINS(n) \
            KEEP plain##n(int x) { return x * 3; } \
            KEEP odd##n(int); \
            KEEP even##n(int x) { return x ? 2 + odd##n(x - 1) : 1; } \
            KEEP odd##n(int x) { return x ? 3 * even##n(x - 1) : 0; } \
            KEEP pick##n(int x) { switch (x) { case 0: v++; case 1: v *= 3; case 2: v--; case 3: v ^= 9; case 4: v = 2; } return x; } \
            KEEP again##n(int); \
            KEEP both##n(int x) { switch (x) { case 0: v++; case 1: v *= 5; case 2: v--; case 3: v ^= 7; case 4: again##n(v); } return x; } \
            KEEP again##n(int x) { return 9 + both##n(x); }
        volatile int v;
        TWINS(1) TWINS(2)
        #define USE(n) plain##n(c) + even##n(c) + pick##n(c) + both##n(c)
        int main(int c, char **argv) { return USE(1) + USE(2); }"#;
    let report = icf(&compile(&[("prog.c", source)], &["-O1"]).path());
    let folds = ["lld", "bolt", "neither"].map(|tool| &report["collected_by"][tool]["safe_folds"]);
    assert_eq!(
        (&report["folds"], folds),
        (&6.into(), [&3.into(), &2.into(), &2.into()])
    );
}
