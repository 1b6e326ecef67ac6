//! What the DOT formats share.

use crate::names::FunctionKind;

/// `text` as a quoted string that Graphviz shows as it is. Line ends become line breaks.
pub(crate) fn quoted(text: &str) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
        .replace('\n', "\\n");
    format!("\"{escaped}\"")
}

/// `text`, cut to a width that fits in a node.
pub(crate) fn shortened(text: &str) -> String {
    const KEPT: usize = 40;
    let characters: Vec<char> = text.chars().collect();
    match characters.len().checked_sub(2 * KEPT + 1) {
        None | Some(0) => text.to_owned(),
        Some(_) => characters[..KEPT]
            .iter()
            .chain(&['…'])
            .chain(&characters[characters.len() - KEPT..])
            .collect(),
    }
}

pub(crate) fn fill_colour(kind: FunctionKind) -> &'static str {
    match kind {
        FunctionKind::Main => "#fbd5c5",
        FunctionKind::Warm => "#fdeeb3",
        FunctionKind::Cold => "#cfe3f7",
        FunctionKind::Part => "#d9ead3",
        FunctionKind::Original | FunctionKind::Plt => "#e5e5e5",
    }
}
