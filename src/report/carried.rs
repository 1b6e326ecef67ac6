//! What `boltlite match` says of a profile that it carried.

use std::io::{self, Write};

use super::json;
use super::text::{BOLD, DIM, counted, number};
use crate::profile::stale::{Evidence, Level, Summary, Uncounted};
use crate::symbols::names::demangle;

pub(crate) fn write_json(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    json::write_document(out, summary)
}

/// How many of the functions without counts are named.
const LISTED: usize = 5;
/// Every program has a few in its start-up code, which weigh nothing.
const MIN_LISTED_SHARE: f64 = 1e-4;

pub(crate) fn write_text(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    write_weights(out, summary)?;
    write_functions(out, summary)?;
    write_losses(out, summary)
}

/// A weight's share of the old profile's, together with what that is estimated to have missed.
fn share(summary: &Summary, weight: u64) -> String {
    let whole = summary.total as f64 + uncounted_weight(summary) as f64;
    format!("{:5.1}%", 100.0 * weight as f64 / whole.max(1.0))
}

fn uncounted_weight(summary: &Summary) -> u64 {
    let weights = summary.uncounted.iter().map(|function| function.weight);
    weights.fold(0, u64::saturating_add)
}

fn notable_uncounted(summary: &Summary) -> &[Uncounted] {
    let is_notable = |it: &Uncounted| it.weight as f64 >= MIN_LISTED_SHARE * summary.total as f64;
    &summary.uncounted[..summary.uncounted.partition_point(is_notable).min(LISTED)]
}

fn shown(name: &str) -> String {
    if name.is_empty() {
        "(unnamed)".into()
    } else {
        demangle(name.as_bytes())
    }
}

fn write_weights(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let basis = match summary.samples {
        Some(samples) => counted(samples, "sample"),
        None if summary.is_inferred => "sampled and counted profiles".into(),
        None => counted(summary.total, "block execution"),
    };
    writeln!(out, "{BOLD}Weight{BOLD:#} of {basis}")?;
    let levels = summary.carried.iter().map(|(level, &weight)| {
        let label = match level {
            Level::Strict => "carried by the strict hash",
            Level::Opcode => "carried by the opcode hash",
            Level::Call => "carried by the call hash",
            Level::Loose => "carried by the loose hash",
            Level::Similar => "carried by similar code and neighbours",
        };
        (weight, label)
    });
    let estimated = "estimated, in functions that the profile has no counts for";
    let is_notable = !notable_uncounted(summary).is_empty();
    let uncounted = is_notable.then(|| (uncounted_weight(summary), estimated));
    let rest = [
        (summary.inferred, "inferred from flow"),
        (summary.lost, "lost"),
    ];
    for (weight, label) in levels.chain(rest).chain(uncounted) {
        writeln!(out, "  {}  {label}", share(summary, weight))?;
    }
    Ok(())
}

fn write_functions(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let functions = &summary.functions;
    let profiled = number(functions.profiled as u64);
    writeln!(out, "{BOLD}Functions{BOLD:#}: {profiled} with counts")?;
    let paired = functions.paired.iter().map(|(evidence, &count)| {
        let label = match evidence {
            Evidence::Name => "paired by name",
            Evidence::StableName => "paired by stable name",
            Evidence::Content => "paired by content",
            Evidence::CallGraph => "paired by callers and callees",
            Evidence::Similarity => "paired by similarity",
        };
        (count, label)
    });
    let others = [
        (functions.inlined, "found inside their callers"),
        (functions.lost, "lost"),
        (
            functions.from_call_sites,
            "more, given counts by their call sites",
        ),
    ];
    for (count, label) in paired.chain(others).filter(|row| row.0 > 0) {
        writeln!(out, "  {:>6}  {label}", number(count as u64))?;
    }
    Ok(())
}

fn write_losses(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    if !summary.losses.is_empty() {
        writeln!(out, "{BOLD}Largest losses{BOLD:#}")?;
        writeln!(out, "{DIM}    lost  inferred{DIM:#}")?;
    }
    for loss in &summary.losses {
        let [lost, inferred] = [loss.lost, loss.inferred].map(|weight| share(summary, weight));
        writeln!(out, "  {lost}    {inferred}  {}", shown(&loss.name))?;
    }
    let uncounted = notable_uncounted(summary);
    if !uncounted.is_empty() {
        writeln!(out, "{BOLD}Called, but without counts{BOLD:#}")?;
        writeln!(out, "{DIM}estimate          calls{DIM:#}")?;
    }
    for function in uncounted {
        let (weight, calls) = (share(summary, function.weight), number(function.calls));
        writeln!(out, "  {weight}  {calls:>13}  {}", shown(&function.name))?;
    }
    Ok(())
}
