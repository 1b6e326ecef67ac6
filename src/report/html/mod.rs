//! The report as one page that needs no network. The script draws it all from embedded JSON, and
//! only ever puts that into text nodes.

use std::io::{self, Write};

use petgraph::visit::EdgeRef;
use rayon::prelude::*;
use serde::Serialize;

use super::analysis_text::provenance;
use super::diagnostic::{Diagnostic, diagnostics, place};
use super::json::{self, Hex};
use super::text;
use crate::analysis::checks::Severity;
use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::analysis::summary::Summary;
use crate::report::fragment_graph::model::FragmentGraph;
use crate::support::sorted::distinct;
use crate::symbols::names::{self, FunctionKind};

const BODY: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(include_str!("drawing.js"), include_str!("page.js"));

#[derive(Serialize)]
struct Page {
    file: String,
    provenance: String,
    summary: Summary,
    /// The bytes in the main parts of split families.
    hot_bytes: u64,
    notes: usize,
    families: Vec<Family>,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    findings: Vec<Finding>,
}

// There are tens of thousands of these three, so they go without keys.

/// The name of its main part, demangled and not.
#[derive(Serialize)]
struct Family(String, String);

/// Its family, whether its name is a suffix to the family's, that name, kind, address and size.
#[derive(Serialize)]
struct Node(usize, bool, String, &'static str, Hex, u64);

/// From, to, connection, count, whether it is unrelated, and the evidence for a parent.
#[derive(Serialize)]
struct Edge(usize, usize, &'static str, usize, bool, &'static str);

#[derive(Serialize)]
struct Finding {
    code: &'static str,
    severity: &'static str,
    message: String,
    place: String,
    source: Option<String>,
    /// Address, instruction and label.
    excerpts: Vec<(Hex, String, String)>,
    notes: Vec<String>,
    help: String,
    nodes: Vec<usize>,
}

/// Lists the families of `graph`, and the warnings and errors that touch them.
pub(crate) fn write(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    graph: &FragmentGraph,
) -> io::Result<()> {
    write!(
        out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; \
         style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
         <style>\n{STYLE}</style>\n{BODY}<script type=\"application/json\" id=\"data\">"
    )?;
    json::write_embedded(out, &page(context, graph))?;
    writeln!(
        out,
        "</script>\n<script>\n\"use strict\";\n{SCRIPT}</script>\n</html>"
    )
}

fn page(context: &BinaryContext<'_>, graph: &FragmentGraph) -> Page {
    let relations = context.relations();
    let members: Vec<FunctionId> = graph.node_weights().copied().collect();
    let leaders = distinct(members.iter().map(|&id| relations.leader(id)));
    let mains: Vec<Function<'_>> = leaders
        .iter()
        .map(|&id| context.function(relations.main_of(id)))
        .collect();
    let family = |main: &Function<'_>| {
        let symbol = main.name().unwrap_or_default();
        Family(main.display_name(), names::printable(&symbol).into_owned())
    };
    let node = |&id: &FunctionId| {
        let family = leaders.partition_point(|&leader| leader < relations.leader(id));
        node(context.function(id), family, mains[family])
    };
    let edges = graph.edge_references().map(|edge| {
        let arrow = edge.weight();
        Edge(
            edge.source().index(),
            edge.target().index(),
            arrow.connection.as_str(),
            arrow.count,
            arrow.is_unrelated,
            arrow.connection.evidence().map_or("", |it| it.describe()),
        )
    });
    let nodes_of = |involved: &[FunctionId]| -> Vec<usize> {
        involved
            .iter()
            .filter_map(|id| members.binary_search(id).ok())
            .collect()
    };
    let findings = context.findings().iter().map(|it| (it, it.code.severity()));
    let (notes, faults): (Vec<_>, Vec<_>) = findings.partition(|it| it.1 == Severity::Note);
    let faults = faults.into_iter().filter(|it| {
        !nodes_of(&Vec::from_iter(it.0.function.into_iter().chain(it.0.other))).is_empty()
    });
    let split = context
        .split_families()
        .flatten()
        .map(|&id| context.function(id));
    Page {
        file: text::path(context.binary().path()),
        provenance: provenance(context),
        summary: context.summary(),
        hot_bytes: split
            .filter(|it| it.kind() == FunctionKind::Main)
            .map(Function::size)
            .sum(),
        notes: notes.len(),
        families: mains.par_iter().map(family).collect(),
        nodes: members.par_iter().map(node).collect(),
        edges: edges.collect(),
        findings: diagnostics(context, faults, Severity::Warning)
            .into_iter()
            .map(|it| finding(context, nodes_of(&it.functions), it))
            .collect(),
    }
}

/// A suffix spares demangling and storing a long name once more for each fragment.
fn node(member: Function<'_>, family: usize, main: Function<'_>) -> Node {
    let (name, main_name) = (member.name().unwrap_or_default(), main.name());
    let is_own_suffix = |parent: &[u8]| main_name.as_deref() == Some(parent);
    let suffix = match names::split_fragment(&name) {
        _ if member.id() == main.id() => Some(&[][..]),
        Some((parent, _)) if is_own_suffix(parent) => Some(&name[parent.len()..]),
        _ => None,
    };
    let text = suffix.map_or_else(
        || member.display_name(),
        |it| names::printable(it).into_owned(),
    );
    Node(
        family,
        suffix.is_some(),
        text,
        member.kind().as_str(),
        Hex(member.address()),
        member.size(),
    )
}

fn finding(context: &BinaryContext<'_>, nodes: Vec<usize>, diagnostic: Diagnostic) -> Finding {
    let (place, source) = (
        place(context, diagnostic.culprit()),
        diagnostic.source().map(ToString::to_string),
    );
    let notes = diagnostic.notes().collect();
    let excerpts = diagnostic.excerpts.into_iter();
    Finding {
        code: diagnostic.code,
        severity: diagnostic.severity.as_str(),
        message: diagnostic.words.message,
        place,
        source,
        excerpts: excerpts
            .map(|it| (Hex(it.address), it.instruction, it.label))
            .collect(),
        notes,
        help: diagnostic.words.help,
        nodes,
    }
}
