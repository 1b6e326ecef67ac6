//! The long explanation of each code, taken from the page of findings.

use std::io::{self, Write};

use super::text::{BOLD, severity_style};
use crate::analysis::checks::Code;

const PAGE: &str = include_str!("../../docs/findings.md");

/// The code's section of the page, as Markdown without its heading.
pub(crate) fn section(code: Code) -> &'static str {
    let heading = format!("### `{}`", code.as_str());
    let (_, rest) = PAGE.split_once(&heading).expect("every code has a section");
    rest.split_once("\n##").map_or(rest, |(own, _)| own).trim()
}

/// The section's first line, which is one sentence.
pub(crate) fn synopsis(code: Code) -> &'static str {
    section(code).lines().next().unwrap_or_default()
}

pub(crate) fn write_section(out: &mut impl Write, code: Code) -> io::Result<()> {
    write_heading(out, code)?;
    writeln!(out)?;
    let mut is_example = false;
    for line in section(code).lines() {
        if line.starts_with("```") {
            is_example = !is_example;
        } else if is_example {
            writeln!(out, "    {line}")?;
        } else if let Some((lead, rest)) =
            line.strip_prefix("**").and_then(|it| it.split_once("**"))
        {
            writeln!(out, "{BOLD}{lead}{BOLD:#}{rest}")?;
        } else {
            writeln!(out, "{line}")?;
        }
    }
    Ok(())
}

pub(crate) fn write_index(out: &mut impl Write) -> io::Result<()> {
    for &code in Code::ALL {
        write_heading(out, code)?;
        writeln!(out, "    {}", synopsis(code))?;
    }
    Ok(())
}

fn write_heading(out: &mut impl Write, code: Code) -> io::Result<()> {
    let (style, severity) = (severity_style(code.severity()), code.severity().as_str());
    writeln!(out, "{style}{severity}[{}]{style:#}", code.as_str())
}
