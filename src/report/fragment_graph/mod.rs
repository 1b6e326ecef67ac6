//! The fragment graph as DOT and as JSON.

use std::io::{self, Write};

use petgraph::visit::EdgeRef;
use serde::Serialize;

pub(crate) mod model;

use super::analysis_json::function_entry;
use super::dot::{self, quoted};
use super::execution::Execution;
use super::json::{self, Hex, Streamed};
use super::text::{abridged, counted, percent};
use crate::analysis::context::BinaryContext;
use model::{Connection, FragmentGraph, leaders_of};

pub(crate) fn write_dot(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    graph: &FragmentGraph,
    execution: Option<&Execution>,
) -> io::Result<()> {
    writeln!(out, "digraph fragments {{\n{}", dot::DEFAULTS)?;
    let address = |node| context.function(graph[node]).address();
    for leader in leaders_of(context, graph.node_weights()) {
        let main = context.function(context.relations().main_of(leader));
        dot::open_cluster(out, main.leader().address(), &main.display_name())?;
        for member in main.family() {
            let (address, kind) = (member.address(), member.kind());
            let mut label = format!(
                "{}\n{}, {address:#x}, {} bytes",
                abridged(&member.display_name()),
                kind.as_str(),
                member.size()
            );
            let usage = execution.map(|it| it.splitting.part(member.id()));
            match usage {
                Some(Some(part)) => {
                    let (share, entered) = (percent(part.share), counted(part.entries, "time"));
                    label += &format!("\n{share} of execution, entered {entered}");
                }
                Some(None) => label += "\nnever ran",
                None => {}
            }
            let paint = dot::paint(kind, usage.is_none_or(|it| it.is_some()));
            writeln!(out, "    f{address:x} [label={}, {paint}];", quoted(&label))?;
        }
        writeln!(out, "  }}")?;
    }
    for edge in graph.edge_references() {
        let arrow = edge.weight();
        let style = match arrow.connection {
            _ if arrow.is_unrelated => dot::UNRELATED,
            Connection::Parent(_) => "style=dashed, color=gray40, constraint=false",
            Connection::Branch => "color=black",
            Connection::Table => dot::TABLE,
            Connection::Pad => "color=darkgreen",
        };
        let prefix = if arrow.is_unrelated { "unrelated " } else { "" };
        let mut label = format!("{prefix}{}", arrow.connection.as_str());
        label.extend((arrow.count > 1).then(|| format!(" x{}", arrow.count)));
        if let Some(taken) = arrow.taken {
            label += &format!("\\ntaken {}", counted(taken, "time"));
        }
        let (from, to) = (address(edge.source()), address(edge.target()));
        writeln!(out, "  f{from:x} -> f{to:x} [label=\"{label}\", {style}];")?;
    }
    writeln!(out, "}}")
}

#[derive(Serialize)]
struct Document<N, E> {
    nodes: N,
    edges: E,
}

#[derive(Serialize)]
struct Edge {
    from: Hex,
    to: Hex,
    kind: &'static str,
    count: usize,
    unrelated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    taken: Option<u64>,
}

pub(crate) fn write_json(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    graph: &FragmentGraph,
    execution: Option<&Execution>,
) -> io::Result<()> {
    let address = |node| Hex(context.function(graph[node]).address());
    let entry = |&id| function_entry(context, context.function(id), execution);
    let nodes = Streamed(|| graph.node_weights().map(entry));
    let edges = Streamed(|| {
        graph.edge_references().map(|edge| Edge {
            from: address(edge.source()),
            to: address(edge.target()),
            kind: edge.weight().connection.as_str(),
            count: edge.weight().count,
            unrelated: edge.weight().is_unrelated,
            taken: edge.weight().taken,
        })
    });
    json::write_document(out, Document { nodes, edges })
}
