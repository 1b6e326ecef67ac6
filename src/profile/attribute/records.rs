//! Lays the records of fdata or YAML on the graphs. BOLT's blocks are not quite ours.

use super::{Ends, Share, Shares, add_mismatch};
use crate::analysis::cfg::{BlockId, Cfg, Exit};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::{InstructionKind, Record};
use crate::bolt::fdata::Branch;
use crate::profile::counts::add;
use crate::profile::graph::{
    counted_edges, entry_blocks, fall_through, has_edge, is_instruction, transfer_at,
};
use crate::profile::translate::Mismatches;
use crate::profile::{FamilyCounts, infer};

/// One of BOLT's edges may cross this many of our blocks.
const MAX_ROUTE_BLOCKS: usize = 4;

pub(super) fn attribute(
    context: &BinaryContext<'_>,
    records: &[Branch],
    is_by_block: bool,
    mismatches: &mut Mismatches,
) -> Vec<(FunctionId, FamilyCounts)> {
    let mut shares = Shares::default();
    for (position, record) in records.iter().enumerate() {
        let ends = Ends::of(context, record);
        match ends.transfer {
            Some(transfer) if transfer.kind == InstructionKind::Return => {}
            None if ends.source.is_some() && ends.source != ends.target && !is_by_block => {
                add_mismatch(mismatches, context, record)
            }
            _ => shares.add(position, ends),
        }
    }
    let (families, unfitting) = shares.count(context, |cfg, shares| {
        let is_entry = entry_blocks(context, cfg);
        let mut counter = Counter {
            context,
            cfg,
            is_by_block,
            is_entry,
            counts: FamilyCounts::zeros(cfg),
        };
        let unfitting = shares
            .iter()
            .filter(|share| counter.count(share, records[share.position]).is_none());
        let unfitting = Vec::from_iter(unfitting.map(|share| share.position));
        counter.counts.sort();
        infer::fill_gaps(cfg, &counter.is_entry, &mut counter.counts);
        (counter.counts, unfitting)
    });
    for position in unfitting.into_iter().flatten() {
        add_mismatch(mismatches, context, &records[position]);
    }
    families
}

/// Each method gives `None` if the record does not fit.
struct Counter<'a> {
    context: &'a BinaryContext<'a>,
    cfg: &'a Cfg<'a>,
    /// Whether a source may be anywhere in the block that ends with the branch.
    is_by_block: bool,
    is_entry: Vec<bool>,
    /// Until the end, `blocks` holds only the totals that the profile states outright.
    counts: FamilyCounts,
}

