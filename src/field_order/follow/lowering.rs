//! Lowers a family's graph into the form that pointers are followed on.
//!
//! Two things differ from the graph. A call that may throw ends a block, so that its pad sees the
//! registers as they were then. And the jumps through one table meet in an empty block, so that
//! threaded code has no quadratic number of edges.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::Range;

use super::body::{Block, Body, bit};
use super::program::Program;
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit};
use crate::arch::Op;

/// A successor, before all blocks have their positions.
#[derive(Clone, Copy)]
enum Next {
    Block(BlockId),
    /// The rest of a block that a call ended.
    Piece(usize),
    Hub(usize),
}

/// Where the jumps through the same tables meet.
struct Hub {
    example: BlockId,
    weight: u64,
}

/// Refills `body` with the family of `cfg`, whose main function is at `function`.
///
/// `counts` is by block of `cfg`, or empty if none ran; without it, loop depth gives the weights.
pub(super) fn lower(
    body: &mut Body,
    shared: &Program<'_>,
    cfg: &Cfg<'_>,
    function: u64,
    counts: Option<&[u64]>,
) {
    let (context, members) = (shared.context, cfg.members());
    let (program, Body { ops, blocks, .. }) = (context.program(), &mut *body);
    ops.clear();
    blocks.clear();
    let mut edges = Vec::with_capacity(2 * cfg.blocks().len());
    let mut first_pieces = Vec::with_capacity(cfg.blocks().len());
    let mut lowered = Vec::with_capacity(64);
    let (mut hubs, mut hub_of_tables) = (Vec::new(), BTreeMap::new());
    let call_sites = LazyCell::new(|| {
        let mut sites: Vec<_> = members
            .iter()
            .flat_map(|member| program.call_sites(member.id))
            .collect();
        sites.sort_by_key(|site| site.start);
        sites
    });
    let pad_of = |call: u64| {
        let site = call_sites[..call_sites.partition_point(|site| site.start <= call)].last()?;
        cfg.block_at(site.pad.filter(|_| call < site.end)?)
    };
    for id in cfg.block_ids() {
        let (block, mut start) = (&cfg[id], ops.len());
        first_pieces.push(blocks.len() as u32);
        if block.exit != Exit::Data {
            let code = program.image.bytes(block.address, block.size.into());
            lowered.clear();
            program.decoder().lower(code, block.address, &mut lowered);
            ops.extend(
                lowered
                    .iter()
                    .filter(|lowered| !is_about_flags(&lowered.op)),
            );
        }
        let weight = *counts
            .and_then(|counts| counts.get(id.index()))
            .unwrap_or(&0);
        let (first_edge, mut can_throw, mut is_taken, mut falls_through) =
            (edges.len(), false, false, false);
        for edge in cfg
            .successors(id)
            .take_while(|edge| edge.kind != EdgeKind::Table)
        {
            can_throw |= edge.kind == EdgeKind::Pad;
            is_taken |= edge.kind == EdgeKind::Taken;
            falls_through |= edge.kind == EdgeKind::FallThrough;
            edges.extend((edge.kind != EdgeKind::Pad).then_some(Next::Block(edge.to)));
        }
        let tables: Vec<_> = cfg.tables_of(id).collect();
        let leaves = match block.exit {
            Exit::FallThrough => !falls_through,
            Exit::Branch => !is_taken || !falls_through,
            Exit::Jump => !is_taken,
            Exit::Indirect => tables.is_empty(),
            Exit::Undecodable => true,
            Exit::Return | Exit::NoReturnCall | Exit::Trap | Exit::Data => false,
        };
        if !tables.is_empty() {
            let hub = *hub_of_tables.entry(tables).or_insert_with(|| {
                hubs.push(Hub {
                    example: id,
                    weight,
                });
                hubs.len() - 1
            });
            hubs[hub].weight = weight.max(hubs[hub].weight);
            edges.push(Next::Hub(hub));
        }
        let own_edges = first_edge..edges.len();
        for end in (start + 1..=ops.len()).take_while(|_| can_throw) {
            let call = &ops[end - 1];
            if let Op::Call(_) = call.op
                && let Some(pad) = pad_of(call.address)
            {
                edges.extend([Next::Piece(blocks.len() + 1), Next::Block(pad)]);
                blocks.push(piece(start..end, edges.len() - 2..edges.len(), weight));
                start = end;
            }
        }
        blocks.push(Block {
            leaves,
            ..piece(start..ops.len(), own_edges, weight)
        });
    }
    let first_hub = blocks.len();
    for Hub { example, weight } in hubs {
        let targets = cfg
            .successors(example)
            .filter(|edge| edge.kind == EdgeKind::Table);
        let first_edge = edges.len();
        edges.extend(targets.map(|edge| Next::Block(edge.to)));
        blocks.push(piece(ops.len()..ops.len(), first_edge..edges.len(), weight));
    }
    let mains = members
        .iter()
        .filter(|member| !context.relations().kind(member.id).is_fragment());
    for entry in mains.filter_map(|member| cfg.block_at(member.address)) {
        blocks[first_pieces[entry.index()] as usize].is_entry = true;
    }
    let position = |next| match next {
        Next::Block(id) => first_pieces[id.index()],
        Next::Piece(position) => position as u32,
        Next::Hub(hub) => (first_hub + hub) as u32,
    };
    let has_one_entry = blocks.iter().filter(|block| block.is_entry).count() == 1;
    let result = shared.debug.result_of(function).filter(|_| has_one_entry);
    let results = [shared.abi.result, shared.abi.second_result].into_iter();
    body.returned = results
        .take(result.map_or(2, |result| result.words.into()))
        .map(bit)
        .sum();
    body.function = function;
    body.edges.clear();
    body.edges.extend(edges.into_iter().map(position));
    body.code.clear();
    body.code
        .extend(members.iter().map(|member| member.address..member.end()));
    body.complete(shared, counts.is_some());
}

fn piece(ops: Range<usize>, edges: Range<usize>, weight: u64) -> Block {
    Block {
        ops,
        edges,
        weight,
        ..Block::default()
    }
}

fn is_about_flags(op: &Op) -> bool {
    matches!(op, Op::Compare { .. } | Op::ClobberFlags | Op::Branch(_))
}
