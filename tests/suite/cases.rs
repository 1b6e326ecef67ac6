//! Compares `analyze` with the `expect.json` of every input that has one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{
    Run, Symbols, address, analyze, compile, finding_codes, input, items, repository,
};

/// An `expect.json`; `inputs/README.md` describes the keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    about: String,
    families: Vec<Vec<String>>,
    #[serde(default)]
    other_families: bool,
    #[serde(default)]
    jump_tables: Vec<Table>,
    #[serde(default)]
    landing_pads: Vec<Pad>,
    diagnostics: BTreeSet<String>,
    #[serde(default)]
    notes: BTreeSet<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    #[serde(rename = "in")]
    jump_in: String,
    entries: usize,
    bound: String,
    targets_in: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pad {
    of: String,
    #[serde(rename = "in")]
    lies_in: String,
}

impl Table {
    fn fits(&self, table: &Value, symbols: &Symbols) -> bool {
        let targets: Vec<u64> = items(&table["targets"]).iter().map(address).collect();
        let homes = &self.targets_in;
        items(&table["jumps"])
            .iter()
            .any(|jump| symbols.holds(&self.jump_in, address(jump)))
            && targets.len() == self.entries
            && table["bound"] == self.bound
            && targets
                .iter()
                .all(|&target| homes.iter().any(|home| symbols.holds(home, target)))
            && homes
                .iter()
                .all(|home| targets.iter().any(|&target| symbols.holds(home, target)))
    }
}

impl Pad {
    fn fits(&self, pad: &Value, symbols: &Symbols) -> bool {
        address(&pad["function"]) == symbols.start(&self.of)
            && symbols.holds(&self.lies_in, address(&pad["address"]))
    }
}

/// The members' addresses, for each family of more than one.
fn split_families(report: &Value) -> BTreeSet<BTreeSet<u64>> {
    let mut members: BTreeMap<u64, BTreeSet<u64>> = BTreeMap::new();
    for function in items(&report["functions"]) {
        members
            .entry(address(&function["family"]))
            .or_default()
            .insert(address(&function["address"]));
    }
    members
        .into_values()
        .filter(|family| family.len() > 1)
        .collect()
}

/// What is wanted and not there, and what is there and not wanted.
fn mismatches<T: Debug>(
    wanted: &[T],
    found: &[Value],
    fits: impl Fn(&T, &Value) -> bool,
) -> Vec<String> {
    let missing = wanted
        .iter()
        .filter(|it| !found.iter().any(|item| fits(it, item)));
    let invented = found
        .iter()
        .filter(|item| !wanted.iter().any(|it| fits(it, item)));
    (missing.map(|it| format!("nothing like {it:?}")))
        .chain(invented.map(|item| format!("unexpected {item}")))
        .collect()
}

fn differences(binary: &Path, expected: &Expected) -> Vec<String> {
    let (report, symbols) = (analyze(binary), Symbols::of(binary));
    let mut found = Vec::new();

    let mut families = split_families(&report);
    for names in &expected.families {
        if !families.remove(&names.iter().map(|name| symbols.start(name)).collect()) {
            found.push(format!("no family of exactly {names:?}"));
        }
    }
    if !expected.other_families {
        found.extend(
            families
                .iter()
                .map(|family| format!("unexpected family {family:x?}")),
        );
    }
    let (tables, pads) = (
        items(&report["jump_tables"]),
        items(&report["landing_pads"]),
    );
    found.extend(mismatches(
        &expected.jump_tables,
        tables,
        |wanted, table| wanted.fits(table, &symbols),
    ));
    found.extend(mismatches(&expected.landing_pads, pads, |wanted, pad| {
        wanted.fits(pad, &symbols)
    }));
    let notes = items(&report["diagnostics"])
        .iter()
        .filter(|it| it["severity"] == "note");
    let notes: BTreeSet<&str> = notes.map(|note| note["code"].as_str().unwrap()).collect();
    if !notes.iter().eq(&expected.notes) {
        found.push(format!("notes {notes:?}, expected {:?}", expected.notes));
    }
    let codes = finding_codes(&report);
    if !codes.iter().eq(&expected.diagnostics) {
        found.push(format!(
            "findings {codes:?}, expected {:?}",
            expected.diagnostics
        ));
    }
    found
}

/// Every input that has an `expect.json`, by name.
fn cases() -> BTreeMap<String, Expected> {
    let mut cases = BTreeMap::new();
    for entry in fs::read_dir(repository("inputs"))
        .unwrap()
        .map(Result::unwrap)
    {
        let path = entry.path().join("expect.json");
        if path.exists() {
            let expected = serde_json::from_slice(&fs::read(&path).unwrap());
            let expected = expected.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            cases.insert(entry.file_name().into_string().unwrap(), expected);
        }
    }
    assert!(!cases.is_empty(), "no input has an expect.json");
    cases
}

/// Checks `FOLDER/NAME/bin` for every case, and lists all that are wrong.
fn check_all(folder: &Path) {
    let mut wrong = String::new();
    for (name, expected) in cases() {
        let found = differences(&folder.join(&name).join("bin"), &expected);
        if !found.is_empty() {
            wrong += &format!(
                "\n{name}: {}\n  - {}\n",
                expected.about,
                found.join("\n  - ")
            );
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn prebuilt_inputs_give_their_expected_facts() {
    check_all(&repository("inputs"));
}

#[test]
#[ignore = "needs the tools of scripts/install-tools.sh"]
fn rebuilt_inputs_give_their_expected_facts() {
    let folder = TempDir::new().unwrap();
    Run::of(Command::new(repository("scripts/build-inputs.sh")).arg(folder.path())).success();
    check_all(folder.path());
}

/// The prebuilt binaries are linked without padding, which puts their tables in the code segment.
#[test]
fn default_link_layout_gives_the_same_facts() {
    let source = |file| fs::read_to_string(input("three-way-split").with_file_name(file)).unwrap();
    let built = compile(
        &[("prog.s", &source("prog.s")), ("main.c", &source("main.c"))],
        &["-O1"],
    );
    assert_eq!(
        differences(&built.path(), &cases()["three-way-split"]),
        [""; 0]
    );
}
