//! Turns a family's graph into the one that pointers are followed on.
//!
//! Two things differ. A call that may throw ends a block, so that its pad sees the registers as
//! they were then. And the jumps through one table meet in an empty block, so that threaded code
//! has no quadratic number of edges.

use std::collections::BTreeMap;

use super::Block;
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit};
use crate::analysis::context::BinaryContext;
use crate::arch::{Lowered, Op, Source};
use crate::code::LoweredBlocks;
use crate::support::graph::csr::Csr;

/// A successor, before all blocks have their positions.
#[derive(Clone, Copy)]
enum Next {
    Block(BlockId),
    /// The rest of a block that a call ended.
    Piece(usize),
    Hub(usize),
}

/// The blocks, with their operations, weights, entries and tail calls, and their successors.
pub(super) fn split<'l>(
    context: &BinaryContext<'_>,
    cfg: &Cfg<'_>,
    lowered: &'l LoweredBlocks,
    counts: Option<&[u64]>,
) -> (Vec<Block<'l>>, Csr) {
    let count = cfg.blocks().len();
    let (mut blocks, mut first_pieces) = (Vec::with_capacity(count), Vec::with_capacity(count));
    let (mut edges, mut own) = (Csr::with_capacity(count, 2 * count), Vec::new());
    let (mut pads, mut hubs, mut hub_of_tables) = (Vec::new(), Vec::new(), BTreeMap::new());
    for id in cfg.block_ids() {
        first_pieces.push(blocks.len() as u32);
        let weight = counts.map_or(1, |counts| *counts.get(id.index()).unwrap_or(&0));
        let piece = |ops| Block {
            ops,
            weight,
            ..Block::default()
        };
        let (mut ops, mut can_throw, mut stays) = (lowered.operations(id), false, false);
        for edge in cfg.successors(id) {
            stays |= matches!(edge.kind, EdgeKind::Taken | EdgeKind::Table);
            match edge.kind {
                EdgeKind::Pad => can_throw = true,
                EdgeKind::Table => {
                    let tables: Vec<_> = cfg.tables_of(id).collect();
                    let hub = *hub_of_tables.entry(tables).or_insert(hubs.len());
                    hubs.extend((hub == hubs.len()).then_some(id));
                    own.push(Next::Hub(hub));
                    break;
                }
                EdgeKind::FallThrough | EdgeKind::Taken | EdgeKind::LocalCall => {
                    own.push(Next::Block(edge.to))
                }
            }
        }
        let tail_call = (!stays).then(|| tail_call(cfg, id, ops)).flatten();
        let throws = |(position, call): (usize, &Lowered)| match call.op {
            Op::Call(_) => Some((position + 1, cfg.pad_of(call.address)?)),
            _ => None,
        };
        while can_throw && let Some((end, pad)) = ops.iter().enumerate().find_map(throws) {
            pads.push(pad);
            edges.push([Next::Piece(blocks.len() + 1), Next::Block(pad)]);
            blocks.push(piece(&ops[..end]));
            ops = &ops[end..];
        }
        edges.push(own.drain(..));
        blocks.push(Block {
            tail_call,
            ..piece(ops)
        });
    }
    let first_hub = blocks.len();
    for example in hubs {
        let successors = cfg.successors(example);
        let cases = successors.filter(|edge| edge.kind == EdgeKind::Table);
        edges.push(cases.map(|edge| Next::Block(edge.to)));
        blocks.push(Block::default());
    }
    for pad in pads {
        blocks[first_pieces[pad.index()] as usize].is_landing_pad = true;
    }
    for member in cfg.members() {
        if let Some(entry) = cfg.block_at(member.address)
            && !context.function(member.id).kind().is_fragment()
        {
            blocks[first_pieces[entry.index()] as usize].entry = Some(member.address);
        }
    }
    let successors = edges.map(|next| match next {
        Next::Block(id) => first_pieces[id.index()],
        Next::Piece(position) => position as u32,
        Next::Hub(hub) => (first_hub + hub) as u32,
    });
    (blocks, successors)
}

/// Where a block jumps to that has no edge for its jump.
fn tail_call(cfg: &Cfg<'_>, id: BlockId, ops: &[Lowered]) -> Option<Source> {
    let last = ops.last()?;
    match last.op {
        Op::Jump(target) => Some(target),
        _ if cfg[id].exit == Exit::Branch => {
            let (_, branch) = cfg.records(id).rfind(|record| record.0 == last.address)?;
            Some(Source::Const(branch.target))
        }
        _ => None,
    }
}
