//! Statuses, formats and `--allow`.

use std::fs;
use std::path::PathBuf;

use super::{offset, shuffled};
use crate::support::{Compiled, Symbols, address, assert_has, boltlite, input, items};

/// The program, and a copy in which `pick` starts with `hlt`.
fn broken() -> (Compiled, PathBuf) {
    let (program, output) = shuffled();
    let mut bytes = fs::read(program.path()).unwrap();
    let start = offset(&bytes, Symbols::of(&program.path()).start("pick"));
    bytes[start..][..4].fill(if cfg!(target_arch = "x86_64") {
        0xf4
    } else {
        0
    });
    fs::write(&output, bytes).unwrap();
    (program, output)
}

#[test]
fn a_difference_shows_both_sides_and_the_skip_list_line() {
    let (program, output) = broken();
    let (original, pick) = (program.path(), Symbols::of(&program.path()).start("pick"));
    let text = boltlite(&[&"verify", &original, &output]);
    assert_eq!(text.status, 1);
    let parts = [
        "1 differ, 0 unproved",
        "error[instruction-differs]: `pick`",
        "original:  ",
        "optimised: ",
        "skip-list line: pick\n",
        "is not the same program",
    ];
    assert_has(&text.stdout, &parts);

    let report = boltlite(&[&"verify", &original, &output, &"--format=json"]).json();
    assert_eq!(
        (&report["schema"], &report["families"]["differs"]),
        (&1.into(), &1.into())
    );
    assert_eq!(report["skip_list"][0], "pick");
    let [finding] = items(&report["diagnostics"]) else {
        panic!("{report}")
    };
    assert_eq!(
        (finding["severity"].as_str(), address(&finding["address"])),
        (Some("error"), pick)
    );

    let log = boltlite(&[&"verify", &original, &output, &"--format=sarif"]).json();
    assert_eq!(
        log["runs"][0]["results"][0]["ruleId"],
        "instruction-differs"
    );
}

#[test]
fn only_its_own_code_allows_a_difference() {
    let (program, output) = broken();
    let allowing = |code: &str| boltlite(&[&"verify", &program.path(), &output, &"--allow", &code]);
    assert_eq!(
        ["unproved", "warnings", "data-differs", "no-such-code"].map(|code| allowing(code).status),
        [1, 1, 1, 2]
    );
    assert_has(
        &allowing("instruction-differs").success().stdout,
        &["1 differ", "but for what `--allow` left out"],
    );
}

#[test]
fn unrelated_files_get_one_line() {
    let original = input("three-way-split");
    for other in ["a64-compiler-tables", "stripped-split", "adjacent-tables"] {
        let run = boltlite(&[&"verify", &original, &input(other)]);
        assert_eq!(
            (run.status, run.stdout.as_str(), run.stderr.lines().count()),
            (2, "", 1),
            "{run:#?}"
        );
        assert_has(
            &run.stderr,
            &[other, "was not made from", "three-way-split"],
        );
    }
}

#[test]
fn the_report_is_the_same_for_any_number_of_threads() {
    let (program, output) = shuffled();
    let mut bytes = fs::read(&output).unwrap();
    let code = super::section(&bytes, ".text").unwrap();
    bytes[code]
        .iter_mut()
        .step_by(97)
        .for_each(|byte| *byte ^= 1);
    fs::write(&output, bytes).unwrap();
    let [one, four] = ["--threads=1", "--threads=4"].map(|threads| {
        boltlite(&[
            &"verify",
            &program.path(),
            &output,
            &"--format=json",
            &threads,
        ])
    });
    assert_eq!((one.status, one.stdout), (1, four.stdout));
}
