//! The report as one page that needs no network. The script draws it all from embedded JSON, and
//! only ever puts that into text nodes.

use std::io::{self, Write};

use petgraph::visit::EdgeRef;
use rayon::prelude::*;
use serde::Serialize;

use super::analysis_text::provenance;
use super::diagnostic::{Diagnostic, diagnostics, place};
use super::execution::Execution;
use super::execution::json::Totals;
use super::json::{self, Hex};
use super::levels::Levels;
use super::text;

use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::analysis::lookup::symbol_path;
use crate::analysis::summary::Summary;
use crate::report::fragment_graph::model::{FragmentGraph, leaders_of};
use crate::support::sorted::distinct;
use crate::symbols::names::{self, FunctionKind};

const BODY: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(
    include_str!("model.js"),
    include_str!("search.js"),
    include_str!("drawing.js"),
    include_str!("detail.js"),
    include_str!("page.js")
);

#[derive(Serialize)]
struct Page {
    file: String,
    provenance: String,
    summary: Summary,
    /// The bytes in the main parts of split families.
    split_main_bytes: u64,
    finding_counts: String,
    /// What `--function` gave, and the first function that it selects.
    filter: Option<String>,
    filtered_address: Option<Hex>,
    profile: Option<Totals>,
    caveat: Option<&'static str>,
    families: Vec<Family>,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    findings: Vec<Finding>,
}

// There are tens of thousands of these three, so they go without keys.

/// The name of its main part, demangled and not, and its path unless that is the name.
#[derive(Serialize)]
struct Family(
    String,
    String,
    #[serde(skip_serializing_if = "Option::is_none")] Option<String>,
);

/// Its family, whether its name is a suffix to the family's, that name, kind, address, size,
/// the other names that it is found by, and if it ran, its share, entries and idle bytes.
#[derive(Serialize)]
struct Node(
    usize,
    bool,
    String,
    &'static str,
    Hex,
    u64,
    Vec<String>,
    Option<(f32, u64, u64)>,
);

/// From, to, connection, count, whether it is unrelated, the evidence for a parent, and how often
/// it was taken.
#[derive(Serialize)]
struct Edge(
    usize,
    usize,
    &'static str,
    usize,
    bool,
    &'static str,
    Option<u64>,
);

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

/// Lists the families of `graph`, and the warnings and errors that touch them or the whole file.
/// `filter` is the name that selected them, with its first function.
pub(crate) fn write(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    graph: &FragmentGraph,
    execution: Option<&Execution>,
    filter: Option<(&str, FunctionId)>,
) -> io::Result<()> {
    write!(
        out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; \
         style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
         <style>\n{STYLE}</style>\n{BODY}<script type=\"application/json\" id=\"data\">"
    )?;
    json::write_embedded(out, &page(context, graph, execution, filter))?;
    writeln!(
        out,
        "</script>\n<script>\n\"use strict\";\n{SCRIPT}</script>\n</html>"
    )
}

fn page(
    context: &BinaryContext<'_>,
    graph: &FragmentGraph,
    execution: Option<&Execution>,
    filter: Option<(&str, FunctionId)>,
) -> Page {
    let members: Vec<FunctionId> = graph.node_weights().copied().collect();
    let leaders = leaders_of(context, &members);
    let main_of = |&id| context.function(context.relations().main_of(id));
    let mains = Vec::from_iter(leaders.iter().map(main_of));
    let family = |main: &Function<'_>| {
        let symbol = main.name().unwrap_or_default();
        let name = main.display_name();
        let path = Some(symbol_path(&symbol, &name)).filter(|it| *it != name && !it.is_empty());
        Family(name, names::printable(&symbol).into_owned(), path)
    };
    let node = |&id: &FunctionId| {
        let member = context.function(id);
        let family = leaders.partition_point(|&leader| leader < member.leader().id());
        node(member, family, mains[family], execution)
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
            arrow.taken,
        )
    });
    let node_of = |id: &FunctionId| members.binary_search(id).ok();
    let levels = Levels::default();
    let faults = levels.apply(context).filter(|&(it, severity)| {
        let mut involved = it.function.iter().chain(&it.other).peekable();
        let is_touched = involved.peek().is_none() || involved.any(|id| node_of(id).is_some());
        severity >= levels.least() && is_touched
    });
    let findings = diagnostics(context, faults, levels.least())
        .into_iter()
        .map(|it| {
            let nodes = it.functions.iter().filter_map(node_of).collect();
            finding(context, nodes, it)
        });
    let split = context.split_families().flatten();
    let split = split.map(|&id| context.function(id));
    let split_mains = split.filter(|it| it.kind() == FunctionKind::Main);
    Page {
        file: text::path(context.binary().path()),
        provenance: provenance(context),
        summary: context.summary(),
        split_main_bytes: split_mains.map(Function::size).sum(),
        finding_counts: levels.count(context).to_string(),
        filter: filter.map(|it| names::printable(it.0.as_bytes()).into_owned()),
        filtered_address: filter.map(|it| Hex(context.function(it.1).address())),
        profile: execution.map(|it| it.totals(context)),
        caveat: execution.and_then(Execution::caveat),
        families: mains.par_iter().map(family).collect(),
        nodes: members.par_iter().map(node).collect(),
        edges: edges.collect(),
        findings: findings.collect(),
    }
}

/// A suffix spares demangling and storing a long name once more for each fragment.
fn node(
    member: Function<'_>,
    family: usize,
    main: Function<'_>,
    execution: Option<&Execution>,
) -> Node {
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
    let symbols = member.aliases().chain(suffix.is_none().then_some(&*name));
    let others = symbols.flat_map(|it| [names::printable(it).into_owned(), names::demangle(it)]);
    let usage = execution.and_then(|it| it.splitting.part(member.id()));
    Node(
        family,
        suffix.is_some(),
        text,
        member.kind().as_str(),
        Hex(member.address()),
        member.size(),
        distinct(others),
        usage.map(|it| (it.share as f32, it.entries, it.idle_bytes)),
    )
}

fn finding(context: &BinaryContext<'_>, nodes: Vec<usize>, diagnostic: Diagnostic) -> Finding {
    let place = place(context, diagnostic.culprit());
    let source = diagnostic.source().map(ToString::to_string);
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
