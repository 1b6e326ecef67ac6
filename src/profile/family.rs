//! Lays the records of a profile on one family's graph.

use rustc_hash::FxHashMap;

use super::fdata::Event;
use super::{FamilyCounts, Transfer, Transfers, counted_edges, entry_blocks, is_counted, repair};
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::{InstructionKind, Record};
use crate::support::sorted::distinct;

/// BOLT's blocks are not quite ours, so one of its edges may cross this many of them.
const LONGEST_ROUTE: usize = 4;

/// A record as one family sees it. A call between two families is in both.
pub(super) struct Share {
    /// Its position in the profile's list.
    transfer: usize,
    /// Whether its source is in this family.
    has_source: bool,
    /// What [`transfer_at`] finds at that source.
    record: Option<Record>,
}

/// The records of each family, by its leader, and those that cannot be right.
pub(super) fn group(
    context: &BinaryContext<'_>,
    transfers: &Transfers,
) -> (Vec<(FunctionId, Vec<Share>)>, Vec<Transfer>) {
    let leader = |address: Option<u64>| Some(context.function_containing(address?)?.leader().id());
    let (mut grouped, mut misfits) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
    for (position, &transfer) in transfers.list.iter().enumerate() {
        let (source, target) = (leader(transfer.from), leader(transfer.to));
        let record = transfer.from.and_then(|from| transfer_at(context, from));
        if record.is_some_and(|record| record.kind == InstructionKind::Return) {
            continue;
        } else if source.is_some()
            && source != target
            && record.is_none()
            && !transfers.has_block_sources
        {
            misfits.push(transfer);
            continue;
        }
        for (family, has_source) in [(source, true), (target.filter(|_| target != source), false)] {
            let Some(family) = family else { continue };
            grouped.entry(family).or_default().push(Share {
                transfer: position,
                has_source,
                record,
            });
        }
    }
    let mut grouped = Vec::from_iter(grouped);
    grouped.sort_unstable_by_key(|family| family.0);
    (grouped, misfits)
}

/// The call, branch or return that starts at `address`.
fn transfer_at(context: &BinaryContext<'_>, address: u64) -> Option<Record> {
    let function = context.function_containing(address)?;
    let records = context.program().scan_of(function.id()).records;
    let at = records
        .binary_search_by_key(&(address - function.address()), |record| {
            record.offset.into()
        })
        .ok()?;
    Some(records[at]).filter(|record| record.kind.is_call() || record.kind.ends_block())
}

/// The counts, and the records that fit nowhere.
pub(super) fn count(
    context: &BinaryContext<'_>,
    cfg: &Cfg<'_>,
    profile: &Transfers,
    shares: &[Share],
) -> (FamilyCounts, Vec<Transfer>) {
    let zeros = vec![0; cfg.blocks().len()];
    let mut counter = Counter {
        context,
        cfg,
        has_block_sources: profile.has_block_sources,
        is_entry: entry_blocks(context, cfg),
        tables: FxHashMap::default(),
        counts: FamilyCounts {
            blocks: zeros.clone(),
            entered: zeros,
            ..FamilyCounts::default()
        },
    };
    let mut misfits = Vec::new();
    for share in shares {
        let mut transfer = profile.list[share.transfer];
        transfer.from = transfer.from.filter(|_| share.has_source);
        let fit = match (transfer.from, transfer.to) {
            (Some(from), to) => counter.departure(from, share.record, to, transfer.count),
            (None, Some(to)) if profile.event == Event::Branches => {
                counter.arrival(to, transfer.count)
            }
            (None, Some(to)) => counter.sample(to, transfer.count, profile.has_block_sources),
            (None, None) => None,
        };
        if fit.is_none() {
            misfits.push(transfer);
        }
    }
    let Counter {
        mut counts,
        is_entry,
        ..
    } = counter;
    merge(&mut counts.edges);
    merge(&mut counts.calls);
    match profile.event {
        Event::Branches => repair::fill_gaps(cfg, &is_entry, &mut counts),
        event => repair::from_samples(cfg, &is_entry, event, &mut counts),
    }
    total_blocks(cfg, &mut counts);
    (counts, misfits)
}

fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

/// Sorts, and adds up the counts of equal records.
pub(crate) fn merge<A: Ord + Copy, B: Ord + Copy>(records: &mut Vec<(A, B, u64)>) {
    records.sort_unstable();
    records.dedup_by(|later, first| {
        let is_same = (later.0, later.1) == (first.0, first.1);
        add(&mut first.2, if is_same { later.2 } else { 0 });
        is_same
    });
}

