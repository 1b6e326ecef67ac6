//! How well the program was split, as text.

use std::io::{self, Write};

use super::{Execution, total};
use crate::analysis::context::BinaryContext;
use crate::profile::splitting::{Footprint, PartUsage};
use crate::report::text::{BOLD, DIM, abridged, bytes, counted, number, percent};
use crate::symbols::names::FunctionKind;

/// The length of each list in text. JSON has them whole.
const MAX_LISTED: usize = 5;

pub(crate) fn write(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    execution: &Execution,
) -> io::Result<()> {
    let (splitting, shares) = (&execution.splitting, execution.shares(context));
    let name = |part: &PartUsage| abridged(&context.function(part.function).display_name());
    let ran = counted(splitting.parts.len() as u64, "part");
    write!(out, "\n{BOLD}profile{BOLD:#}: {ran} ran")?;
    if let Some(caveat) = execution.caveat() {
        write!(out, "; {caveat}")?;
    }
    let [main, warm, cold] = [shares.main, shares.warm, shares.cold].map(percent);
    let unsplit = percent(shares.unsplit);
    write!(
        out,
        "\n  execution       {main} main ({unsplit} not split), {warm} warm, {cold} cold"
    )?;
    let others = [
        (shares.part, "block sections"),
        (shares.original, "old copies"),
        (shares.plt, "PLT stubs"),
    ];
    for (share, what) in others.into_iter().filter(|it| it.0 > 0.0) {
        write!(out, ", {} {what}", percent(share))?;
    }
    writeln!(out)?;

    let running = splitting.running_cold_fragments();
    let kinds = context.functions().map(|it| it.kind());
    let cold = kinds.filter(|&kind| kind == FunctionKind::Cold).count() as u64;
    let (count, all) = (number(running.len() as u64), counted(cold, "cold fragment"));
    writeln!(out, "  running cold    {count} of {all}")?;
    write_list(out, &running, |part| {
        let words = format!("{}, entered {}", name(part), counted(part.entries, "time"));
        (percent(part.share), words)
    })?;

    let mut hot = splitting.hot_parts();
    let idle = total(hot.iter().map(|part| part.idle_bytes));
    let size = total(hot.iter().map(|part| part.executed_bytes)) + idle;
    let share = percent(idle as f64 / size.max(1) as f64);
    let (idle, size) = (bytes(idle), bytes(size));
    writeln!(
        out,
        "  idle bytes      {idle} of the {size} in hot parts never ran ({share})"
    )?;
    hot.retain(|part| part.idle_bytes > 0);
    write_list(out, &hot, |part| {
        let size = bytes(part.idle_bytes + part.executed_bytes);
        let words = format!("of {size} in {}", name(part));
        (bytes(part.idle_bytes), words)
    })?;

    let crossed = number(total(splitting.crossings.iter().map(|it| it.count)));
    let edges = counted(splitting.crossings.len() as u64, "edge");
    writeln!(
        out,
        "  crossings       {crossed} between fragments, on {edges}"
    )?;
    write_list(out, &splitting.crossings, |crossing| {
        let [from, to] =
            [crossing.from, crossing.to].map(|it| abridged(&context.describe_address(it)));
        (number(crossing.count), format!("{from} => {to}"))
    })?;

    write_pages(out, "pages", "99% of execution", splitting.hot)?;
    write_pages(out, "", "all that ran", splitting.executed)
}

fn write_list<T>(
    out: &mut impl Write,
    items: &[T],
    row: impl Fn(&T) -> (String, String),
) -> io::Result<()> {
    for (figure, words) in items.iter().take(MAX_LISTED).map(row) {
        writeln!(out, "  {figure:>14}  {words}")?;
    }
    match items.len().saturating_sub(MAX_LISTED) {
        0 => Ok(()),
        more => writeln!(out, "{:18}{DIM}and {} more{DIM:#}", "", number(more as u64)),
    }
}

fn write_pages(out: &mut impl Write, label: &str, what: &str, it: Footprint) -> io::Result<()> {
    writeln!(
        out,
        "  {label:<16}{what}: {} on {} of 4 KiB ({} if packed), {} of 2 MiB",
        bytes(it.bytes),
        counted(it.pages, "page"),
        number(it.packed_pages),
        number(it.huge_pages)
    )
}
