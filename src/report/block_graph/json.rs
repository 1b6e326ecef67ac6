//! The control-flow graphs of families as JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::{Table, tables};
use crate::analysis::cfg::{Cfg, EdgeKind, Exit};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::report::analysis_json::{FunctionEntry, function_entry};
use crate::report::disassembly::Label;
use crate::report::execution::Execution;
use crate::report::json::{self, Hex};

#[derive(Serialize)]
struct Document<'c> {
    functions: Vec<FunctionEntry<'c>>,
    blocks: Vec<Block>,
    edges: Vec<Edge>,
    jump_tables: Vec<Table>,
}

#[derive(Serialize)]
struct Block {
    label: String,
    address: Hex,
    size: u32,
    function: Hex,
    reachable: bool,
    exit: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
}

#[derive(Serialize)]
struct Edge {
    from: Hex,
    to: Hex,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
}

pub(crate) fn write_json(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    leaders: &[FunctionId],
    execution: Option<&Execution>,
) -> io::Result<()> {
    let (mut functions, mut blocks) = (Vec::new(), Vec::new());
    let (mut edges, mut jump_tables) = (Vec::new(), Vec::new());
    let mut cfg = Cfg::default();
    for &leader in leaders {
        context.rebuild_cfg(&mut cfg, leader);
        let counts = execution.map(|it| it.counts(context, leader));
        let family = context.function(leader).family();
        functions.extend(family.map(|member| function_entry(context, member, execution)));
        for id in cfg.block_ids() {
            let block = &cfg[id];
            blocks.push(Block {
                label: Label(id).to_string(),
                address: Hex(block.address),
                size: block.size,
                function: Hex(context.function(block.function).address()),
                reachable: block.is_reachable,
                exit: exit_name(block.exit),
                count: counts.map(|it| it.block(id)),
            });
            edges.extend(cfg.own_edges(id).map(|edge| Edge {
                from: Hex(block.address),
                to: Hex(cfg[edge.to].address),
                kind: edge_name(edge.kind),
                count: counts.and_then(|it| it.edge(id, edge)),
            }));
        }
        jump_tables.extend(tables(context, &cfg, leader, counts));
    }
    functions.sort_by_key(|function| function.address.0);
    blocks.sort_by_key(|block| block.address.0);
    edges.sort_by_key(|edge| edge.from.0);
    jump_tables.sort_by_key(|table| table.address.0);
    let document = Document {
        functions,
        blocks,
        edges,
        jump_tables,
    };
    json::write_document(out, document)
}

fn edge_name(kind: EdgeKind) -> &'static str {
    match kind {
        EdgeKind::FallThrough => "fall-through",
        EdgeKind::Taken => "taken",
        EdgeKind::Table => "computed",
        EdgeKind::Pad => "pad",
        EdgeKind::LocalCall => "local-call",
    }
}

fn exit_name(exit: Exit) -> &'static str {
    match exit {
        Exit::FallThrough => "fall-through",
        Exit::Branch => "branch",
        Exit::Jump => "jump",
        Exit::Indirect => "indirect",
        Exit::Return => "return",
        Exit::NoReturnCall => "no-return-call",
        Exit::Trap => "trap",
        Exit::Undecodable => "undecodable",
        Exit::Data => "data",
    }
}
