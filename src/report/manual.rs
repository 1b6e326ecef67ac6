//! The long explanation of each code, taken from the pages of findings and of preflight.

use std::io::{self, Write};

use super::text::{BOLD, severity_style};
use crate::analysis::checks::{Code, Severity};
use crate::preflight::Rule;

const PAGE: &str = include_str!("../../docs/findings.md");
const PREFLIGHT_PAGE: &str = include_str!("../../docs/preflight.md");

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
    write_heading(out, code.severity(), code.as_str())?;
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

/// What the rule's row in the page's tables says of when it applies.
fn condition(rule: &Rule) -> &'static str {
    let start = format!("\n| `{}` | ", rule.code);
    let (_, rest) = PREFLIGHT_PAGE
        .split_once(&start)
        .expect("every rule has a row");
    rest.split_once(" |").map_or(rest, |(own, _)| own)
}

pub(crate) fn write_rule(out: &mut impl Write, rule: &Rule) -> io::Result<()> {
    write_heading(out, rule.severity(), rule.code)?;
    writeln!(out, "\nOf `preflight`: {}.\n", rule.headline)?;
    let parts = [
        ("When", condition(rule)),
        ("Why", rule.cause),
        ("What to do", rule.help),
    ];
    (parts.iter()).try_for_each(|(lead, text)| writeln!(out, "{BOLD}{lead}:{BOLD:#} {text}."))
}

pub(crate) fn write_index(out: &mut impl Write) -> io::Result<()> {
    for &code in Code::ALL {
        write_heading(out, code.severity(), code.as_str())?;
        writeln!(out, "    {}", synopsis(code))?;
    }
    writeln!(out, "\n{BOLD}Of `preflight`:{BOLD:#}")?;
    for rule in Rule::all() {
        write_heading(out, rule.severity(), rule.code)?;
        writeln!(out, "    {}", rule.headline)?;
    }
    Ok(())
}

fn write_heading(out: &mut impl Write, severity: Severity, code: &str) -> io::Result<()> {
    let style = severity_style(severity);
    writeln!(out, "{style}{}[{code}]{style:#}", severity.as_str())
}
