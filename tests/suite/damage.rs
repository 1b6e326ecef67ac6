//! Damaged binaries: no command may crash on one, and damage to one record costs one function.

use std::cell::Cell;
use std::fs;
use std::ops::Range;
use std::path::Path;

use goblin::elf::Elf;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::{Run, Symbols, address, analyze, input, inputs, items, limited, seeded};

const COMMANDS: [&str; 13] = [
    "analyze --notes BAD",
    "analyze --format=json BAD",
    "graph BAD",
    "graph --format=json BAD",
    "preflight BAD",
    "hash --format=json BAD",
    "icf BAD",
    "layout BAD",
    "show BAD main",
    "refs BAD",
    "match GOOD PROFILE BAD -o OUT",
    "verify GOOD BAD",
    "verify BAD GOOD",
];

/// The file header, the section table, and each section that has bytes.
fn parts(file: &[u8]) -> Vec<Range<usize>> {
    let elf = Elf::parse(file).unwrap();
    let sections = elf.section_headers.iter().filter_map(|it| it.file_range());
    let headers = [0..64, elf.header.e_shoff as usize..file.len()];
    sections
        .chain(headers)
        .filter(|part| !part.is_empty())
        .collect()
}

pub fn section(file: &[u8], name: &str) -> Range<usize> {
    let elf = Elf::parse(file).unwrap();
    let found = elf
        .section_headers
        .iter()
        .find(|it| &elf.shdr_strtab[it.sh_name] == name);
    found.unwrap().file_range().unwrap()
}

pub fn saved(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

fn patches() -> impl Strategy<Value = Vec<u8>> {
    let extremes = (select(&[0u8, 0x7f, 0x80, 0xff][..]), 1..=8usize);
    prop_oneof![
        vec(any::<u8>(), 1..4),
        extremes.prop_map(|(byte, count)| vec![byte; count])
    ]
}

#[test]
fn no_command_crashes() {
    let (runs, accepted) = (Cell::new(0), Cell::new(0));
    let cases = (
        select(inputs()),
        vec((any::<(Index, Index)>(), patches()), 1..12),
    );
    let outcome = TestRunner::new(seeded(120)).run(&cases, |(path, changes)| {
        let mut bytes = fs::read(&path).unwrap();
        let parts = parts(&bytes);
        for ((part, offset), patch) in changes {
            let part = &mut bytes[part.get(&parts).clone()];
            let start = offset.index(part.len());
            part[start..]
                .iter_mut()
                .zip(patch)
                .for_each(|(byte, new)| *byte = new);
        }
        let (file, profile, output) =
            (saved(&bytes), saved(b"1 main 0 1 main 0 0 1\n"), saved(b""));
        for command in COMMANDS {
            let words = command.split(' ').map(|word| match word {
                "BAD" => file.path(),
                "GOOD" => &path,
                "PROFILE" => profile.path(),
                "OUT" => output.path(),
                word => Path::new(word),
            });
            let run = Run::of(limited("ulimit -v 4194304").args(words));
            prop_assert!(run.status <= 2, "{command}: {run:#?}");
            runs.set(runs.get() + 1);
            accepted.set(accepted.get() + u32::from(run.status < 2));
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(
        2 * accepted.get() > runs.get(),
        "only {accepted:?} of {runs:?} runs got past loading"
    );
}

/// The functions and pads of a report, but for those in the family of `victim`.
fn others(path: &Path, victim: &[u64]) -> Vec<Value> {
    let report = analyze(path);
    let is_spared = |key| move |item: &&Value| !victim.contains(&address(&item[key]));
    let functions = items(&report["functions"])
        .iter()
        .filter(is_spared("address"));
    let pads = items(&report["landing_pads"])
        .iter()
        .filter(is_spared("function"));
    let tables = items(&report["jump_tables"]).iter();
    functions.chain(pads).chain(tables).cloned().collect()
}

#[test]
fn a_damaged_fde_or_lsda_costs_only_its_function() {
    let path = input("stripped-split").with_extension("names");
    let (good, report) = (fs::read(&path).unwrap(), analyze(&path));
    let owners = items(&report["landing_pads"]).iter();
    let owners: Vec<u64> = owners.map(|pad| address(&pad["function"])).collect();
    let frames = section(&good, ".eh_frame").start;
    // The first FDE follows the first CIE, and is that of `_start`.
    let first_fde = frames + 4 + usize::from(good[frames]);
    for (offset, victim) in [
        (first_fde, vec![Symbols::of(&path).start("_start")]),
        (first_fde + 4, Vec::new()),
        (
            section(&good, ".gcc_except_table").start,
            vec![*owners.last().unwrap()],
        ),
    ] {
        let mut bytes = good.clone();
        bytes[offset..][..4].copy_from_slice(&[0x77; 4]);
        let file = saved(&bytes);
        assert_eq!(
            others(file.path(), &victim),
            others(&path, &victim),
            "{offset:#x}"
        );
        let report = analyze(file.path());
        let codes = items(&report["diagnostics"]).iter().map(|it| &it["code"]);
        assert_eq!(
            codes.collect::<Vec<_>>(),
            ["damaged-unwind-data"],
            "{offset:#x}"
        );
    }
}

#[test]
fn a_damaged_symbol_costs_only_its_function() {
    let path = input("three-way-split");
    let (good, victim) = (
        fs::read(&path).unwrap(),
        [Symbols::of(&path).start("_start")],
    );
    let elf = Elf::parse(&good).unwrap();
    let position = elf
        .syms
        .iter()
        .position(|it| &elf.strtab[it.st_name] == "_start");
    let symbol = section(&good, ".symtab").start + 24 * position.unwrap();
    for (field, size) in [(0, 4), (8, 8), (16, 8)] {
        let mut bytes = good.clone();
        bytes[symbol + field..][..size].fill(0x7f);
        assert_eq!(
            others(saved(&bytes).path(), &victim),
            others(&path, &victim),
            "field at {field}"
        );
    }
}
