//! A family's graph as a profile sees it.

use crate::analysis::cfg::{BlockId, Cfg, Edge, EdgeKind, Exit};
use crate::analysis::context::BinaryContext;
use crate::arch::Record;
use crate::support::sorted::distinct;

/// The edges out of a block that a profile counts: not those of exceptions or calls.
pub(crate) fn counted_edges(cfg: &Cfg<'_>, block: BlockId) -> impl Iterator<Item = Edge> {
    cfg.successors(block).filter(is_counted)
}

pub(super) fn is_counted(edge: &Edge) -> bool {
    !matches!(edge.kind, EdgeKind::Pad | EdgeKind::LocalCall)
}

/// Whether a counted edge joins two blocks. A table is searched, not walked.
pub(super) fn has_edge(cfg: &Cfg<'_>, from: BlockId, to: BlockId) -> bool {
    cfg.own_edges(from)
        .any(|edge| edge.to == to && is_counted(&edge))
        || cfg
            .tables_of(from)
            .any(|table| cfg.table_targets(table).binary_search(&to).is_ok())
}

/// The block that this one runs into.
pub(super) fn fall_through(cfg: &Cfg<'_>, block: BlockId) -> Option<BlockId> {
    let mut direct = cfg.own_edges(block).take(2);
    direct
        .find(|edge| edge.kind == EdgeKind::FallThrough)
        .map(|edge| edge.to)
}

/// For each block, whether calls or exceptions enter it: a function's start, a secondary entry or a landing pad.
pub(crate) fn entry_blocks(context: &BinaryContext<'_>, cfg: &Cfg<'_>) -> Vec<bool> {
    let mut is_entry = vec![true; cfg.blocks().len()];
    let (mut called, mut tables) = (Vec::new(), Vec::new());
    for block in cfg.block_ids() {
        cfg.own_edges(block).for_each(|edge| match edge.kind {
            EdgeKind::Pad | EdgeKind::LocalCall => called.push(edge.to),
            _ => is_entry[edge.to.index()] = false,
        });
        tables.extend(cfg.tables_of(block));
    }
    for table in distinct(tables) {
        for target in cfg.table_targets(table) {
            is_entry[target.index()] = false;
        }
    }
    let starts = cfg
        .members()
        .iter()
        .filter(|member| !context.function(member.id).kind().is_fragment());
    let entries = starts
        .map(|member| member.address)
        .chain(secondary_entries(context, cfg));
    called.extend(entries.filter_map(|address| cfg.block_at(address)));
    called
        .into_iter()
        .for_each(|block| is_entry[block.index()] = true);
    is_entry
}

/// Where other families call or jump into the middle of this one.
pub(super) fn secondary_entries(
    context: &BinaryContext<'_>,
    cfg: &Cfg<'_>,
) -> impl Iterator<Item = u64> {
    let info = context.family_results().info_of(cfg.members()[0].id);
    info.into_iter()
        .flat_map(|info| &info.resolved.entries)
        .map(|entry| entry.target)
}

pub(super) fn instruction_count(cfg: &Cfg<'_>, block: BlockId) -> usize {
    let block = &cfg[block];
    cfg.member_containing(block.address).map_or(0, |member| {
        let bytes = block.address - member.address..block.end() - member.address;
        bytes
            .filter(|&offset| member.scan.is_boundary(offset))
            .count()
    })
}

pub(super) fn is_instruction(cfg: &Cfg<'_>, address: u64) -> bool {
    cfg.member_containing(address)
        .is_some_and(|member| member.scan.is_boundary(address - member.address))
}

/// The call, branch or return that starts at `address`.
pub(super) fn transfer_at(context: &BinaryContext<'_>, address: u64) -> Option<Record> {
    let function = context.function_containing(address)?;
    let records = context.program().scan_of(function.id()).records;
    let at = records
        .binary_search_by_key(&(address - function.address()), |record| {
            record.offset.into()
        })
        .ok()?;
    Some(records[at]).filter(|record| record.kind.is_call() || record.kind.ends_block())
}

pub(super) fn is_lone_jump(cfg: &Cfg<'_>, block: BlockId) -> bool {
    cfg[block].exit == Exit::Jump && cfg.last_instruction(block) == cfg[block].address
}

pub(super) fn starts_function(cfg: &Cfg<'_>, block: BlockId) -> bool {
    cfg.member_containing(cfg[block].address)
        .is_some_and(|member| member.address == cfg[block].address)
}

/// The calls of a block, and its last instruction if that jumps or branches out of the family.
pub(super) fn departures<'c>(
    cfg: &'c Cfg<'_>,
    block: BlockId,
) -> impl Iterator<Item = (u64, &'c Record)> {
    let stays = counted_edges(cfg, block)
        .next()
        .is_some_and(|edge| edge.kind != EdgeKind::FallThrough);
    let leaves = !stays && matches!(cfg[block].exit, Exit::Branch | Exit::Jump | Exit::Indirect);
    cfg.records(block)
        .filter(move |(_, record)| record.kind.is_call() || leaves && record.kind.ends_block())
}
