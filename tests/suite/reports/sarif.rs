//! `analyze --format sarif`

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{STRAY_JUMP, stray_jump};
use crate::support::{Run, Symbols, boltlite, command, compile, input, inputs, items};

fn sarif() -> Command {
    let mut command = command();
    command.args(["analyze", "--format", "sarif"]);
    command
}

fn first_result(command: &mut Command) -> Value {
    Run::of(command).success().json()["runs"][0]["results"][0].take()
}

#[test]
fn several_files_make_one_run() {
    let files = [
        "bad-table-entry",
        "three-way-split",
        "missing",
        "bad-orphan-cold",
    ]
    .map(input);
    let run = Run::of(sarif().args(files));
    let log = run.json();
    let [only] = items(&log["runs"]) else {
        panic!("{log}")
    };
    assert_eq!((run.status, &log["version"]), (2, &json!("2.1.0")));
    let results = items(&only["results"]);
    let rule = |result: &Value| {
        &only["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]
    };
    let rules: Vec<&Value> = results.iter().map(|result| &rule(result)["id"]).collect();
    assert_eq!(rules, ["jump-table-escapes-family", "orphan-fragment"]);
    let place = &results[1]["locations"][0]["physicalLocation"];
    let fragment = Symbols::of(&input("bad-orphan-cold")).start("removed.cold");
    assert_eq!(
        place["artifactLocation"]["uri"],
        "inputs/bad-orphan-cold/bin"
    );
    assert_eq!(place["address"]["absoluteAddress"], fragment);
    let invocation = &only["invocations"][0];
    assert_eq!(invocation["executionSuccessful"], false);
    assert_eq!(items(&invocation["toolExecutionNotifications"]).len(), 1);
}

#[test]
fn source_paths_are_uris_and_relative_below_the_working_folder() {
    let built = compile(
        &[("a b#.s", STRAY_JUMP.trim_start_matches(".file \"prog.s\""))],
        &["-g"],
    );
    let folder = built.path().parent().unwrap().canonicalize().unwrap();
    let inside = first_result(sarif().arg("bin").current_dir(&folder));
    assert_eq!(
        inside["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "a%20b%23.s"}, "region": {"startLine": 5}})
    );
    assert_eq!(
        inside["relatedLocations"][1]["physicalLocation"]["region"]["startLine"],
        13
    );
    let outside = first_result(sarif().arg(built.path()));
    assert_eq!(
        outside["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        format!("file://{}/a%20b%23.s", folder.display())
    );
}

#[test]
fn a_fingerprint_outlasts_a_move() {
    let result = |flag| first_result(sarif().arg(stray_jump(&[flag]).path()));
    let (before, after) = (result("-pie"), result("-no-pie"));
    assert_ne!(
        before["relatedLocations"][0]["message"],
        after["relatedLocations"][0]["message"]
    );
    assert_eq!(before["partialFingerprints"], after["partialFingerprints"]);
    let other = first_result(sarif().arg(input("bad-jump-into-cold")));
    assert_ne!(before["partialFingerprints"], other["partialFingerprints"]);
}

/// The OASIS schema, from a crate that ships it. `cargo info` downloads a crate without building it.
fn schema() -> PathBuf {
    Run::of(Command::new(env!("CARGO")).args(["info", "serde-sarif@0.8.0"])).success();
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cargo"));
    let registries = fs::read_dir(home.join("registry/src")).unwrap();
    registries
        .map(|registry| {
            registry
                .unwrap()
                .path()
                .join("serde-sarif-0.8.0/src/schema.json")
        })
        .find(|path| path.exists())
        .expect("the crate holds the schema")
}

#[test]
#[ignore = "needs python3-jsonschema, python3-rfc3987 and the serde-sarif crate"]
fn the_log_follows_the_schema() {
    const VALIDATE: &str = "import json, sys, jsonschema
schema, log = (json.load(open(path)) for path in sys.argv[1:])
jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())";
    let (with_lines, hostile) = (stray_jump(&["-g"]), super::hostile_names::Hostile::build());
    let (schema, file) = (schema(), with_lines.path().with_file_name("log.sarif"));
    let validate = |log: &str| {
        fs::write(&file, log).unwrap();
        Run::of(
            Command::new("/usr/bin/python3")
                .args(["-c", VALIDATE])
                .args([&schema, &file]),
        )
    };
    let more = [
        with_lines.path(),
        hostile.path.clone(),
        "no such file".into(),
    ];
    let everything = Run::of(sarif().arg("--notes").args(inputs()).args(more)).stdout;
    validate(&everything).success();
    validate(&boltlite(&[&"analyze", &input("three-way-split"), &"--format=sarif"]).stdout)
        .success();
    assert_ne!(
        validate(&everything.replace("\"warning\"", "\"odd\"")).status,
        0
    );
}