impl Counter<'_> {
    fn count(&mut self, share: &Share, record: Branch) -> Option<()> {
        let Some(from) = record.from.filter(|_| share.has_source) else {
            return self.arrival(record.to?, record.count);
        };
        let (edges, calls) = (self.counts.edges.len(), self.counts.calls.len());
        self.departure(from, share.transfer, record.to, record.count)?;
        if record.mispredictions > 0 {
            let edge = self.counts.edges.get(edges).map(|edge| {
                (
                    self.cfg.last_instruction(edge.0),
                    Some(self.cfg[edge.1].address),
                )
            });
            let ends = edge.or(self.counts.calls.get(calls).map(|call| (call.0, call.1)));
            self.counts
                .mispredictions
                .extend(ends.map(|(from, to)| (from, to, record.mispredictions)));
        }
        Some(())
    }

    fn arrival(&mut self, to: u64, count: u64) -> Option<()> {
        match self.cfg.block_at(to).map(BlockId::index) {
            Some(block) if self.is_entry[block] => add(&mut self.counts.entered[block], count),
            // Instrumentation gives the total of a block that a fragment jumps back to, not its edges.
            Some(block) => add(&mut self.counts.blocks[block], count),
            // A return from a signal handler or from `longjmp`.
            None => return is_instruction(self.cfg, to).then_some(()),
        }
        Some(())
    }

    fn departure(
        &mut self,
        from: u64,
        record: Option<Record>,
        to: Option<u64>,
        count: u64,
    ) -> Option<()> {
        let source = self
            .cfg
            .block_containing(from)
            .filter(|_| self.is_by_block || is_instruction(self.cfg, from))?;
        let inside = to.and_then(|to| self.cfg.block_containing(to));
        let (Some(to), Some(target)) = (to, inside) else {
            self.counts
                .calls
                .push((self.call_site(source, from, to)?, to, count));
            return Some(());
        };
        let starts_block = self.cfg[target].address == to;
        let is_next = record.is_some_and(|record| to == from + u64::from(record.size));
        if is_next && self.cfg[source].exit == Exit::NoReturnCall {
            // BOLT does not know that the call never returns.
            return Some(());
        }
        let is_call = record.is_some_and(|record| record.kind.is_call()) && !is_next;
        if is_call
            && starts_block
            && !(self.is_by_block
                && self.cfg[source].address == from
                && self.route(source, target, count).is_some())
        {
            self.counts.calls.push((from, Some(to), count));
            add(&mut self.counts.entered[target.index()], count);
            return Some(());
        } else if is_call && starts_block {
            return Some(());
        }
        if target == source
            && from < to
            && (is_next || to - from <= 15)
            && is_instruction(self.cfg, to)
        {
            // BOLT starts a block here and we do not.
            return Some(());
        }
        if !self.is_by_block
            && record.is_none()
            && !self.is_padding(from, self.cfg[source].end(), true)
        {
            return None;
        }
        // Instrumentation aims every jump into another fragment at its start.
        let fragment = self.cfg[target].function;
        if fragment != self.cfg[source].function && self.context.function(fragment).address() == to
        {
            let edges = || counted_edges(self.cfg, source).map(|edge| edge.to);
            if let Some(target) = edges()
                .find(|&to| to == target)
                .or(edges().find(|&to| self.cfg[to].function == fragment))
            {
                self.counts.edges.push((source, target, count));
                return Some(());
            }
        }
        if !starts_block && !self.is_padding(self.cfg[target].address, to, false) {
            return None;
        }
        self.route(source, target, count).or_else(|| {
            // A jump that the analysis could not resolve, or a tail call through a pointer.
            let is_unresolved = self.cfg[source].exit == Exit::Indirect
                && counted_edges(self.cfg, source).next().is_none();
            // The graph has a retpoline as one jump, and BOLT as the call to a label that it is.
            if is_unresolved
                && self
                    .context
                    .program()
                    .holds_retpoline(self.cfg[source].function)
            {
                self.counts.calls.push((from, Some(to), count));
                return Some(());
            }
            (is_unresolved || self.is_by_block && self.is_entry[target.index()])
                .then(|| add(&mut self.counts.entered[target.index()], count))
        })
    }

    /// Whether only padding lies between two addresses, perhaps after one instruction.
    fn is_padding(&self, start: u64, end: u64, after_one: bool) -> bool {
        let Some(member) = self.cfg.member_containing(start) else {
            return false;
        };
        let start = if after_one {
            (start + 1..end)
                .find(|&at| member.scan.is_boundary(at - member.address))
                .unwrap_or(end)
        } else {
            start
        };
        self.context.program().is_padding(start, end - start)
    }

    /// The call that a record means, given that its source may be only the start of the block.
    fn call_site(&self, block: BlockId, from: u64, to: Option<u64>) -> Option<u64> {
        if !self.is_by_block
            || from != self.cfg[block].address && transfer_at(self.context, from).is_some()
        {
            return Some(from);
        }
        let calls = || {
            self.cfg.records(block).filter(|(at, record)| {
                *at >= from && (record.kind.is_call() || record.kind.ends_block())
            })
        };
        let exact = calls().find(|(_, record)| Some(record.target) == to);
        let indirect = || {
            calls().find(|(_, record)| {
                matches!(
                    record.kind,
                    InstructionKind::CallIndirect
                        | InstructionKind::CallSlot
                        | InstructionKind::JumpIndirect
                        | InstructionKind::JumpSlot
                )
            })
        };
        exact
            .or_else(indirect)
            .or_else(|| calls().next())
            .map(|(at, _)| at)
    }

    /// Counts the edge between two blocks, or the way that leads there without another choice.
    fn route(&mut self, mut source: BlockId, target: BlockId, count: u64) -> Option<()> {
        let first = self.counts.edges.len();
        for step in 0..MAX_ROUTE_BLOCKS {
            if step > 0 && counted_edges(self.cfg, source).nth(1).is_some() {
                break;
            } else if has_edge(self.cfg, source, target) {
                self.counts.edges.push((source, target, count));
                return Some(());
            }
            let Some(next) = fall_through(self.cfg, source) else {
                break;
            };
            self.counts.edges.push((source, next, count));
            source = next;
        }
        self.counts.edges.truncate(first);
        None
    }
}
