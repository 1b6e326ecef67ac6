//! Layout advice for the terminal.

use std::io::{self, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};

use super::picture::{CELL, picture};
use crate::field_order::{Allocation, AllocationKind, Layouts, Refusal, Verdict};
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
    // An object of a known type only repeats its type's advice, unless it can shrink.
    let has_type = layouts
        .allocations
        .iter()
        .any(|it| it.kind == AllocationKind::Type);
    let is_news = |it: &&Allocation| {
        let is_own = is_selected || it.verdict != Verdict::Refused(Refusal::Foreign);
        let shrinks = || it.bins.iter().any(|bin| bin.new_offset.is_none());
        is_own && (it.type_name.is_none() || !has_type || shrinks())
    };
    let (advised, others): (Vec<_>, Vec<_>) = layouts
        .allocations
        .iter()
        .filter(is_news)
        .partition(|it| it.verdict == Verdict::Reorder);
    writeln!(
        out,
        "{BOLD}{}{BOLD:#}: advice for {} of {}",
        path(binary),
        number(advised.len() as u64),
        counted((advised.len() + others.len()) as u64, "allocation")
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
    if !layouts.has_debug_info {
        writeln!(
            out,
            "there is no DWARF, so there are no types and fields have no names; build with -g or pass --debug-file"
        )?;
    }
    let explained = advised
        .iter()
        .chain(others.iter().filter(|_| is_selected))
        .take(top);
    for (rank, allocation) in explained.enumerate() {
        explain(out, rank + 1, allocation)?;
    }
    if advised.len() > top {
        writeln!(
            out,
            "\n{DIM}and {} more with advice; see --top{DIM:#}",
            number((advised.len() - top) as u64)
        )?;
    }
    if !is_selected && !others.is_empty() && top > 0 {
        writeln!(out, "\n{BOLD}no advice{BOLD:#}, most used first:")?;
        for other in others.iter().take(top) {
            writeln!(
                out,
                "  {}: {}",
                title(other),
                other.verdict.reason().unwrap_or_default()
            )?;
        }
        if others.len() > top {
            writeln!(
                out,
                "  {DIM}and {} more{DIM:#}",
                number((others.len() - top) as u64)
            )?;
        }
    }
    if !advised.is_empty() && top > 0 {
        writeln!(
            out,
            "\n{DIM}Each character is {CELL} bytes: # hot, + used, . not seen in use. Advice may be wrong where"
        )?;
        writeln!(
            out,
            "the order is part of a file format or an interface, or initialisers or other code count on it.\n\
             clang-reorder-fields silently declines `int a, b;`, `#if` and macros of several fields; then copy the declaration.{DIM:#}"
        )?;
    }
    Ok(())
}

fn title(allocation: &Allocation) -> String {
    let type_name = allocation
        .type_name
        .as_ref()
        .map(|name| format!("{name}, "))
        .unwrap_or_default();
    let size = if allocation.size == 0 {
        String::new()
    } else {
        format!(" ({type_name}{})", counted(allocation.size, "byte"))
    };
    format!(
        "{} {}{size}",
        allocation.kind.as_str(),
        allocation.display_name
    )
}

fn explain(out: &mut impl Write, rank: usize, allocation: &Allocation) -> io::Result<()> {
    let file = allocation
        .file
        .as_ref()
        .map(|file| format!(" in {file}"))
        .unwrap_or_default();
    writeln!(out, "\n{BOLD}{rank}. {}{BOLD:#}{file}", title(allocation))?;
    let [before, after] = allocation.hot_lines();
    let touched = format!(
        "hot accesses touch {}",
        counted(before.len() as u64, "cache line")
    );
    let mut pictures = vec![(
        "before",
        picture(allocation, allocation.size, &before, |bin| Some(bin.offset)),
    )];
    if let Some(reason) = allocation.verdict.reason() {
        writeln!(out, "   no advice: {reason}\n   {touched}")?;
        pictures[0].0 = "lines";
    } else {
        let percent = 100.0 * allocation.gain() as f64 / allocation.cost as f64;
        writeln!(out, "   {touched}, and would touch {}", after.len())?;
        writeln!(
            out,
            "   expected gain: {} of {} line touches ({percent:.0}%)",
            number(allocation.gain()),
            number(allocation.cost)
        )?;
        if allocation.new_size < allocation.size {
            writeln!(
                out,
                "   it shrinks to {}",
                counted(allocation.new_size, "byte")
            )?;
        }
        pictures.push((
            "after",
            picture(allocation, allocation.new_size, &after, |bin| {
                bin.new_offset
            }),
        ));
    }
    if allocation.escapes && allocation.kind != AllocationKind::Type {
        writeln!(
            out,
            "   it escapes the analysis, so it may have more uses than these"
        )?;
    }
    writeln!(
        out,
        "   {:.1}% of the accesses in the functions that use it are attributed\n",
        100.0 * allocation.coverage.share()
    )?;
    for (label, picture) in pictures {
        writeln!(
            out,
            "   {label:6}  {}",
            picture.trim_end().replace('#', &format!("{HOT}#{HOT:#}"))
        )?;
    }
    writeln!(out)?;
    list_bins(out, allocation)?;
    if let Some(declaration) = &allocation.declaration {
        writeln!(out, "\n{declaration}")?;
    }
    allocation
        .command
        .iter()
        .try_for_each(|command| writeln!(out, "\n{command}"))
}

/// The heaviest bins in their new order. A declaration lists the rest.
fn list_bins(out: &mut impl Write, allocation: &Allocation) -> io::Result<()> {
    let mut bins: Vec<_> = allocation
        .bins
        .iter()
        .filter(|bin| bin.is_hot || allocation.declaration.is_none())
        .collect();
    bins.sort_by_key(|bin| std::cmp::Reverse(bin.weight));
    let left_out = bins.split_off(bins.len().min(MAX_BINS_LISTED)).len();
    bins.sort_by_key(|bin| (bin.new_offset.is_none(), bin.new_offset));
    writeln!(
        out,
        "   {DIM}offset     new   size          reads         writes{DIM:#}"
    )?;
    for bin in bins {
        let new = bin
            .new_offset
            .map_or("unused".to_owned(), |offset| offset.to_string());
        let (reads, writes, name) = (
            number(bin.reads),
            number(bin.writes),
            bin.name.as_deref().unwrap_or_default(),
        );
        let row = format!(
            "{:>6} {new:>7} {:>6} {reads:>14} {writes:>14}  {name}",
            bin.offset, bin.size
        );
        writeln!(out, "   {}", row.trim_end())?;
    }
    if left_out > 0 {
        writeln!(
            out,
            "   {DIM}and {left_out} lighter; see --format json{DIM:#}"
        )?;
    }
    Ok(())
}
