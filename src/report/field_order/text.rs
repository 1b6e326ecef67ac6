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
    if !layouts.has_debug_info {
        let remedy = "build with -g or pass --debug-file";
        return writeln!(
            out,
            "{BOLD}{}{BOLD:#}: there is no DWARF, so there are no types to advise on; {remedy}",
            path(binary)
        );
    }
    let is_news =
        |it: &&Allocation| is_selected || it.verdict != Verdict::Refused(Refusal::Foreign);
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
        counted((advised.len() + others.len()) as u64, "type")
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
    format!(
        "type {} ({}{padding})",
        allocation.display_name,
        counted(allocation.size, "byte")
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
        picture(allocation, allocation.size, &before, |bin| bin.offset),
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
    if let Some(caution) = allocation.caution {
        writeln!(out, "\nApply it by hand: {caution}.")?;
    }
    allocation
        .command
        .iter()
        .try_for_each(|command| writeln!(out, "\n{command}"))
}

/// The heaviest bins, and those before a hole, in their new order. A declaration lists the rest.
fn list_bins(out: &mut impl Write, allocation: &Allocation) -> io::Result<()> {
    let mut bins: Vec<_> = allocation.bins.iter().zip(allocation.holes()).collect();
    let is_order_given = allocation.verdict == Verdict::Reorder && allocation.declaration.is_none();
    bins.retain(|&(bin, hole)| bin.is_hot || hole > 0 || allocation.declaration.is_none());
    bins.sort_by_key(|(bin, _)| std::cmp::Reverse(bin.weight));
    let limit = if is_order_given {
        usize::MAX
    } else {
        MAX_BINS_LISTED
    };
    let left_out = bins.split_off(bins.len().min(limit)).len();
    bins.sort_by_key(|(bin, _)| bin.new_offset);
    writeln!(
        out,
        "   {DIM}offset     new   size  hole          reads         writes{DIM:#}"
    )?;
    for (bin, hole) in bins {
        let hole = if hole > 0 {
            hole.to_string()
        } else {
            String::new()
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
