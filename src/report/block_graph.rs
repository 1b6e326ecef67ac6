//! The control-flow graphs of families, as DOT and as JSON.
//!
//! A jump table is a node of its own: an edge from each jump to each target would be quadratic.

use std::io::{self, Write};

use serde::Serialize;

use super::analysis_json::{FunctionEntry, function_entry};
use super::disassembly::{self, Label, Line};
use super::dot::{self, fill_colour, quoted};
use super::json::{self, Hex, SCHEMA};
use super::text::{abridged, counted};
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::InstructionKind;
use crate::report::fragment_graph::model::unrelated_sites;

/// A longer block is shown by its first lines and its last.
const MAX_LINES: usize = 24;

/// `leaders` is sorted.
pub(crate) fn write_dot(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    leaders: &[FunctionId],
) -> io::Result<()> {
    writeln!(out, "digraph blocks {{\n  newrank=true;\n{}", dot::DEFAULTS)?;
    let mut unrelated: Vec<_> = unrelated_sites(context).map(|(_, site, _)| site).collect();
    unrelated.sort_unstable();
    let mut cfg = Cfg::default();
    for &leader in leaders {
        context.rebuild_cfg(&mut cfg, leader);
        let is_drawn = |&id: &BlockId| !disassembly::is_padding(context, &cfg[id]);
        let blocks: Vec<BlockId> = cfg.block_ids().filter(is_drawn).collect();
        for blocks in blocks.chunk_by(|&a, &b| cfg[a].function == cfg[b].function) {
            write_member(out, context, &cfg, blocks)?;
        }
        for &id in &blocks {
            let block = &cfg[id];
            for edge in cfg.own_edges(id).filter(|edge| is_drawn(&edge.to)) {
                let style = match edge.kind {
                    EdgeKind::FallThrough => "color=gray50",
                    EdgeKind::Taken => "color=black",
                    EdgeKind::Table => dot::TABLE,
                    EdgeKind::Pad => "color=darkgreen, style=dashed",
                    EdgeKind::LocalCall => "style=dotted",
                };
                let (from, to) = (block.address, &cfg[edge.to]);
                let width = if to.function == block.function { 1 } else { 2 };
                writeln!(
                    out,
                    "  b{from:x} -> b{:x} [{style}, penwidth={width}];",
                    to.address
                )?;
            }
            let later = &unrelated[unrelated.partition_point(|site| site.from < block.address)..];
            for site in later.iter().take_while(|site| site.from < block.end()) {
                let (to, name) = (
                    site.to,
                    quoted(&abridged(&context.describe_address(site.to))),
                );
                writeln!(out, "  u{to:x} [label={name}, color=red, fillcolor=white];")?;
                writeln!(
                    out,
                    "  b{:x} -> u{to:x} [label=unrelated, {}];",
                    block.address,
                    dot::UNRELATED
                )?;
            }
        }
        for table in tables(context, &cfg, leader) {
            let address = table.address.0;
            let label = format!("jump table at {address:#x}\\n{}", table.bound);
            writeln!(
                out,
                "  t{address:x} [label=\"{label}\", shape=hexagon, style=solid, {}];",
                dot::TABLE
            )?;
            for from in table.from {
                writeln!(out, "  b{:x} -> t{address:x} [{}];", from.0, dot::TABLE)?;
            }
            for to in table.to {
                writeln!(out, "  t{address:x} -> b{:x} [{}];", to.0, dot::TABLE)?;
            }
        }
    }
    writeln!(out, "}}")
}

fn write_member(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    cfg: &Cfg<'_>,
    blocks: &[BlockId],
) -> io::Result<()> {
    let member = context.function(cfg[blocks[0]].function);
    dot::open_cluster(out, member.address(), &member.display_name())?;
    for &id in blocks {
        let dashed = if cfg[id].is_reachable {
            ""
        } else {
            ", style=\"filled,rounded,dashed\""
        };
        writeln!(
            out,
            "    b{:x} [label={}, fillcolor=\"{}\"{dashed}];",
            cfg[id].address,
            dot::quoted_flush_left(&block_text(context, cfg, id)),
            fill_colour(member.kind())
        )?;
    }
    writeln!(out, "  }}")
}

