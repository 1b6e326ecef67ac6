//! What the text formats share. Styles are always written; the output stream drops them if need be.

use std::path::Path;

use anstyle::{AnsiColor, Style};

use crate::checks::Severity;
use crate::names;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GUTTER: Style = AnsiColor::Blue.on_default().bold();

pub(crate) fn severity_style(severity: Severity) -> Style {
    match severity {
        Severity::Error => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Note => AnsiColor::Cyan,
    }
    .on_default()
    .bold()
}

/// `1,234,567`
pub(crate) fn number(value: u64) -> String {
    indicatif::HumanCount(value).to_string()
}

/// `1.50 MiB`
pub(crate) fn bytes(value: u64) -> String {
    indicatif::HumanBytes(value).to_string()
}

/// `1 error`, `2 errors`
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        number(count),
        if count == 1 { "" } else { "s" }
    )
}

pub(crate) fn path(path: &Path) -> String {
    names::printable(path.as_os_str().as_encoded_bytes()).into_owned()
}
