//! `boltlite refs`, and the references and mobility that the library gives.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use boltlite::code::{Encoding, ObstacleKind, ReferenceKind, Via};
use boltlite::{Binary, BinaryContext};
use serde_json::Value;

use crate::support::{
    Compiled, Run, Symbols, address, assert_has, boltlite, compile, compile_with, input, inputs,
    items, repository,
};

const PROGRAM: &str = r#"
    int puts(const char *), counter;
    __attribute__((noinline)) int bump(void) { return ++counter; }
    int (*hooks[])(void) = {0, bump};
    __attribute__((noinline)) void *hand_out(void) { return bump; }
    int main(int argc, char **argv) {
        switch (argc) {
        case 1: puts("one"); case 2: bump(); case 3: counter *= 3; case 4: puts(argv[1]); case 5: hooks[argc & 1]();
        }
        return hand_out() == 0;
    }"#;

fn program(flags: &[&str]) -> Compiled {
    compile(&[("prog.c", PROGRAM)], &[&["-O1"], flags].concat())
}

fn listed(binary: &Path, name: &str) -> Vec<Value> {
    let report = boltlite(&[&"refs", &binary, &name, &"--format", &"json"])
        .success()
        .json();
    assert_eq!(report["schema"], 1);
    items(&report["references"]).to_vec()
}

#[test]
fn callers_takers_and_pointers_are_listed_however_they_reach_a_function() {
    for flags in [
        &["-fPIE", "-pie"][..],
        &["-fno-PIE", "-no-pie"],
        &["-fPIC", "-shared"],
        &["-fPIC", "-shared", "-fno-plt"],
    ] {
        let binary = program(flags);
        let symbols = Symbols::of(&binary.path());
        let holder = |it: &Value| {
            let is_in = |name: &&str| {
                (symbols.start(name)..symbols.span(name).1).contains(&address(&it["from"]))
            };
            ["main", "hand_out", "hooks", "bump"]
                .into_iter()
                .find(is_in)
        };
        let references = listed(&binary.path(), "bump");
        let found: BTreeSet<_> = references
            .iter()
            .filter_map(|it| Some((holder(it)?, it["kind"].as_str()?)))
            .collect();
        let taking = if flags.contains(&"-shared") {
            "access"
        } else {
            "address"
        };
        let expected = [
            ("bump", "access"),
            ("hand_out", taking),
            ("hooks", "pointer"),
            ("main", "call"),
        ];
        assert_eq!(found, expected.into(), "{flags:?}");
    }
}

#[test]
fn text_names_both_ends() {
    let binary = program(&["-fPIE", "-pie"]);
    let run = |name: &str| boltlite(&[&"refs", &binary.path(), &name]);
    assert_has(
        &run("bump").success().stdout,
        &[
            "bump at 0x",
            "4 references to it",
            "hooks+0x8 -> bump",
            "2 references from it",
            "-> counter",
        ],
    );
    assert_has(
        &run("main").success().stdout,
        &["-> \"one\"", "-> puts@plt"],
    );
    let inside = format!("{:#x}", Symbols::of(&binary.path()).start("counter") + 2);
    assert_eq!(
        run(&inside).success().stdout,
        run("counter").success().stdout
    );
    let missing = run("bumps");
    assert_eq!(missing.status, 2);
    assert_has(
        &missing.stderr,
        &["no function or object is named `bumps`", "bump"],
    );
}

