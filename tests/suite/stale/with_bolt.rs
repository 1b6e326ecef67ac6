//! BOLT itself writes the profiles, and judges what `match` makes of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Compiled, Run, Symbols, boltlite, compile_with};

const SOURCE: &str = r#"
volatile long sink;
__attribute__((noinline, RARITY)) void note(long x) { sink += x; }
__attribute__((noinline)) static long step(long x) {
    EXTRA
    if (x % 10 == 0) { note(x); sink ^= x * 12345; return x / 7; }
    return x & 1 ? 3 * x + sink : x / 2;
}
int main(void) {
    long total = 0;
    for (long i = 0; i < 1000; i++) total += step(i);
    return total == 1;
}"#;

/// The new release moves the call of `note` into `step.cold`, and shifts all else.
fn releases(driver: &str) -> [Compiled; 2] {
    [
        ["-DRARITY=used", "-DEXTRA="],
        ["-DRARITY=cold", "-DEXTRA=sink += 3;"],
    ]
    .map(|[rarity, extra]| {
        let flags = [
            "-O2",
            "-freorder-blocks-and-partition",
            "-no-pie",
            "-Wl,--emit-relocs",
            rarity,
            extra,
        ];
        compile_with(driver, &[("prog.c", SOURCE)], &flags)
    })
}

fn bolt(binary: &Path) -> Command {
    let mut command = Command::new("llvm-bolt-22");
    command.arg(binary).current_dir(binary.parent().unwrap());
    command
}

/// Carries `profile`, and fails if BOLT finds any function of the result stale.
fn carry(old: &Path, profile: &Path, new: &Path) -> String {
    let carried = new.with_file_name("carried.fdata");
    boltlite(&[
        &"match",
        &old,
        &new,
        &"--profile",
        &profile,
        &"-o",
        &carried,
    ])
    .success();
    let run =
        Run::of(bolt(new).args(["-data=carried.fdata", "-o=optimised", "-stale-threshold=0"]))
            .success();
    assert!(!(run.stdout + &run.stderr).contains("invalid"));
    fs::read_to_string(carried).unwrap()
}

/// How often each function's first byte is reached.
fn arrivals(fdata: &str, function: &str) -> u64 {
    let records = fdata
        .lines()
        .map(|line| line.split(' ').collect::<Vec<_>>());
    let arriving = records.filter(|fields| fields[4] == function && fields[5] == "0");
    arriving
        .map(|fields| fields[7].parse::<u64>().unwrap())
        .sum()
}

fn instrument(binary: &Path) -> PathBuf {
    let profile = binary.with_file_name("instrumented.fdata");
    let flags = ["-instrument", "-o=instrumented", "-instrumentation-file"];
    Run::of(bolt(binary).args(flags).arg(&profile)).success();
    Run::of(&mut Command::new(binary.with_file_name("instrumented"))).success();
    profile
}

#[test]
#[ignore = "needs llvm-bolt-22"]
fn bolts_profiles_come_out_fresh_with_counts_in_a_new_cold_part() {
    let builds = releases("cc");
    let [old, new] = builds.each_ref().map(Compiled::path);
    let fdata = instrument(&old);
    Run::of(
        bolt(&old)
            .arg("-data")
            .arg(&fdata)
            .args(["-w=old.yaml", "-o=/dev/null"]),
    )
    .success();
    for profile in [fdata, old.with_file_name("old.yaml")] {
        let carried = carry(&old, &profile, &new);
        let counts = ["step/1", "step.cold/1", "note"].map(|name| arrivals(&carried, name));
        assert_eq!(counts, [1000, 100, 100], "{carried}");
        Run::of(&mut Command::new(new.with_file_name("optimised"))).success();
    }
    let back = carry(&new, &instrument(&new), &old);
    assert_eq!(
        ["step/1", "note"].map(|name| arrivals(&back, name)),
        [1000, 100],
        "{back}"
    );
}

#[test]
#[ignore = "needs llvm-bolt-22, aarch64-linux-gnu-gcc and qemu-aarch64"]
fn aarch64_samples_come_out_fresh() {
    let builds = releases("aarch64-linux-gnu-gcc");
    let [old, new] = builds.each_ref().map(Compiled::path);
    let symbols = Symbols::of(&old);
    let functions = [("main", "main"), ("step", "step/1"), ("note", "note")];
    let ranges = functions
        .map(|(symbol, _)| symbols.span(symbol))
        .map(|(start, end)| format!("{start:#x}+{:#x}", end - start));
    let mut qemu = Command::new("qemu-aarch64");
    qemu.args([
        "-L",
        "/usr/aarch64-linux-gnu",
        "-singlestep",
        "-d",
        "exec,nochain",
        "-dfilter",
        &ranges.join(","),
    ]);
    let mut samples: BTreeMap<u64, u64> = BTreeMap::new();
    for line in Run::of(qemu.arg(&old)).success().stderr.lines() {
        *samples
            .entry(u64::from_str_radix(line.split('/').nth(1).unwrap(), 16).unwrap())
            .or_default() += 1;
    }
    let mut text = String::from("no_lbr instructions\n");
    for (symbol, name) in functions {
        let (start, end) = symbols.span(symbol);
        text.extend(
            samples
                .range(start..end)
                .map(|(at, count)| format!("1 {name} {:x} {count}\n", at - start)),
        );
    }
    let profile = old.with_file_name("samples.fdata");
    fs::write(&profile, text).unwrap();
    let carried = carry(&old, &profile, &new);
    let [steps, notes] = ["step/1", "note"].map(|name| arrivals(&carried, name) as f64);
    assert!((9.5..10.5).contains(&(steps / notes)), "{carried}");
}
