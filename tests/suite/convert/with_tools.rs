//! Against the real perf and llvm-bolt.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Compiled, Run, assert_has, boltlite, compile, repository};

/// Has a cold part, a table, twins that fold, a tail call and a call through a pointer.
const SOURCE: &str = "
#include <stdlib.h>
#include <unistd.h>
#include <sys/wait.h>
#define KEEP __attribute__((noipa))
volatile int sink;
KEEP __attribute__((cold)) void rare(int x) { sink = x; }
#define TWIN(name) KEEP int name(int x) { if (x % 7) sink = x; else sink += 3; return x * 3; }
TWIN(left) TWIN(right)
KEEP int pick(int x) {
    switch (x % 6) { case 0: return left(x); case 1: return right(x + 1); case 2: sink++; return 5;
        case 3: sink -= x; return 9; case 4: return sink * x; default: if (x % 50 == 5) rare(x); return 1; }
}
int (*volatile chosen)(int) = pick;
int main(int count, char **arguments) {
    if (count > 2 && fork()) return wait(0) < 0;
    for (int i = 0, rounds = atoi(arguments[1]); i < rounds; i++) sink = chosen(i);
}";

fn build() -> Compiled {
    compile(
        &[("prog.c", SOURCE)],
        &["-O2", "-Wl,--emit-relocs", "-Wl,--build-id"],
    )
}

#[track_caller]
fn run(folder: &Path, command: &str) -> Run {
    let command = command
        .replace(
            "RECORD",
            repository("scripts/sampled/record.py").to_str().unwrap(),
        )
        .replace("BOLTLITE", env!("CARGO_BIN_EXE_boltlite"));
    Run::of(
        Command::new("sh")
            .args(["-ec", &command])
            .current_dir(folder),
    )
    .success()
}

/// The counts of the records whose source is in the program's own functions. llvm-bolt must take them for fresh.
#[track_caller]
fn fresh_counts(folder: &Path, profile: &str) -> BTreeMap<String, f64> {
    run(
        folder,
        &format!("llvm-bolt-22 bin -data={profile} -o /dev/null -stale-threshold=0"),
    );
    let text = fs::read_to_string(folder.join(profile)).unwrap();
    let record = |line: &str| {
        let fields = Vec::from_iter(line.split(' '));
        (fields[..6].join(" "), fields[7].parse().unwrap())
    };
    text.lines()
        .filter(|line| line.starts_with("1 pick") || line.starts_with("1 left"))
        .map(record)
        .collect()
}

#[test]
#[ignore = "needs llvm-bolt-22 and qemu-x86_64"]
fn a_recording_of_bolts_output_gives_what_one_of_its_input_gives() {
    let compiled = build();
    let folder = &compiled.path().with_file_name("");
    run(
        folder,
        "python3 RECORD -o plain.data --period 31 ./bin 30000; BOLTLITE convert bin plain.data -o plain.fdata",
    );
    let expected = fresh_counts(folder, "plain.fdata");
    assert!(
        expected.keys().any(|record| record.contains("pick.cold")),
        "{expected:?}"
    );
    // The last changes instructions, so that only the note can map them.
    for options in [
        "",
        "--enable-bat",
        "--enable-bat -inline-small-functions -indirect-call-promotion=all",
    ] {
        run(folder, &format!(
            "llvm-bolt-22 bin -data=plain.fdata -o fast -reorder-blocks=ext-tsp -reorder-functions=cdsort -split-functions -icf=all {options}
             python3 RECORD -o fast.data --period 31 ./fast 30000; BOLTLITE convert bin fast.data --optimised fast -o fast.fdata"
        ));
        let counts = fresh_counts(folder, "fast.fdata");
        let shares = |counts: &BTreeMap<String, f64>, record| {
            counts.get(record).unwrap_or(&0.0) / counts.values().sum::<f64>()
        };
        let overlap: f64 = expected
            .keys()
            .map(|record| shares(&expected, record).min(shares(&counts, record)))
            .sum();
        assert!(
            overlap
                > if options.contains("inline") {
                    0.6
                } else {
                    0.95
                },
            "{options}: {overlap}\n{expected:#?}\n{counts:#?}"
        );
    }
    let [bin, fast, data] = ["bin", "fast", "fast.data"].map(|name| folder.join(name));
    for binary in [&bin, &fast] {
        let refused = boltlite(&[&"convert", binary, &data, &"-o", &"/dev/null"]);
        assert_eq!(refused.status, 2);
        assert_has(&refused.stderr, &["llvm-bolt's output", "--optimised"]);
    }
}

#[test]
#[ignore = "needs llvm-bolt-22, and a machine that lets perf record"]
fn real_recordings_give_the_samples_that_perf_counts() {
    let compiled = build();
    let folder = &compiled.path().with_file_name("");
    for options in [
        "-o perf.data",
        "-z -o perf.data",
        "-g -o - >perf.data",
        "--call-graph dwarf,512 -e task-clock:u -o perf.data",
    ] {
        run(
            folder,
            &format!("perf record -q -N -F 4000 -e cpu-clock:u {options} -- ./bin 20000000 fork"),
        );
        let listed = run(folder, "perf script -G -F ip,dso -i perf.data").stdout;
        let summary = run(
            folder,
            "BOLTLITE convert bin perf.data -o out.fdata --format json",
        )
        .json();
        let (source, expected) = (&summary["sources"][0], listed.matches("/bin)").count());
        let counted = [
            &source["used_samples"],
            &source["dropped_samples"]["outside_functions"],
        ]
        .map(|it| it.as_u64().unwrap());
        assert!(
            expected > 20 && counted.iter().sum::<u64>() == expected as u64,
            "{options}: {expected} against {summary}"
        );
        assert!(!fresh_counts(folder, "out.fdata").is_empty());
    }
}