/// A block ran as often as the largest of its inflow, its outflow and its calls.
fn total_blocks(cfg: &Cfg<'_>, counts: &mut FamilyCounts) {
    let mut inflow = counts.entered.clone();
    counts
        .edges
        .iter()
        .for_each(|&(_, to, count)| add(&mut inflow[to.index()], count));
    let outflows = counts.edges.chunk_by(|a, b| a.0 == b.0).map(|edges| {
        (
            edges[0].0,
            edges
                .iter()
                .fold(0u64, |sum, edge| sum.saturating_add(edge.2)),
        )
    });
    let calls = counts
        .calls
        .iter()
        .filter_map(|&(site, _, count)| Some((cfg.block_containing(site)?, count)));
    for (block, count) in outflows.chain(calls) {
        inflow[block.index()] = inflow[block.index()].max(count);
    }
    counts.blocks = inflow;
}

/// Each method gives `None` if the record does not fit.
struct Counter<'a> {
    context: &'a BinaryContext<'a>,
    cfg: &'a Cfg<'a>,
    has_block_sources: bool,
    is_entry: Vec<bool>,
    /// The sorted targets of the indirect jumps met so far, which may be many.
    tables: FxHashMap<BlockId, Vec<BlockId>>,
    /// Until the end, `blocks` holds only what the profile says outright: samples, or a total.
    counts: FamilyCounts,
}

impl Counter<'_> {
    fn is_instruction(&self, address: u64) -> bool {
        self.cfg
            .member_containing(address)
            .is_some_and(|member| member.instruction_at(address) == address)
    }

    fn sample(&mut self, address: u64, count: u64, is_approximate: bool) -> Option<()> {
        let block = self
            .cfg
            .block_containing(address)
            .filter(|_| is_approximate || self.is_instruction(address))?;
        add(&mut self.counts.blocks[block.index()], count);
        Some(())
    }

    fn arrival(&mut self, to: u64, count: u64) -> Option<()> {
        match self.cfg.block_at(to).map(BlockId::index) {
            Some(block) if self.is_entry[block] => add(&mut self.counts.entered[block], count),
            // Instrumentation gives the total of a block that a fragment jumps back to, not its edges.
            Some(block) => add(&mut self.counts.blocks[block], count),
            // A return from a signal handler or from `longjmp`.
            None => return self.is_instruction(to).then_some(()),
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
            .filter(|_| self.has_block_sources || self.is_instruction(from))?;
        let inside = to.and_then(|to| self.cfg.block_containing(to));
        let (Some(to), Some(target)) = (to, inside) else {
            self.counts
                .calls
                .push((self.call_site(source, from, to)?, to, count));
            return Some(());
        };
        let starts_block = self.cfg[target].address == to;
        let is_next = record.is_some_and(|record| to == from + u64::from(record.size));
        let is_call = record.is_some_and(|record| record.kind.is_call()) && !is_next;
        if is_call
            && starts_block
            && !(self.has_block_sources
                && self.cfg[source].address == from
                && self.route(source, target, count).is_some())
        {
            self.counts.calls.push((from, Some(to), count));
            add(&mut self.counts.entered[target.index()], count);
            return Some(());
        } else if is_call && starts_block {
            return Some(());
        }
        if target == source && from < to && (is_next || to - from <= 15) && self.is_instruction(to)
        {
            // BOLT starts a block here and we do not.
            return Some(());
        }
        if !self.has_block_sources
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
            (is_unresolved || self.has_block_sources && self.is_entry[target.index()])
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
        if !self.has_block_sources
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
        for step in 0..LONGEST_ROUTE {
            let edges = || counted_edges(self.cfg, source);
            let chooses = step > 0 && edges().nth(1).is_some();
            let is_table = self.cfg[source].exit == Exit::Indirect;
            let leads_there = if is_table {
                let targets = self
                    .tables
                    .entry(source)
                    .or_insert_with(|| distinct(edges().map(|edge| edge.to)));
                targets.binary_search(&target).is_ok()
            } else {
                self.cfg
                    .own_edges(source)
                    .any(|edge| edge.to == target && is_counted(&edge))
            };
            if !chooses && leads_there {
                self.counts.edges.push((source, target, count));
                return Some(());
            }
            let Some(next) = edges()
                .take_while(|_| !chooses && !is_table)
                .find(|edge| edge.kind == EdgeKind::FallThrough)
            else {
                break;
            };
            self.counts.edges.push((source, next.to, count));
            source = next.to;
        }
        self.counts.edges.truncate(first);
        None
    }
}
