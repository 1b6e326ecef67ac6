//! The whole analysis as JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::diagnostic::diagnostics;
use super::diagnostic_json;
use super::execution::json::Usage;
use super::execution::{self, Execution};
use super::json::{self, Hex, Name, Streamed};
use super::levels::Levels;

use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::fragments::Parent;
use crate::analysis::summary::Summary;

#[derive(Serialize)]
struct Document<'d, F, T, P, D> {
    file: Cow<'d, str>,
    architecture: String,
    summary: Summary,
    functions: F,
    jump_tables: T,
    landing_pads: P,
    diagnostics: D,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<execution::json::Document>,
}

#[derive(Serialize)]
pub(super) struct FunctionEntry<'c> {
    name: Option<Name<Cow<'c, [u8]>>>,
    aliases: Vec<Name<&'c [u8]>>,
    pub address: Hex,
    size: u64,
    kind: &'static str,
    parents: Vec<Hex>,
    evidence: Vec<&'static str>,
    family: Hex,
    #[serde(flatten)]
    usage: Option<Usage>,
}

#[derive(Serialize)]
struct Table {
    address: Hex,
    entry_size: u8,
    bound: &'static str,
    jumps: Vec<Hex>,
    targets: Vec<Hex>,
}

#[derive(Serialize)]
struct Pad {
    function: Hex,
    address: Hex,
}

pub(super) fn function_entry<'c>(
    context: &BinaryContext<'_>,
    function: Function<'c>,
    execution: Option<&Execution>,
) -> FunctionEntry<'c> {
    let is_fragment = function.kind().is_fragment();
    let parents = if is_fragment { function.parents() } else { &[] };
    let address = |link: &Parent| Hex(context.function(link.parent).address());
    FunctionEntry {
        name: function.name().map(Name),
        aliases: function.aliases().map(Name).collect(),
        address: Hex(function.address()),
        size: function.size(),
        kind: function.kind().as_str(),
        parents: parents.iter().map(address).collect(),
        evidence: parents.iter().map(|link| link.evidence.as_str()).collect(),
        family: Hex(function.leader().address()),
        usage: execution.map(|it| it.usage(function)),
    }
}

/// Notes get source lines only if they are asked for, as DWARF can take longer than the analysis.
pub(crate) fn write(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    execution: Option<&Execution>,
    levels: &Levels,
) -> io::Result<()> {
    let entry = |function| function_entry(context, function, None);
    let hexes = |addresses: Vec<u64>| addresses.into_iter().map(Hex).collect();
    let tables = || {
        context.jump_tables().into_iter().map(|table| Table {
            address: Hex(table.address),
            entry_size: table.entry_size,
            bound: table.bound.as_str(),
            jumps: hexes(table.jumps),
            targets: hexes(table.targets),
        })
    };
    let pads = || {
        let pads = context.landing_pads().into_iter();
        pads.map(|pad| Pad {
            function: Hex(context.function(pad.function).address()),
            address: Hex(pad.address),
        })
    };
    let diagnostics = diagnostics(context, levels.apply(context), levels.least());
    let document = Document {
        file: context.binary().path().to_string_lossy(),
        architecture: context.architecture().to_string(),
        summary: context.summary(),
        functions: Streamed(|| context.functions().map(entry)),
        jump_tables: Streamed(tables),
        landing_pads: Streamed(pads),
        diagnostics: Streamed(|| diagnostics.iter().map(diagnostic_json::entry)),
        profile: execution.map(|it| it.document(context)),
    };
    json::write_document(out, document)
}

/// Only the findings that are listed.
pub(crate) fn write_findings(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    levels: &Levels,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Findings<'d> {
        file: Cow<'d, str>,
        diagnostics: Vec<diagnostic_json::Entry<'d>>,
    }
    let diagnostics = levels.diagnostics(context);
    let document = Findings {
        file: context.binary().path().to_string_lossy(),
        diagnostics: diagnostics.iter().map(diagnostic_json::entry).collect(),
    };
    json::write_document(out, document)
}
