//! The long explanation of each code, taken from the manual's pages.

use std::io::{self, Write};

use super::text::{BOLD, severity_style};
use crate::analysis::checks::{Code, Severity};
use crate::preflight::Rule;
use crate::verify;

const FINDINGS_PAGE: &str = include_str!("../../docs/findings.md");
const PREFLIGHT_PAGE: &str = include_str!("../../docs/preflight.md");
const VERIFY_PAGE: &str = include_str!("../../docs/verify.md");

/// The code's section of the page, as Markdown without its heading.
fn section_of(page: &'static str, code: &str) -> &'static str {
    let heading = format!("### `{code}`");
    let (_, rest) = page.split_once(&heading).expect("every code has a section");
    rest.split_once("\n##").map_or(rest, |(own, _)| own).trim()
}

pub(crate) fn section(code: Code) -> &'static str {
    section_of(FINDINGS_PAGE, code.as_str())
}

/// The section's first line, which is one sentence.
pub(crate) fn synopsis(code: Code) -> &'static str {
    section(code).lines().next().unwrap_or_default()
}

/// The codes of `analyze`, `preflight` and `verify`.
pub(crate) fn codes() -> impl Iterator<Item = &'static str> {
    (Code::ALL.iter().map(|code| code.as_str()))
        .chain(Rule::all().map(|rule| rule.code))
        .chain(verify::Code::ALL.iter().map(|code| code.as_str()))
}

/// Writes what `name` means to each command that has such a code.
pub(crate) fn write_explanation(out: &mut impl Write, name: &str) -> io::Result<()> {
    if let Some(&code) = Code::ALL.iter().find(|it| it.as_str() == name) {
        write_heading(out, code.severity(), name)?;
        write_markdown(out, section(code))?;
    }
    if let Some(rule) = Rule::all().find(|it| it.code == name) {
        write_rule(out, rule)?;
    }
    if let Some(code) = verify::Code::ALL.iter().find(|it| it.as_str() == name) {
        write_heading(out, code.severity(), name)?;
        write_markdown(out, section_of(VERIFY_PAGE, name))?;
    }
    Ok(())
}

fn write_markdown(out: &mut impl Write, text: &str) -> io::Result<()> {
    writeln!(out)?;
    let mut is_example = false;
    for line in text.lines() {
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

fn write_rule(out: &mut impl Write, rule: &Rule) -> io::Result<()> {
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
    writeln!(out, "\n{BOLD}Of `verify`:{BOLD:#}")?;
    for code in verify::Code::ALL {
        write_heading(out, code.severity(), code.as_str())?;
        writeln!(out, "    {}", code.synopsis())?;
    }
    Ok(())
}

fn write_heading(out: &mut impl Write, severity: Severity, code: &str) -> io::Result<()> {
    let style = severity_style(severity);
    writeln!(out, "{style}{}[{code}]{style:#}", severity.as_str())
}
