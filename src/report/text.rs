//! What the text formats share. Styles are always written; the output stream drops them if need be.

use std::io::{self, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};

use crate::analysis::checks::Severity;
use crate::symbols::names;

/// The most characters of a name in a remark or a node.
const WIDTH: usize = 81;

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

/// `warning[code]: headline`, after an empty line.
pub(crate) fn write_headline(
    out: &mut impl Write,
    severity: Severity,
    code: &str,
    headline: &str,
) -> io::Result<()> {
    let (style, level) = (severity_style(severity), severity.as_str());
    writeln!(
        out,
        "\n{style}{level}[{code}]{style:#}{BOLD}: {headline}{BOLD:#}"
    )
}

/// `= help: text`, under a gutter that is `margin` columns wide.
pub(crate) fn write_remark(
    out: &mut impl Write,
    margin: usize,
    label: &str,
    text: &str,
) -> io::Result<()> {
    writeln!(
        out,
        "{:margin$} {GUTTER}={GUTTER:#} {BOLD}{label}{BOLD:#}: {text}",
        ""
    )
}

/// `1,234,567`
pub(crate) fn number(value: u64) -> String {
    indicatif::HumanCount(value).to_string()
}

/// `1.50 MiB`
pub(crate) fn bytes(value: u64) -> String {
    indicatif::HumanBytes(value).to_string()
}

/// `8.5%` for 0.085. Only nothing is `0%`, and only all is `100%`.
pub(crate) fn percent(share: f64) -> String {
    match 100.0 * share {
        ..=0.0 => "0%".to_owned(),
        ..0.01 => "<0.01%".to_owned(),
        small @ ..1.0 => format!("{small:.2}%"),
        // Sums of shares are not exact.
        99.999_999_9.. => "100%".to_owned(),
        large => format!("{:.1}%", large.min(99.9)),
    }
}

/// `1 error`, `2 errors`
pub(crate) fn counted(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", number(count))
}

/// `name+0x12`
pub(crate) fn with_offset(name: String, offset: u64) -> String {
    match offset {
        0 => name,
        _ => format!("{name}+{offset:#x}"),
    }
}

pub(crate) fn path(path: &Path) -> String {
    names::printable(path.as_os_str().as_encoded_bytes()).into_owned()
}

/// A function's name, cut to the width of a remark. Types go first, since the last component of
/// the path, which says the most, often stands between two long lists of them.
pub(crate) fn abridged(name: &str) -> String {
    if name.chars().count() <= WIDTH {
        return name.to_owned();
    }
    // Rust puts a method's own type in leading brackets.
    let mut kept_depth = usize::from(name.starts_with('<'));
    let (mut text, mut depth, mut before) = (String::new(), 0_usize, ' ');
    for character in name.replace("(anonymous namespace)::", "").chars() {
        let closes = character == ')' || character == '>' && before != '-';
        if closes && depth > 0 {
            depth -= 1;
            if depth == kept_depth && !matches!(before, '(' | '<') {
                text.push('…');
            }
            kept_depth = kept_depth.min(depth);
        }
        if depth <= kept_depth {
            text.push(character);
        }
        depth += usize::from(matches!(character, '(' | '<'));
        before = character;
    }
    // An operator's name can leave a bracket open.
    shortened(if depth == 0 { &text } else { name })
}

/// `text`, without its middle if it is too wide.
pub(crate) fn shortened(text: &str) -> String {
    const KEPT: usize = WIDTH / 2;
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= WIDTH {
        return text.to_owned();
    }
    let (head, tail) = (&characters[..KEPT], &characters[characters.len() - KEPT..]);
    head.iter().chain(&['…']).chain(tail).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_loses_its_types_before_its_path() {
        let long = "x".repeat(90);
        for (name, short) in [
            ("a<b>::f(int)", "a<b>::f(int)"),
            ("a<b<@>>::f(c<@>) const.cold", "a<…>::f(…) const.cold"),
            ("<a<@> as b>::f::<fn() -> @>", "<a<…> as b>::f::<…>"),
            ("a<@>::operator->()", "a<…>::operator->()"),
        ] {
            assert_eq!(abridged(&name.replace('@', &long)), short);
        }
        assert!(abridged(&format!("operator<({long}).cold")).ends_with("x).cold"));
    }
}
