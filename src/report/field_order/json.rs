//! Layout advice as JSON.

use std::io::{self, Write};

use serde::Serialize;

use crate::field_order::{Allocation, Bin, Coverage, Edge, LINE, Layouts, Verdict};
use crate::report::json::{self, Streamed};

#[derive(Serialize)]
struct Document<A> {
    weights: &'static str,
    line_size: u32,
    accesses: Accesses,
    allocations: A,
}

#[derive(Serialize)]
struct Accesses {
    #[serde(flatten)]
    weights: Coverage,
    attributed_share: f64,
}

#[derive(Serialize)]
struct AllocationEntry<'l> {
    name: &'l str,
    kind: &'static str,
    #[serde(rename = "type")]
    type_name: Option<&'l str>,
    file: Option<&'l str>,
    size: u64,
    new_size: u64,
    padding: u64,
    new_padding: u64,
    escapes: bool,
    verdict: &'static str,
    reason: Option<String>,
    gain: u64,
    cost: u64,
    new_cost: u64,
    hot_lines: Vec<u32>,
    new_hot_lines: Vec<u32>,
    attributed_share: f64,
    bins: &'l [Bin],
    edges: &'l [Edge],
    declaration: Option<&'l str>,
    command: Option<&'l str>,
    caution: Option<&'l str>,
}

pub(crate) fn write(out: &mut impl Write, layouts: &Layouts, top: usize) -> io::Result<()> {
    let document = Document {
        weights: if layouts.is_profiled {
            "profile"
        } else {
            "loop-depth"
        },
        line_size: LINE,
        accesses: Accesses {
            weights: layouts.coverage,
            attributed_share: rounded_share(layouts.coverage),
        },
        allocations: Streamed(|| layouts.allocations.iter().take(top).map(allocation_entry)),
    };
    json::write_document(out, document)
}

fn rounded_share(coverage: Coverage) -> f64 {
    (coverage.share() * 1e4).round() / 1e4
}

fn allocation_entry(allocation: &Allocation) -> AllocationEntry<'_> {
    let [hot_lines, new_hot_lines] = allocation.hot_lines();
    let [padding, new_padding] = allocation.padding();
    AllocationEntry {
        name: &allocation.name,
        kind: "type",
        type_name: None,
        file: allocation.file.as_deref(),
        size: allocation.size,
        new_size: allocation.new_size,
        padding,
        new_padding,
        escapes: true,
        verdict: match allocation.verdict {
            Verdict::Reorder => "reorder",
            Verdict::AlreadyGood => "already-good",
            Verdict::Refused(_) => "refused",
        },
        reason: allocation.verdict.reason(),
        gain: allocation.gain(),
        cost: allocation.cost,
        new_cost: allocation.new_cost,
        hot_lines,
        new_hot_lines,
        attributed_share: rounded_share(allocation.coverage),
        bins: &allocation.bins,
        edges: &allocation.edges,
        declaration: allocation.declaration.as_deref(),
        command: allocation.command.as_deref(),
        caution: allocation.caution,
    }
}
