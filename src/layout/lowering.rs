//! Lowers a family's graph into the form that pointers are followed on.

use rustc_hash::FxHashMap;

use super::body::{Block, Body};
use crate::arch::Op;
use crate::cfg::{BlockId, Cfg, EdgeKind, Exit};
use crate::context::BinaryContext;

/// `counts` is by block of `cfg`, or empty if none ran; without it, loop depth gives the weights.
///
/// Two things differ from `cfg`. A call that may throw ends a block, so that its pad sees the
/// registers as they were then. And the jumps through one table meet in an empty block, so that
/// threaded code has no quadratic number of edges.
pub(super) fn lower(context: &BinaryContext<'_>, cfg: &Cfg<'_>, counts: Option<&[u64]>) -> Body {
    let program = &context.program;
    let size: usize = cfg
        .members()
        .iter()
        .map(|member| member.size as usize)
        .sum();
    let mut ops = Vec::with_capacity(size / 3);
    // Successors are ids of `cfg` until all pieces exist.
    let mut blocks: Vec<Block> = Vec::with_capacity(cfg.blocks().len());
    let mut first_pieces = Vec::with_capacity(cfg.blocks().len() + 1);
    let mut call_sites = None;
    let mut tables: FxHashMap<Vec<usize>, (BlockId, Vec<u32>)> = FxHashMap::default();
    for id in cfg.block_ids() {
        let (block, mut start) = (&cfg[id], ops.len());
        first_pieces.push(blocks.len() as u32);
        if block.exit != Exit::Data {
            program.decoder().lower(
                program.image.bytes(block.address, block.size.into()),
                block.address,
                &mut ops,
            );
        }
        let weight = *counts
            .and_then(|counts| counts.get(id.index()))
            .unwrap_or(&0);
        let own_edges = || {
            cfg.successors(id)
                .take_while(|edge| edge.kind != EdgeKind::Table)
        };
        if own_edges().any(|edge| edge.kind == EdgeKind::Pad) {
            let sites = call_sites.get_or_insert_with(|| {
                let mut sites: Vec<_> = cfg
                    .members()
                    .iter()
                    .flat_map(|member| program.call_sites(member.id))
                    .collect();
                sites.sort_by_key(|site| site.start);
                sites
            });
            for (position, call) in ops
                .iter()
                .enumerate()
                .skip(start)
                .filter(|(_, it)| matches!(it.op, Op::Call(_)))
            {
                let site = sites[..sites.partition_point(|site| site.start <= call.address)].last();
                if let Some(pad) = site
                    .filter(|site| call.address < site.end)
                    .and_then(|site| cfg.block_at(site.pad?))
                {
                    blocks.push(Block {
                        ops: start..position + 1,
                        successors: vec![pad.0],
                        weight,
                        ..Block::default()
                    });
                    start = position + 1;
                }
            }
        }
        let successors = own_edges()
            .filter(|edge| edge.kind != EdgeKind::Pad)
            .map(|edge| edge.to.0)
            .collect();
        let has = |kind| own_edges().any(|edge| edge.kind == kind);
        let leaves = match block.exit {
            Exit::FallThrough => !has(EdgeKind::FallThrough),
            Exit::Branch => !has(EdgeKind::Taken) || !has(EdgeKind::FallThrough),
            Exit::Jump => !has(EdgeKind::Taken),
            Exit::Indirect => cfg.tables_of(id).next().is_none(),
            Exit::Undecodable => true,
            Exit::Return | Exit::NoReturnCall | Exit::Trap | Exit::Data => false,
        };
        if block.exit == Exit::Indirect && !leaves {
            tables
                .entry(cfg.tables_of(id).collect())
                .or_insert((id, Vec::new()))
                .1
                .push(blocks.len() as u32);
        }
        blocks.push(Block {
            ops: start..ops.len(),
            successors,
            leaves,
            weight,
            ..Block::default()
        });
    }
    first_pieces.push(blocks.len() as u32);
    blocks
        .iter_mut()
        .flat_map(|block| &mut block.successors)
        .for_each(|next| *next = first_pieces[*next as usize]);
    for piece in first_pieces
        .windows(2)
        .flat_map(|pieces| pieces[0] + 1..pieces[1])
    {
        blocks[piece as usize - 1].successors.insert(0, piece);
    }
    let mut tables: Vec<_> = tables.into_values().collect();
    tables.sort_unstable();
    for (example, jumps) in tables {
        let targets = cfg
            .successors(example)
            .filter(|edge| edge.kind == EdgeKind::Table);
        let successors = targets.map(|edge| first_pieces[edge.to.index()]).collect();
        let (hub, weight) = (
            blocks.len() as u32,
            jumps.iter().map(|&jump| blocks[jump as usize].weight).max(),
        );
        jumps
            .iter()
            .for_each(|&jump| blocks[jump as usize].successors.push(hub));
        blocks.push(Block {
            ops: ops.len()..ops.len(),
            successors,
            weight: weight.unwrap_or(0),
            ..Block::default()
        });
    }
    for member in cfg
        .members()
        .iter()
        .filter(|member| !context.relations.kind(member.id).is_fragment())
    {
        if let Some(entry) = cfg.block_at(member.address) {
            blocks[first_pieces[entry.index()] as usize].is_entry = true;
        }
    }
    let code = cfg
        .members()
        .iter()
        .map(|member| member.address..member.end())
        .collect();
    Body::new(ops, blocks, code, program.decoder().abi(), counts.is_some())
}
