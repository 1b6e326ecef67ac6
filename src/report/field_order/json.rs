//! Layout advice as JSON.

use std::io::{self, Write};

use serde::Serialize;

use crate::field_order::{Allocation, Bin, Coverage, LINE, Layouts, Verdict};
use crate::report::json::{SCHEMA, Streamed, write_line};

#[derive(Serialize)]
struct Document<A> {
    schema: u32,
    weights: &'static str,
    line_size: u32,
    accesses: Accesses,
    allocations: A,
}

#[derive(Serialize)]
struct Accesses {
    attributed: u64,
    unattributed: u64,
    stack: u64,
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
    bins: Vec<BinEntry<'l>>,
    edges: Vec<EdgeEntry>,
    declaration: Option<&'l str>,
    command: Option<&'l str>,
    caution: Option<&'l str>,
}

#[derive(Serialize)]
struct BinEntry<'l> {
    name: &'l str,
    offset: u32,
    size: u32,
    hole: u32,
    alignment: u32,
    reads: u64,
    writes: u64,
    weight: u64,
    hot: bool,
    pinned: Option<String>,
    new_offset: u32,
}

#[derive(Serialize)]
struct EdgeEntry {
    bins: [u32; 2],
    weight: u64,
}

pub(crate) fn write(out: &mut impl Write, layouts: &Layouts, top: usize) -> io::Result<()> {
    let Coverage {
        attributed,
        unattributed,
        stack,
    } = layouts.coverage;
    let document = Document {
        schema: SCHEMA,
        weights: if layouts.is_profiled {
            "profile"
        } else {
            "loop-depth"
        },
        line_size: LINE,
        accesses: Accesses {
            attributed,
            unattributed,
            stack,
            attributed_share: rounded_share(layouts.coverage),
        },
        allocations: Streamed(|| layouts.allocations.iter().take(top).map(allocation_entry)),
    };
    write_line(out, &document)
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
        bins: allocation
            .bins
            .iter()
            .zip(allocation.holes())
            .map(bin_entry)
            .collect(),
        edges: allocation
            .edges
            .iter()
            .map(|edge| EdgeEntry {
                bins: edge.bins,
                weight: edge.weight,
            })
            .collect(),
        declaration: allocation.declaration.as_deref(),
        command: allocation.command.as_deref(),
        caution: allocation.caution,
    }
}

fn bin_entry((bin, hole): (&Bin, u32)) -> BinEntry<'_> {
    BinEntry {
        name: &bin.name,
        hole,
        offset: bin.offset,
        size: bin.size,
        alignment: bin.alignment,
        reads: bin.reads,
        writes: bin.writes,
        weight: bin.weight,
        hot: bin.is_hot,
        pinned: bin.pin.map(|pin| pin.to_string()),
        new_offset: bin.new_offset,
    }
}
