//! The control-flow graphs of families as DOT.

use std::io::{self, Write};

use super::{Table, tables};
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind};
use crate::analysis::checks::Site;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::Syntax;
use crate::code::FamilyCode;
use crate::report::disassembly::{self, Label, Line};
use crate::report::dot::{self, UNRELATED, quoted};
use crate::report::execution::{Counts, Execution};
use crate::report::fragment_graph::model::unrelated_sites;
use crate::report::text::{abridged, counted, number};
use crate::support::sorted::run_within;

/// A longer block is shown by its first lines and its last.
const MAX_LINES: usize = 24;

pub(crate) fn write_dot(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    leaders: &[FunctionId],
    execution: Option<&Execution>,
) -> io::Result<()> {
    writeln!(out, "digraph blocks {{\n  newrank=true;\n{}", dot::DEFAULTS)?;
    let mut unrelated: Vec<_> = unrelated_sites(context).map(|(_, site, _)| site).collect();
    unrelated.sort_unstable();
    for &leader in leaders {
        let code = &context.code(leader);
        let cfg = code.cfg();
        let counts = execution.map(|it| it.counts(context, leader));
        let family = Family {
            context,
            code,
            cfg,
            counts,
        };
        let blocks: Vec<BlockId> = cfg.block_ids().filter(|&id| !cfg.is_padding(id)).collect();
        for blocks in blocks.chunk_by(|&a, &b| cfg[a].function == cfg[b].function) {
            family.write_member(out, blocks)?;
        }
        for &id in &blocks {
            family.write_edges(out, id, &unrelated)?;
        }
        for table in tables(context, cfg, leader, counts) {
            write_table(out, &table)?;
        }
    }
    writeln!(out, "}}")
}

struct Family<'f> {
    context: &'f BinaryContext<'f>,
    code: &'f FamilyCode<'f>,
    cfg: &'f Cfg<'f>,
    counts: Option<Counts<'f>>,
}

impl Family<'_> {
    fn write_member(&self, out: &mut impl Write, blocks: &[BlockId]) -> io::Result<()> {
        let member = self.context.function(self.cfg[blocks[0]].function);
        dot::open_cluster(out, member.address(), &member.display_name())?;
        for &id in blocks {
            let (block, count) = (&self.cfg[id], self.counts.map(|it| it.block(id)));
            let dashed = match block.is_reachable {
                true => "",
                false => ", style=\"filled,rounded,dashed\"",
            };
            let ran = count.map(|it| format!(", ran {}", counted(it, "time")));
            let (ran, code) = (ran.unwrap_or_default(), self.lines(id).join("\n  "));
            let text = format!("{} at {:#x}{ran}\n  {code}\n", Label(id), block.address);
            let (address, label) = (block.address, dot::quoted_flush_left(&text));
            let paint = dot::paint(member.kind(), count != Some(0));
            writeln!(out, "    b{address:x} [label={label}, {paint}{dashed}];")?;
        }
        writeln!(out, "  }}")
    }

    fn lines(&self, id: BlockId) -> Vec<String> {
        let mut lines = disassembly::lines(self.code, id);
        let hidden = lines.len().saturating_sub(MAX_LINES);
        if hidden > 0 {
            lines.drain(MAX_LINES - 1..lines.len() - 1);
        }
        let annotated = |line: Line<'_>| {
            let transfers = line.references.iter().filter(|it| it.kind.is_transfer());
            let outside = transfers.map(disassembly::named_place).find(|&to| {
                self.cfg.member_containing(to).is_none()
                    && self.context.function_containing(to).is_some()
            });
            let text = line.text(self.context, Syntax::Att);
            match outside.map(|to| abridged(&self.context.describe_address(to))) {
                Some(name) => format!("{text}  # {name}"),
                None => text,
            }
        };
        let mut lines: Vec<String> = lines.into_iter().map(annotated).collect();
        if hidden > 0 {
            let more = counted(hidden as u64, "more line");
            lines.insert(MAX_LINES - 1, format!("... {more}"));
        }
        lines
    }

    /// `unrelated` is sorted.
    fn write_edges(&self, out: &mut impl Write, id: BlockId, unrelated: &[Site]) -> io::Result<()> {
        let (cfg, block) = (self.cfg, &self.cfg[id]);
        let from = block.address;
        for edge in cfg.own_edges(id).filter(|edge| !cfg.is_padding(edge.to)) {
            let style = match edge.kind {
                EdgeKind::FallThrough => "color=gray50",
                EdgeKind::Taken => "color=black",
                EdgeKind::Table => dot::TABLE,
                EdgeKind::Pad => "color=darkgreen, style=dashed",
                EdgeKind::LocalCall => "style=dotted",
            };

            let is_crossing = cfg[edge.to].function != block.function;
            let width = if is_crossing { 2 } else { 1 };
            let label = count_label(self.counts.and_then(|it| it.edge(id, edge)));
            let to = cfg[edge.to].address;
            writeln!(
                out,
                "  b{from:x} -> b{to:x} [{style}, penwidth={width}{label}];"
            )?;
        }
        for &Site { to, .. } in run_within(unrelated, |site| site.from, &(from..block.end())) {
            let name = quoted(&abridged(&self.context.describe_address(to)));
            writeln!(out, "  u{to:x} [label={name}, color=red, fillcolor=white];")?;
            writeln!(
                out,
                "  b{from:x} -> u{to:x} [label=unrelated, {UNRELATED}];"
            )?;
        }
        Ok(())
    }
}

fn write_table(out: &mut impl Write, table: &Table) -> io::Result<()> {
    let (address, style) = (table.address.0, dot::TABLE);
    let label = format!("jump table at {address:#x}\\n{}", table.bound);
    writeln!(
        out,
        "  t{address:x} [label=\"{label}\", shape=hexagon, style=solid, {style}];"
    )?;
    for (position, from) in table.from.iter().enumerate() {
        let label = count_label(table.from_counts.get(position).copied());
        writeln!(out, "  b{:x} -> t{address:x} [{style}{label}];", from.0)?;
    }
    for (position, to) in table.to.iter().enumerate() {
        let label = count_label(table.to_counts.get(position).copied());
        writeln!(out, "  t{address:x} -> b{:x} [{style}{label}];", to.0)?;
    }
    Ok(())
}

/// Graphviz keeps heavy edges short and straight, so the path that runs reads downwards.
fn count_label(count: Option<u64>) -> String {
    count.map_or_else(String::new, |count| {
        let weight = count.checked_ilog2().map_or(1, |bits| bits + 2);
        format!(", label=\"{}\", weight={weight}", number(count))
    })
}
