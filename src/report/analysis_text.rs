//! The summary, and the findings in rustc's manner.

use std::io::{self, Write};

use super::levels::Levels;
use super::text::{self, BOLD, GUTTER, counted, number, severity_style};
use crate::checks::{Finding, Severity};
use crate::context::BinaryContext;

const MOST_SITES_SHOWN: usize = 5;

/// Findings below `least` are counted, but not listed.
pub(crate) fn write(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    levels: &Levels,
    least: Severity,
) -> io::Result<()> {
    write_summary(out, context)?;
    let count = |wanted| {
        levels
            .apply(context)
            .filter(|&(_, severity)| severity == wanted)
            .count() as u64
    };
    let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note].map(count);
    let hint = if notes > 0 && least > Severity::Note {
        " (--notes lists them)"
    } else {
        ""
    };
    writeln!(
        out,
        "  findings        {}, {}, {}{hint}",
        counted(errors, "error"),
        counted(warnings, "warning"),
        counted(notes, "note")
    )?;
    for (finding, severity) in levels
        .apply(context)
        .filter(|&(_, severity)| severity >= least)
    {
        writeln!(out)?;
        write_finding(out, context, finding, severity)?;
    }
    Ok(())
}

fn write_summary(out: &mut impl Write, context: &BinaryContext<'_>) -> io::Result<()> {
    let (summary, image) = (context.summary(), &context.program.image);
    let symbols = match context.binary.debug_path() {
        Some(path) => format!("symbols from {}", text::path(path)),
        None if image.symbols.is_empty() => "stripped".to_owned(),
        None => "with symbols".to_owned(),
    };
    let rewritten = if image.is_bolt_output() {
        ", rewritten by BOLT"
    } else {
        ""
    };
    writeln!(
        out,
        "{BOLD}{}{BOLD:#}: {}, {symbols}{rewritten}",
        text::path(context.binary.path()),
        context.architecture()
    )?;
    let mut row = |label: &str, total: u64, parts: &[(u64, &str)]| {
        let parts: Vec<_> = parts
            .iter()
            .filter(|part| part.0 > 0)
            .map(|(count, what)| format!("{} {what}", number(*count)))
            .collect();
        let detail = if parts.is_empty() {
            String::new()
        } else {
            format!(" ({})", parts.join(", "))
        };
        writeln!(out, "  {label:<16}{}{detail}", number(total))
    };
    let fragments = [
        (summary.cold.count, "cold"),
        (summary.warm.count, "warm"),
        (summary.part.count, "block sections"),
    ];
    let others = [
        (summary.plt.count, "PLT stubs"),
        (summary.original.count, "old copies"),
    ];
    row(
        "functions",
        summary.main.count + summary.plt.count + summary.original.count,
        &others,
    )?;
    row(
        "fragments",
        fragments.iter().map(|part| part.0).sum(),
        &fragments,
    )?;
    row("split families", summary.split_families, &[])?;
    row("instructions", summary.instructions, &[])?;
    row("blocks", summary.blocks, &[])?;
    row(
        "jump tables",
        summary.jump_tables,
        &[(summary.guessed_jump_tables, "of guessed size")],
    )?;
    row("landing pads", summary.landing_pads, &[])?;
    writeln!(
        out,
        "  indirect jumps  {} ({} unresolved)",
        number(summary.indirect_jumps),
        number(summary.unresolved_jumps)
    )
}

pub(crate) fn write_finding(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    finding: &Finding,
    severity: Severity,
) -> io::Result<()> {
    let (words, style) = (context.explain(finding), severity_style(severity));
    writeln!(
        out,
        "{style}{}[{}]{style:#}{BOLD}: {}{BOLD:#}",
        severity.as_str(),
        finding.code.as_str(),
        words.message
    )?;
    let shown = &finding.sites[..finding.sites.len().min(MOST_SITES_SHOWN)];
    let width = shown
        .last()
        .map_or(2, |last| format!("{:#x}", last.from).len());
    let margin = " ".repeat(width);
    let place = context
        .function_containing(finding.address)
        .map(|_| format!(" ({})", context.describe_address(finding.address)));
    writeln!(
        out,
        "{margin}{GUTTER}-->{GUTTER:#} {}:{:#x}{}",
        text::path(context.binary.path()),
        finding.address,
        place.unwrap_or_default()
    )?;
    for site in shown {
        writeln!(out, "{margin} {GUTTER}|{GUTTER:#}")?;
        let instruction = context.program.instruction_text(site.from);
        writeln!(
            out,
            "{GUTTER}{:#width$x} |{GUTTER:#} {instruction}",
            site.from
        )?;
        if site.to != site.from {
            let carets = "^".repeat(instruction.len());
            writeln!(
                out,
                "{margin} {GUTTER}|{GUTTER:#} {style}{carets} leads to {:#x} ({}){style:#}",
                site.to,
                context.describe_address(site.to)
            )?;
        }
    }
    writeln!(out, "{margin} {GUTTER}|{GUTTER:#}")?;
    let hidden = (finding.sites.len() > shown.len()).then(|| {
        format!(
            "and {} like these",
            counted((finding.sites.len() - shown.len()) as u64, "more site")
        )
    });
    for note in hidden.iter().chain(&words.notes) {
        writeln!(
            out,
            "{margin} {GUTTER}={GUTTER:#} {BOLD}note{BOLD:#}: {note}"
        )?;
    }
    writeln!(
        out,
        "{margin} {GUTTER}={GUTTER:#} {BOLD}help{BOLD:#}: {}",
        words.help
    )
}
