//! What `match` says of a profile, and its options.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::carrying::{CALLING, CALLING_PROFILE, INLINED};
use super::{LOOP, LOOP_PROFILE, Program};
use crate::support::{Run, boltlite, items};

#[test]
fn a_profile_of_few_samples_says_so() {
    let program = Program::new(LOOP);
    let samples = "no_lbr cycles\n1 work 2 20\n1 work a 28\n";
    let run = program.try_match(samples, &program).success();
    assert!(run.stdout.contains("of 48 samples"), "{}", run.stdout);
    assert!(!run.stdout.contains("executions"), "{}", run.stdout);
    assert!(run.stderr.contains("too few samples"), "{}", run.stderr);
    assert_eq!(program.report()["samples"], 48);
    let run = program
        .try_match(&samples.replace("28", "2800"), &program)
        .success();
    assert_eq!(run.stderr, "");
}

#[test]
fn a_function_without_counts_is_reported_and_estimated_from_its_callees() {
    let text = format!("{CALLING}\nfunc top\ncall outer\nret\nendfunc top");
    let program = Program::new(&text);
    let clamp = "clamp:choose clamp:fits 33\nclamp:choose clamp:cut 7\nclamp:cut clamp:fits 7";
    let silent = program.fdata(&format!("? top 1\ntop outer 1\n{clamp}"));
    let run = program.try_match(&silent, &program).success();
    program.assert_output(&CALLING_PROFILE.replace("? outer 1", "? top 1\ntop outer 1"));
    assert_eq!(
        program.report()["uncounted"],
        json!([{"name": "outer", "calls": 1, "weight": 42}])
    );
    assert!(run.stdout.contains("without counts"), "{}", run.stdout);
}

#[test]
fn the_report_says_what_became_of_each_function() {
    let function = |name: &str, code: &str| format!("func {name}\n{code}\nret\nendfunc {name}\n");
    let (same, long) = (
        function("same", "rdtsc"),
        "rol $3, %eax\nbswap %eax\n".repeat(5),
    );
    let old = [
        CALLING,
        "\n",
        &same,
        &function("legacy", "cpuid"),
        &function("before", &long),
    ];
    let calling_new = INLINED.replace("done: ", "done: call fresh\n");
    let new = [
        &calling_new,
        "\n",
        &same,
        &function("fresh", "lfence"),
        &function("after", &long),
    ];
    let new = Program::new(&new.concat());
    Program::new(&old.concat()).carry(
        &format!("{CALLING_PROFILE}\n? same 5\n? legacy 4\n? before 3"),
        &new,
    );
    let pair = |name: Option<&str>, new_name: Option<&str>, change: &str, weight: u64| json!({"name": name, "new_name": new_name, "change": change, "weight": weight});
    assert_eq!(
        items(&new.report()["pairs"]),
        [
            pair(Some("clamp"), None, "inlined", 87),
            pair(Some("outer"), Some("outer"), "changed", 42),
            pair(Some("same"), Some("same"), "unchanged", 5),
            pair(Some("legacy"), None, "gone", 4),
            pair(Some("before"), Some("after"), "renamed", 3),
            pair(None, Some("fresh"), "new", 1),
        ]
    );
}

#[test]
fn several_profiles_are_merged() {
    let program = Program::new(LOOP);
    let (binary, out) = (program.path(), program.output_path());
    let a = program.file("a", &program.fdata(LOOP_PROFILE));
    let b = program.file("b", &program.fdata(LOOP_PROFILE));
    boltlite(&[
        &"match",
        &binary,
        &binary,
        &"--profile",
        &a,
        &"--profile",
        &b,
        &"-o",
        &out,
    ])
    .success();
    assert!(
        program.output().contains(" 0 196\n"),
        "{}",
        program.output()
    );
}

#[test]
fn each_debug_file_goes_to_the_build_that_it_belongs_to() {
    let old = Program::new(LOOP);
    let new = Program::new(&LOOP.replace("head:", "head: rol $5, %eax\n"));
    let profile = old.file("profile", &old.fdata(LOOP_PROFILE));
    let [old_debug, new_debug] = [&old, &new].map(|program| {
        let debug = program.path().with_extension("debug");
        fs::copy(program.path(), &debug).unwrap();
        Run::of(Command::new("strip").arg(program.path())).success();
        debug
    });
    let run = |first: &PathBuf, second: &PathBuf| {
        let (flag, out) = ("--debug-file", new.output_path());
        boltlite(&[
            &"match",
            &old.path(),
            &new.path(),
            &"--profile",
            &profile,
            &flag,
            first,
            &flag,
            second,
            &"-o",
            &out,
        ])
    };
    let counts = |fdata: &str| {
        let counts = fdata
            .lines()
            .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap());
        let mut counts: Vec<u64> = counts.collect();
        counts.sort_unstable();
        counts
    };
    for (first, second) in [(&old_debug, &new_debug), (&new_debug, &old_debug)] {
        run(first, second).success();
        assert_eq!(counts(&new.output()), [2, 2, 2, 10, 10, 90, 98]);
    }
    let stranger = Program::new(CALLING);
    super::formats::assert_refused(&run(&old_debug, &stranger.path()), &["fits neither build"]);
}
