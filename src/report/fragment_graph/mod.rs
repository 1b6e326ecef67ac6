//! The fragment graph as DOT and as JSON.

use std::io::{self, Write};

use petgraph::visit::EdgeRef;
use serde::Serialize;

pub(crate) mod model;

use super::analysis_json::function_entry;
use super::dot::{self, quoted};
use super::execution::Execution;
use super::json::{self, Hex, SCHEMA, Streamed};
use super::text::{abridged, counted, percent};
use crate::analysis::context::BinaryContext;
use crate::report::fragment_graph::model::{Connection, FragmentGraph};
use crate::support::sorted::distinct;

pub(crate) fn write_dot(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    graph: &FragmentGraph,
    execution: Option<&Execution>,
) -> io::Result<()> {
    writeln!(out, "digraph fragments {{\n{}", dot::DEFAULTS)?;
    let address = |node| context.function(graph[node]).address();
    for leader in distinct(
        graph
            .node_weights()
            .map(|&id| context.function(id).leader().id()),
    ) {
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
        let count = if arrow.count > 1 {
            format!(" x{}", arrow.count)
        } else {
            String::new()
        };
        let (from, to, kind) = (
            address(edge.source()),
            address(edge.target()),
            arrow.connection.as_str(),
        );
        let taken = arrow
            .taken
            .map(|it| format!("\\ntaken {}", counted(it, "time")));
        let taken = taken.unwrap_or_default();
        writeln!(
            out,
            "  f{from:x} -> f{to:x} [label=\"{prefix}{kind}{count}{taken}\", {style}];"
        )?;
    }
    writeln!(out, "}}")
}

#[derive(Serialize)]
struct Document<N, E> {
    schema: u32,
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
    let nodes = Streamed(|| {
        graph
            .node_weights()
            .map(|&id| function_entry(context, context.function(id), execution))
    });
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
    json::write_line(
        out,
        &Document {
            schema: SCHEMA,
            nodes,
            edges,
        },
    )
}
