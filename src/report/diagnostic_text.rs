//! Findings in rustc's manner.

use std::io::{self, Write};

use super::diagnostic::{Diagnostic, place};
use super::text::{self, DIM, GUTTER, severity_style};
use crate::analysis::context::BinaryContext;

/// Each finding after an empty line, then where to read more.
pub(crate) fn write_diagnostics(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    diagnostics: &[Diagnostic],
) -> io::Result<()> {
    for diagnostic in diagnostics {
        write_diagnostic(out, context, diagnostic)?;
    }
    match diagnostics.iter().max_by_key(|it| it.severity) {
        Some(worst) => writeln!(
            out,
            "\nFor the causes and remedies of a finding, run `boltlite explain {}`.",
            worst.code
        ),
        None => Ok(()),
    }
}

pub(super) fn write_diagnostic(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    diagnostic: &Diagnostic,
) -> io::Result<()> {
    let (words, style) = (&diagnostic.words, severity_style(diagnostic.severity));
    text::write_headline(out, diagnostic.severity, diagnostic.code, &words.message)?;
    let last = diagnostic.excerpts.last();
    let width = last.map_or(2, |last| format!("{:#x}", last.address).len());
    let margin = " ".repeat(width);
    let file = text::path(context.binary().path());
    let place = place(context, diagnostic.culprit());
    match diagnostic.source() {
        Some(source) => {
            writeln!(out, "{margin}{GUTTER}-->{GUTTER:#} {source}")?;
            writeln!(out, "{margin}{GUTTER}:::{GUTTER:#} {file}:{place}")?;
        }
        None => writeln!(out, "{margin}{GUTTER}-->{GUTTER:#} {file}:{place}")?,
    }
    let bar = format!("{margin} {GUTTER}|{GUTTER:#}");
    writeln!(out, "{bar}")?;
    for (position, excerpt) in diagnostic.excerpts.iter().enumerate() {
        let (address, instruction, label) = (excerpt.address, &excerpt.instruction, &excerpt.label);
        write!(out, "{GUTTER}{address:#width$x} |{GUTTER:#} {instruction}")?;
        if let Some(source) = excerpt.source.as_ref().filter(|_| position > 0) {
            write!(out, "  {DIM}# {source}{DIM:#}")?;
        }
        let carets = "^".repeat(instruction.len());
        write!(out, "\n{bar} {style}{carets} {label}{style:#}")?;
        if let Some(source) = &excerpt.target_source {
            write!(out, " at {source}")?;
        }
        writeln!(out)?;
    }
    if last.is_some() {
        writeln!(out, "{bar}")?;
    }
    let notes = diagnostic.notes().map(|note| ("note", note));
    for (label, remark) in notes.chain([("help", words.help.clone())]) {
        text::write_remark(out, width, label, &remark)?;
    }
    Ok(())
}
