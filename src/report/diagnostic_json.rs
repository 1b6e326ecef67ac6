//! A finding as JSON.

use serde::Serialize;

use super::diagnostic::Diagnostic;
use super::json::Hex;
use crate::binary::dwarf::SourceLine;

#[derive(Serialize)]
pub(crate) struct Entry<'d> {
    code: &'static str,
    severity: &'static str,
    address: Hex,
    file: Option<&'d str>,
    line: Option<u32>,
    column: Option<u32>,
    message: &'d str,
    sites: Vec<Site<'d>>,
    notes: &'d [String],
    help: &'d str,
}

#[derive(Serialize)]
struct Site<'d> {
    from: Hex,
    to: Hex,
    #[serde(skip_serializing_if = "Option::is_none")]
    from_source: Option<&'d SourceLine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to_source: Option<&'d SourceLine>,
}

pub(crate) fn entry(diagnostic: &Diagnostic) -> Entry<'_> {
    let sites = diagnostic.sites.iter().enumerate().map(|(position, site)| {
        let excerpt = diagnostic.excerpts.get(position);
        Site {
            from: Hex(site.from),
            to: Hex(site.to),
            from_source: excerpt.and_then(|it| it.source.as_ref()),
            to_source: excerpt.and_then(|it| it.target_source.as_ref()),
        }
    });
    let source = diagnostic.source();
    Entry {
        code: diagnostic.code,
        severity: diagnostic.severity.as_str(),
        address: Hex(diagnostic.address),
        file: source.map(|it| it.file.as_str()),
        line: source.map(|it| it.line),
        column: source.and_then(|it| it.column),
        message: &diagnostic.words.message,
        sites: sites.collect(),
        notes: &diagnostic.words.notes,
        help: &diagnostic.words.help,
    }
}
