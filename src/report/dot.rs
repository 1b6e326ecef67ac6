//! What the DOT formats share.

use std::io::{self, Write};

use super::text::abridged;
use crate::symbols::names::FunctionKind;

pub(crate) const DEFAULTS: &str =
    "  node [shape=box, style=\"filled,rounded\", fontname=monospace];
  edge [fontname=monospace, fontsize=10];";
pub(crate) const TABLE: &str = "color=blue";
pub(crate) const UNRELATED: &str = "color=red, fontcolor=red, penwidth=3";

/// `text` as a quoted string that Graphviz shows as it is. Line ends become line breaks.
pub(crate) fn quoted(text: &str) -> String {
    quoted_with_breaks(text, "\\n")
}

pub(crate) fn quoted_flush_left(text: &str) -> String {
    quoted_with_breaks(text, "\\l")
}

fn quoted_with_breaks(text: &str, line_break: &str) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
        .replace('\n', line_break);
    format!("\"{escaped}\"")
}

/// The caller closes the brace.
pub(crate) fn open_cluster(out: &mut impl Write, address: u64, name: &str) -> io::Result<()> {
    let label = quoted(&abridged(name));
    writeln!(out, "  subgraph cluster_{address:x} {{")?;
    writeln!(out, "    label={label}; color=gray; fontname=monospace;")
}

/// The colours of a node. One that a profile never saw run keeps only an outline.
pub(crate) fn paint(kind: FunctionKind, may_run: bool) -> String {
    let colour = fill_colour(kind);
    match may_run {
        true => format!("fillcolor=\"{colour}\""),
        false => format!("fillcolor=white, fontcolor=gray45, color=\"{colour}\", penwidth=3"),
    }
}

fn fill_colour(kind: FunctionKind) -> &'static str {
    match kind {
        FunctionKind::Main => "#fbd5c5",
        FunctionKind::Warm => "#fdeeb3",
        FunctionKind::Cold => "#cfe3f7",
        FunctionKind::Part => "#d9ead3",
        FunctionKind::Original | FunctionKind::Plt => "#e5e5e5",
    }
}
