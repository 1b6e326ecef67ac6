//! Layout advice for the terminal.

use std::io::{self, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};

use super::picture::{CELL, picture};
use crate::field_order::{Allocation, Layouts, Refusal, Verdict};
use crate::report::text::{BOLD, DIM, counted, number, path};

const HOT: Style = AnsiColor::Red.on_default().bold();
const MAX_BINS_LISTED: usize = 24;

/// Explains up to `top` allocations, and lists as many that get no advice. If they were asked
/// for by name, those are explained too.
pub(crate) fn write(
    out: &mut impl Write,
    binary: &Path,
    layouts: &Layouts,
    top: usize,
    is_selected: bool,
) -> io::Result<()> {
    write!(out, "{BOLD}{}{BOLD:#}: ", path(binary))?;
    if !layouts.has_debug_info {
        let remedy = "build with -g or pass --debug-file";
        return writeln!(
            out,
            "there is no DWARF, so there are no types to advise on; {remedy}"
        );
    }
    let is_news =
        |it: &&Allocation| is_selected || it.verdict != Verdict::Refused(Refusal::Foreign);
    let listed = layouts.allocations.iter().filter(is_news);
    let (advised, others): (Vec<_>, Vec<_>) = listed.partition(|it| it.verdict == Verdict::Reorder);
    let types = counted((advised.len() + others.len()) as u64, "type");
    writeln!(
        out,
        "advice for {} of {types}",
        number(advised.len() as u64)
    )?;
    let weights = if layouts.is_profiled {
        "the profile"
    } else {
        "loop depth (no --profile)"
    };
    writeln!(
        out,
        "{:.1}% of the accesses other than to plain stack slots are attributed, weighted by {weights}",
        100.0 * layouts.coverage.share()
    )?;
    let explained = advised.iter().chain(others.iter().filter(|_| is_selected));
    for (rank, allocation) in (1..).zip(explained.take(top)) {
        explain(out, rank, allocation)?;
    }
    let beyond_top = |count: usize| (count > top).then(|| number((count - top) as u64));
    if let Some(more) = beyond_top(advised.len()) {
        writeln!(out, "\n{DIM}and {more} more with advice; see --top{DIM:#}")?;
    }
    if !is_selected && !others.is_empty() && top > 0 {
        writeln!(out, "\n{BOLD}no advice{BOLD:#}, most used first:")?;
        for other in others.iter().take(top) {
            let reason = other.verdict.reason().unwrap_or_default();
            writeln!(out, "  {}: {reason}", title(other))?;
        }
        if let Some(more) = beyond_top(others.len()) {
            writeln!(out, "  {DIM}and {more} more{DIM:#}")?;
        }
    }
    if !advised.is_empty() && top > 0 {
        writeln!(
            out,
            "\n{DIM}Each character is {CELL} bytes: # hot, + used, . not seen in use. The binary does not show every way in which\n\
             code can count on an order: positional initialisers, `offsetof` and structured bindings leave no trace. Test the result.\n\
             clang-reorder-fields silently declines `int a, b;`, `#if` and macros of several fields; then copy the declaration.{DIM:#}"
        )?;
    }
    Ok(())
}

fn title(allocation: &Allocation) -> String {
    let padding = match allocation.padding()[0] {
        0 => String::new(),
        bytes => format!(", {} of padding", number(bytes)),
    };
    let size = counted(allocation.size, "byte");
    format!("type {} ({size}{padding})", allocation.display_name)
}

fn explain(out: &mut impl Write, rank: usize, allocation: &Allocation) -> io::Result<()> {
    write!(out, "\n{BOLD}{rank}. {}{BOLD:#}", title(allocation))?;
    match &allocation.file {
        Some(file) => writeln!(out, " in {file}")?,
        None => writeln!(out)?,
    }
    let [before, after] = allocation.hot_lines();
    let lines = counted(before.len() as u64, "cache line");
    let touched = format!("hot accesses touch {lines}");
    let old = picture(allocation, allocation.size, &before, |bin| bin.offset);
    let pictures = if let Some(reason) = allocation.verdict.reason() {
        writeln!(out, "   no advice: {reason}\n   {touched}")?;
        vec![("lines", old)]
    } else {
        let percent = 100.0 * allocation.gain() as f64 / allocation.cost as f64;
        let [gain, cost] = [allocation.gain(), allocation.cost].map(number);
        writeln!(out, "   {touched}, and would touch {}", after.len())?;
        writeln!(
            out,
            "   expected gain: {gain} of {cost} line touches ({percent:.0}%)"
        )?;
        let size = allocation.new_size;
        if size < allocation.size {
            writeln!(out, "   it shrinks to {}", counted(size, "byte"))?;
        }
        let new = picture(allocation, size, &after, |bin| bin.new_offset);
        vec![("before", old), ("after", new)]
    };
    writeln!(
        out,
        "   {:.1}% of the accesses in the functions that use it are attributed\n",
        100.0 * allocation.coverage.share()
    )?;
    for (label, picture) in pictures {
        let picture = picture.trim_end().replace('#', &format!("{HOT}#{HOT:#}"));
        writeln!(out, "   {label:6}  {picture}")?;
    }
    writeln!(out)?;
    list_bins(out, allocation)?;
    if let Some(declaration) = &allocation.declaration {
        writeln!(out, "\n{declaration}")?;
    }
    if let Some(caution) = allocation.caution {
        writeln!(out, "\nApply it by hand: {caution}.")?;
    }
    match &allocation.command {
        Some(command) => writeln!(out, "\n{command}"),
        None => Ok(()),
    }
}

/// The heaviest bins, and those before a hole, in their new order. A declaration lists the rest.
fn list_bins(out: &mut impl Write, allocation: &Allocation) -> io::Result<()> {
    let mut bins = Vec::from_iter(&allocation.bins);
    let is_declared = allocation.declaration.is_some();
    bins.retain(|bin| bin.is_hot || bin.hole > 0 || !is_declared);
    bins.sort_by_key(|bin| std::cmp::Reverse(bin.weight));
    // Without a declaration, only this table gives the order.
    let left_out = match allocation.verdict {
        Verdict::Reorder if !is_declared => 0,
        _ => bins.len().saturating_sub(MAX_BINS_LISTED),
    };
    bins.truncate(bins.len() - left_out);
    bins.sort_by_key(|bin| bin.new_offset);
    writeln!(
        out,
        "   {DIM}offset     new   size  hole          reads         writes{DIM:#}"
    )?;
    for bin in bins {
        let hole = match bin.hole {
            0 => String::new(),
            bytes => bytes.to_string(),
        };
        let (reads, writes) = (number(bin.reads), number(bin.writes));
        writeln!(
            out,
            "   {:>6} {:>7} {:>6} {hole:>5} {reads:>14} {writes:>14}  {}",
            bin.offset, bin.new_offset, bin.size, bin.name
        )?;
    }
    if left_out > 0 {
        writeln!(
            out,
            "   {DIM}and {left_out} lighter; see --format json{DIM:#}"
        )?;
    }
    Ok(())
}
