//! The summary of an analysis, followed by its findings.

use std::fmt;
use std::io::{self, Write};

use super::diagnostic::diagnostics;
use super::diagnostic_text::{write_diagnostic, write_diagnostics};
use super::execution::{self, Execution};
use super::levels::{FindingCounts, Levels};
use super::text::{self, BOLD, counted, number};
use crate::analysis::checks::Severity;
use crate::analysis::context::BinaryContext;

/// Findings below `least` are counted, but not listed.
pub(crate) fn write(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    execution: Option<&Execution>,
    levels: &Levels,
    least: Severity,
) -> io::Result<()> {
    write_summary(out, context)?;
    let counts = levels.count(context);
    let hint = if counts.notes > 0 && least > Severity::Note {
        " (--notes lists them)"
    } else {
        ""
    };
    writeln!(out, "  findings        {counts}{hint}")?;
    if let Some(execution) = execution {
        execution::text::write(out, context, execution)?;
    }
    let listed = levels.at_least(context, least);
    write_diagnostics(out, context, &diagnostics(context, listed, least))
}

/// Only the findings, each followed by an empty line.
pub(crate) fn write_findings(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    levels: &Levels,
    least: Severity,
) -> io::Result<()> {
    for diagnostic in diagnostics(context, levels.at_least(context, least), least) {
        let mut text = Vec::new();
        write_diagnostic(&mut text, context, &diagnostic)?;
        out.write_all(text.trim_ascii_start())?;
        writeln!(out)?;
    }
    Ok(())
}

/// What a run over a directory came to.
#[derive(Default)]
pub(crate) struct Total {
    pub binaries: u64,
    pub failures: u64,
    pub passed_over: u64,
    pub findings: FindingCounts,
}

impl fmt::Display for Total {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = if self.binaries == 1 {
            "binary"
        } else {
            "binaries"
        };
        let (binaries, findings) = (number(self.binaries), self.findings);
        write!(out, "{BOLD}total{BOLD:#}: {binaries} {noun}, {findings}")?;
        if self.failures > 0 {
            write!(out, "; {} not analysed", counted(self.failures, "file"))?;
        }
        if self.passed_over > 0 {
            write!(
                out,
                "; {} passed over",
                counted(self.passed_over, "other file")
            )?;
        }
        Ok(())
    }
}

/// `x86-64, with symbols, rewritten by BOLT`
pub(super) fn provenance(context: &BinaryContext<'_>) -> String {
    let image = &context.program().image;
    let symbols = match context.binary().debug_path() {
        Some(path) => format!("symbols from {}", text::path(path)),
        None if image.symbols.is_empty() => "stripped".to_owned(),
        None => "with symbols".to_owned(),
    };
    let rewritten = if image.is_bolt_output() {
        ", rewritten by BOLT"
    } else {
        ""
    };
    format!("{}, {symbols}{rewritten}", context.architecture())
}

fn write_summary(out: &mut impl Write, context: &BinaryContext<'_>) -> io::Result<()> {
    let (summary, file) = (context.summary(), text::path(context.binary().path()));
    writeln!(out, "{BOLD}{file}{BOLD:#}: {}", provenance(context))?;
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
    let stubs = summary.plt.count;
    row(
        "functions",
        summary.main.count + stubs,
        &[(stubs, "PLT stubs")],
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
    )?;
    let share = summary.analyzed_bytes as f64 / summary.code_bytes.max(1) as f64;
    let (share, size) = (text::percent(share), text::bytes(summary.code_bytes));
    writeln!(out, "  analysed        {share} of {size} of code")?;
    if summary.original.count > 0 {
        let (count, size) = (
            number(summary.original.count),
            text::bytes(summary.original.bytes),
        );
        writeln!(
            out,
            "  old copies      {count} ({size} that BOLT left behind; in no other total)"
        )?;
    }
    Ok(())
}