#[test]
fn every_field_holds_its_target_and_a_narrow_search_misses_none() {
    let mut encodings = BTreeSet::new();
    for path in inputs()
        .into_iter()
        .chain([input("twins").with_extension("a64")])
    {
        let binary = Binary::open(&path).unwrap();
        let context = BinaryContext::analyze(&binary).unwrap();
        let references = context.references();
        for it in references
            .all()
            .iter()
            .filter(|it| it.is_certain && it.encoding != Encoding::Relocated)
        {
            let stored = context.bytes(it.from, it.field.size() as u64);
            let mut bytes = stored.to_vec();
            it.patch(&mut bytes, |address| address).unwrap();
            // Only a pair that the linker shortened is written otherwise.
            let is_paged = matches!(it.encoding, Encoding::Page | Encoding::PageOffset { .. });
            let was_shortened =
                is_paged && matches!(stored, [_, _, _, top] if top & 0x9f == 0x10 || *top == 0xd5);
            assert!(
                bytes == stored || was_shortened,
                "{}: {it:x?}",
                path.display()
            );
            encodings.insert(it.encoding.as_str());
        }
        for function in context
            .functions()
            .step_by(1 + context.functions().len() / 8)
        {
            let span = function.address()..function.address() + function.size();
            let mut expected: Vec<_> = references
                .to(span.clone())
                .chain(references.from(span.clone()))
                .collect();
            expected.sort_by_key(|it| (it.from, it.target));
            expected.dedup();
            let mut found = context.references_touching(&[span]);
            found.sort_by_key(|it| (it.from, it.target));
            assert_eq!(
                found.iter().collect::<Vec<_>>(),
                expected,
                "{}: {function:?}",
                path.display()
            );
        }
    }
    assert_eq!(
        encodings,
        ["absolute", "distance", "page", "page-offset", "pc-relative"].into()
    );
}

#[test]
fn a_jump_is_given_before_and_after_its_thunk() {
    let binary = Binary::open(input("a64-range-thunks")).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    let references = context.references();
    let mut far = references
        .all()
        .iter()
        .filter(|it| it.via == Via::Thunk && it.kind == ReferenceKind::Jump);
    let jump = far.next().unwrap();
    assert!(
        jump.target.abs_diff(jump.from) < 1 << 27 && jump.destination.abs_diff(jump.from) > 1 << 27
    );
    assert!(
        jump.patch(&mut [0; 4], |it| if it == jump.target {
            jump.destination
        } else {
            it
        })
        .is_err()
    );
}

#[test]
fn a_label_that_is_taken_holds_only_the_blocks() {
    let source = "void *seen; int main(int argc, char **argv) { if (argc > 1) return 3; here: seen = &&here; return 0; } int plain(void) { return 1; }";
    let program = compile(&[("prog.c", source)], &["-fPIE", "-pie"]);
    let binary = Binary::open(program.path()).unwrap();
    let context = BinaryContext::analyze(&binary).unwrap();
    let references = context.references();
    let verdict = |name| {
        let mobility = references.mobility(context.functions_named(name)[0].id());
        [mobility.family, mobility.blocks].map(|it| it.map(|it| it.kind))
    };
    assert_eq!(verdict("main"), [None, Some(ObstacleKind::LabelAddress)]);
    assert_eq!(verdict("plain"), [None, None]);
}

#[test]
#[ignore = "needs Python, LLVM's tools, clang and the AArch64 cross compiler"]
fn every_kept_relocation_is_found_and_none_is_invented() {
    let builds = [
        ("gcc", "-O2 -fPIE -pie"),
        ("gcc", "-O2 -fno-PIE -no-pie"),
        ("gcc", "-O2 -fPIC -shared -fno-plt"),
        ("gcc", "-O2 -fPIE -pie -mcmodel=large"),
        ("clang-22", "-O2 -fuse-ld=lld -fbasic-block-sections=all"),
        ("clang-22", "-O2 -fuse-ld=lld --target=aarch64-linux-gnu"),
        ("aarch64-linux-gnu-gcc", "-O2 -fpic -shared"),
        ("aarch64-linux-gnu-gcc", "-O2 -fno-PIE -no-pie"),
    ];
    let builds = builds.map(|(driver, flags)| {
        let flags: Vec<_> = flags.split(' ').chain(["-Wl,--emit-relocs"]).collect();
        compile_with(driver, &[("prog.c", PROGRAM)], &flags)
    });
    let mut scorer = Command::new(repository("scripts/accuracy/references.py"));
    scorer.args(["--misses", "--boltlite", env!("CARGO_BIN_EXE_boltlite")]);
    let run = Run::of(scorer.args(builds.iter().map(Compiled::path)));
    assert_eq!(run.status, 0, "{}{}", run.stdout, run.stderr);
}
