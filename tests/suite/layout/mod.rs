//! `boltlite layout`, on small programs whose right layout is plain from the source.

mod command;
mod files;
mod hazards;
mod random;
mod search;
mod toolchains;
mod typed;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::support::{boltlite, compile, items};

const PARTICLES: &str = include_str!("../../../scripts/layout/particles/particles.c");
const HOT_FIELDS: [&str; 4] = ["x", "y", "z", "mass"];

/// The JSON report, after checking that every layout in it is a valid one.
#[track_caller]
fn layout(binary: &Path) -> Value {
    let report = boltlite(&[&"layout", &binary, &"--format", &"json"])
        .success()
        .json();
    for allocation in items(&report["allocations"]) {
        let mut spans = Vec::new();
        for bin in items(&allocation["bins"]) {
            // A run of bit-fields may start anywhere, and take a byte less than it did.
            let (offset, size) = (number(&bin["new_offset"]), number(&bin["size"]));
            spans.push((offset, offset + size.min(1)));
        }
        spans.sort_unstable();
        assert!(
            spans.windows(2).all(|pair| pair[0].1 <= pair[1].0),
            "{allocation:#}"
        );
        if allocation["verdict"] == "reorder" {
            assert!(
                spans
                    .iter()
                    .all(|span| span.1 <= number(&allocation["new_size"])),
                "{allocation:#}"
            );
            assert!(number(&allocation["new_size"]) <= number(&allocation["size"]));
        }
    }
    report
}

#[track_caller]
fn layout_of(source: &str, flags: &[&str]) -> Value {
    layout(&compile(&[("main.c", source)], flags).path())
}

/// The one type of this name.
#[track_caller]
fn find<'r>(report: &'r Value, name: &str) -> &'r Value {
    let is_wanted = |it: &&Value| it["kind"] == "type" && it["name"] == name;
    match items(&report["allocations"])
        .iter()
        .filter(is_wanted)
        .collect::<Vec<_>>()[..]
    {
        [only] => only,
        _ => panic!("not exactly one `{name}` in {report}"),
    }
}

#[track_caller]
fn bin<'r>(allocation: &'r Value, name: &str) -> &'r Value {
    let found = items(&allocation["bins"])
        .iter()
        .find(|bin| bin["name"] == name);
    found.unwrap_or_else(|| panic!("no bin `{name}` in {allocation:#}"))
}

#[track_caller]
fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("{value} is not a number"))
}

/// One numeric key of each bin.
fn column(allocation: &Value, key: &str) -> Vec<u64> {
    items(&allocation["bins"])
        .iter()
        .map(|bin| number(&bin[key]))
        .collect()
}

/// Checks that the fields are read, lie in a cache line each, and are advised into one.
#[track_caller]
fn assert_gathered(allocation: &Value, fields: &[&str]) {
    let lines = |key| {
        fields
            .iter()
            .map(|field| number(&bin(allocation, field)[key]) / 64)
            .collect::<BTreeSet<_>>()
    };
    assert!(
        fields
            .iter()
            .all(|field| number(&bin(allocation, field)["reads"]) > 0),
        "{allocation:#}"
    );
    assert_eq!(
        (lines("offset").len(), lines("new_offset").len()),
        (fields.len(), 1),
        "{allocation:#}"
    );
}

#[track_caller]
fn assert_left_alone(allocation: &Value, verdict: &str, reason: &str) {
    assert_eq!(allocation["verdict"], verdict, "{allocation:#}");
    assert!(
        allocation["reason"]
            .as_str()
            .is_some_and(|text| text.contains(reason)),
        "{allocation:#}"
    );
    assert_eq!(
        column(allocation, "offset"),
        column(allocation, "new_offset")
    );
    assert_eq!(allocation["size"], allocation["new_size"]);
    assert!(allocation["declaration"].is_null() && allocation["command"].is_null());
}
