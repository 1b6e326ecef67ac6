//! The summary of an analysis, followed by its findings.

use std::fmt;
use std::io::{self, Write};

use super::diagnostic_text::{write_diagnostic, write_diagnostics};
use super::execution::{self, Execution};
use super::levels::{FindingCounts, Levels};
use super::text::{self, BOLD, counted, number};

use crate::analysis::context::BinaryContext;

pub(crate) fn write(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    execution: Option<&Execution>,
    levels: &Levels,
) -> io::Result<()> {
    write_summary(out, context)?;
    let counts = levels.count(context);
    let hides_notes = counts.notes > 0 && !levels.lists_notes;
    let hint = if hides_notes {
        " (--notes lists them)"
    } else {
        ""
    };
    writeln!(out, "  findings        {counts}{hint}")?;
    if let Some(execution) = execution {
        execution::text::write(out, context, execution)?;
    }
    write_diagnostics(out, context, &levels.diagnostics(context))
}

/// Only the findings, each followed by an empty line.
pub(crate) fn write_findings(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    levels: &Levels,
) -> io::Result<()> {
    for diagnostic in levels.diagnostics(context) {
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
        match self.passed_over {
            0 => Ok(()),
            count => write!(out, "; {} passed over", counted(count, "other file")),
        }
    }
}

/// `x86-64, with symbols, rewritten by BOLT`
pub(super) fn provenance(context: &BinaryContext<'_>) -> String {
    let image = context.image();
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
    let fragments = [
        (summary.cold.count, "cold"),
        (summary.warm.count, "warm"),
        (summary.part.count, "block sections"),
    ];
    let stubs = [(summary.plt.count, "PLT stubs")];
    let guessed = [(summary.guessed_jump_tables, "of guessed size")];
    let rows: [(_, _, &[_]); _] = [
        ("functions", summary.main.count + summary.plt.count, &stubs),
        (
            "fragments",
            fragments.iter().map(|it| it.0).sum(),
            &fragments,
        ),
        ("split families", summary.split_families, &[]),
        ("instructions", summary.instructions, &[]),
        ("blocks", summary.blocks, &[]),
        ("jump tables", summary.jump_tables, &guessed),
        ("landing pads", summary.landing_pads, &[]),
    ];
    for (label, total, parts) in rows {
        write!(out, "  {label:<16}{}", number(total))?;
        let parts = parts.iter().filter(|part| part.0 > 0);
        let parts = Vec::from_iter(parts.map(|(count, what)| format!("{} {what}", number(*count))));
        match parts.is_empty() {
            true => writeln!(out)?,
            false => writeln!(out, " ({})", parts.join(", "))?,
        }
    }
    let [jumps, unresolved] = [summary.indirect_jumps, summary.unresolved_jumps].map(number);
    writeln!(out, "  indirect jumps  {jumps} ({unresolved} unresolved)")?;
    let share = summary.analyzed_bytes as f64 / summary.code_bytes.max(1) as f64;
    let (share, size) = (text::percent(share), text::bytes(summary.code_bytes));
    writeln!(out, "  analysed        {share} of {size} of code")?;
    let copies = summary.original;
    if copies.count > 0 {
        let (count, size) = (number(copies.count), text::bytes(copies.bytes));
        writeln!(
            out,
            "  old copies      {count} ({size} that BOLT left behind; in no other total)"
        )?;
    }
    Ok(())
}
