//! `boltlite preflight`. Each expected prediction here is also checked against llvm-bolt, in
//! `with_bolt`.

mod command;
mod options;
mod programs;
mod references;
mod toolchains;
mod with_bolt;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Run, Symbols, command, input, items};

/// The JSON report, after a check that the exit status agrees with it.
#[track_caller]
fn preflight(binary: &Path) -> Value {
    preflight_with(binary, &[])
}

#[track_caller]
fn preflight_with(binary: &Path, options: &[&str]) -> Value {
    let mut command = command();
    command
        .arg("preflight")
        .arg(binary)
        .args(["--format", "json", "--"]);
    let run = Run::of(command.args(options));
    let report = run.json();
    assert_eq!(
        run.status,
        i32::from(report["outcome"] != "works"),
        "{run:#?}"
    );
    report
}

fn codes(report: &Value) -> Vec<&str> {
    codes_of(&report["problems"])
}

fn codes_of(list: &Value) -> Vec<&str> {
    let codes = items(list).iter().map(|it| it["code"].as_str().unwrap());
    Vec::from_iter(BTreeSet::from_iter(codes))
}

/// The lines of the skip list, sorted.
fn skipped(report: &Value) -> Vec<&str> {
    let mut lines = Vec::from_iter(
        items(&report["skip_funcs"])
            .iter()
            .map(|it| it.as_str().unwrap()),
    );
    lines.sort_unstable();
    lines
}

#[test]
fn each_input_gets_its_prediction() {
    for folder in std::fs::read_dir(crate::support::repository("inputs")).unwrap() {
        let name = folder.unwrap().file_name().into_string().unwrap();
        let expected: &[&str] = match &name[..] {
            "a64-pac-b-key" => &["lost-signing-key"],
            "biased-absolute-table" => &["overwritten-target"],
            "null-lsda" => &["null-exception-table"],
            "pool-in-stripped-code" => &["stripped"],
            "retpoline-plt" => &["unreadable-plt"],
            "bad-ambiguous-parent" => &["namesake-parents"],
            "bad-orphan-cold" | "renamed-parent" => &["missing-parent"],
            "bad-pad-in-other-function" => &["overwritten-target"],
            "bad-table-entry" => &["overwritten-target", "truncated-jump-table"],
            "bolt-output" => &["already-rewritten"],
            "numbered-suffixes" => &["not-a-fragment"],
            "stripped-split" => &["overwritten-target", "stripped"],
            _ if input(&name).exists() => &[],
            _ => continue,
        };
        assert_eq!(codes(&preflight(&input(&name))), expected, "{name}");
    }
}

#[test]
fn each_program_gets_its_prediction_and_skip_list() {
    for program in programs::all() {
        let report = preflight(&program.binary.path());
        assert_eq!(codes(&report), program.codes, "{}", program.name);
        assert_eq!(skipped(&report), program.skipped, "{}", program.name);
    }
}

#[test]
fn a_stripped_file_is_skipped_by_address() {
    let binary = input("stripped-split");
    let report = preflight(&binary);
    let symbols = Symbols::of(&binary);
    let mut expected = ["classify", "classify.cold"]
        .map(|name| format!("__BOLT_FDE_FUNCat{:x}", symbols.start(name)));
    expected.sort();
    assert_eq!(skipped(&report), expected);
    assert!(
        report["commands"][1]
            .as_str()
            .unwrap()
            .contains(" --allow-stripped ")
    );
}

#[test]
fn renaming_a_fragment_renames_its_own_fragments_to_free_names() {
    let report = preflight(&programs::orphan_with_fragment().path());
    assert_eq!(
        report["renames"],
        json!([
            {"from": "lost.cold", "to": "lost_cold_"},
            {"from": "lost.cold.cold", "to": "lost_cold_cold"},
        ])
    );
}

#[test]
fn unoptimised_code_is_counted_and_is_no_failure() {
    let with_relocations = programs::from_input("three-way-split", &["-Wl,-q"]);
    for (binary, code) in [
        (input("three-way-split"), "no-relocations"),
        (with_relocations.path(), "table-across-fragments"),
    ] {
        let (report, symbols) = (preflight(&binary), Symbols::of(&binary));
        let spans = ["route", "route.warm", "route.cold"].map(|name| symbols.span(name));
        let bytes: u64 = spans.iter().map(|(start, end)| end - start).sum();
        let [tally] = items(&report["unoptimised"]) else {
            panic!("{report}");
        };
        assert_eq!(report["outcome"], "works");
        assert_eq!(
            json!([tally["code"], tally["functions"], tally["bytes"]]),
            json!([code, 3, bytes])
        );
    }
}