fn block_text(context: &BinaryContext<'_>, cfg: &Cfg<'_>, id: BlockId) -> String {
    let mut lines: Vec<Line> = disassembly::lines(context, cfg, id).collect();
    let hidden = lines.len().saturating_sub(MAX_LINES);
    if hidden > 0 {
        lines.drain(MAX_LINES - 1..lines.len() - 1);
    }
    let leaving = cfg.records(id).filter(|(_, record)| {
        matches!(
            record.kind,
            InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch
        ) && cfg.member_containing(record.target).is_none()
    });
    for (address, record) in leaving {
        if let Ok(position) = lines.binary_search_by_key(&address, |line| line.address) {
            let name = abridged(&context.describe_address(record.target));
            lines[position].text += &format!("  # {name}");
        }
    }
    let mut lines: Vec<String> = lines.into_iter().map(|line| line.text).collect();
    if hidden > 0 {
        lines.insert(
            MAX_LINES - 1,
            format!("... {}", counted(hidden as u64, "more line")),
        );
    }
    format!(
        "{} at {:#x}\n  {}\n",
        Label(id),
        cfg[id].address,
        lines.join("\n  ")
    )
}

#[derive(Default, Serialize)]
struct Document<'c> {
    schema: u32,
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
}

#[derive(Serialize)]
struct Edge {
    from: Hex,
    to: Hex,
    kind: &'static str,
}

/// Stands for an edge from each block of `from` to each of `to`.
#[derive(Serialize)]
struct Table {
    address: Hex,
    bound: &'static str,
    from: Vec<Hex>,
    to: Vec<Hex>,
}

pub(crate) fn write_json(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    leaders: &[FunctionId],
) -> io::Result<()> {
    let mut document = Document {
        schema: SCHEMA,
        ..Document::default()
    };
    let mut cfg = Cfg::default();
    for &leader in leaders {
        context.rebuild_cfg(&mut cfg, leader);
        let family = context.function(leader).family();
        document
            .functions
            .extend(family.map(|member| function_entry(context, member)));
        for id in cfg.block_ids() {
            let block = &cfg[id];
            document.blocks.push(Block {
                label: Label(id).to_string(),
                address: Hex(block.address),
                size: block.size,
                function: Hex(context.function(block.function).address()),
                reachable: block.is_reachable,
                exit: exit_name(block.exit),
            });
            document.edges.extend(cfg.own_edges(id).map(|edge| Edge {
                from: Hex(block.address),
                to: Hex(cfg[edge.to].address),
                kind: edge_name(edge.kind),
            }));
        }
        document.jump_tables.extend(tables(context, &cfg, leader));
    }
    document
        .functions
        .sort_by_key(|function| function.address.0);
    document.blocks.sort_by_key(|block| block.address.0);
    document.edges.sort_by_key(|edge| edge.from.0);
    document.jump_tables.sort_by_key(|table| table.address.0);
    json::write_line(out, &document)
}

fn tables(context: &BinaryContext<'_>, cfg: &Cfg<'_>, leader: FunctionId) -> Vec<Table> {
    let address = |id: BlockId| Hex(cfg[id].address);
    let tables = context.tables_of(leader).iter().enumerate();
    let mut tables: Vec<Table> = tables
        .map(|(position, table)| Table {
            address: Hex(table.address),
            bound: table.bound.as_str(),
            from: Vec::new(),
            to: cfg
                .table_targets(position)
                .iter()
                .copied()
                .map(address)
                .collect(),
        })
        .collect();
    for id in cfg.block_ids() {
        cfg.tables_of(id)
            .for_each(|table| tables[table].from.push(address(id)));
    }
    tables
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
