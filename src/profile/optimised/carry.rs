//! Carries the counts of one family of the output to a family of the input.
//!
//! BOLT joins blocks, inverts branches, and adds and removes jumps. So jumps are looked through on
//! both sides, and what is carried is each step from one of the input's blocks to another.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::cfg::{BlockId, Cfg, Exit};
use crate::analysis::context::BinaryContext;
use crate::arch::InstructionKind;
use crate::profile::counts::{add, count_of};
use crate::profile::graph::{
    counted_edges, departures, entry_blocks, has_edge, is_lone_jump, transfer_at,
};
use crate::profile::{FamilyCounts, infer};
use crate::support::graph::csr::Csr;
use crate::support::sorted::{distinct, run_of};

/// How many blocks in a row may do nothing but lead on.
const LONGEST_DETOUR: usize = 8;

/// Also gives the share of the counts that found their place.
pub(super) fn carry(
    context: &BinaryContext<'_>,
    old: &Cfg<'_>,
    new: &Cfg<'_>,
    anchors: &[(u64, u64)],
    entries: &FxHashMap<u64, u64>,
    ran: &FamilyCounts,
) -> (FamilyCounts, f64) {
    let is_idle = |block: BlockId| is_lone_jump(old, block) || old.is_padding(block);
    let detours = old
        .block_ids()
        .filter(|&block| old[block].exit != Exit::Indirect && is_idle(block));
    let detours = detours.filter_map(|block| Some((counted_edges(old, block).next()?.to, block)));
    let mut carrier = Carrier {
        context,
        old,
        new,
        anchors,
        entries,
        origins: origins(old, new, anchors, ran),
        detours: distinct(detours),
        counts: FamilyCounts::zeros(old),
        carried: 0.0,
        lost: 0.0,
    };
    let is_entry = entry_blocks(context, old);
    for block in new.block_ids().filter(|it| ran.blocks[it.index()] > 0) {
        carrier.carry_block(block, ran, &is_entry);
    }
    for &(from, to, count) in &ran.edges {
        let (site, target) = (new.last_instruction(from), Some(new[to].address));
        let mispredictions = count_of(&ran.mispredictions, site, target);
        carrier.carry_edge(from, to, count, mispredictions);
    }
    for &(site, to, count) in &ran.calls {
        let found = carrier.carry_call(site, to, count, count_of(&ran.mispredictions, site, to));
        carrier.tally(found, count);
    }
    let (mut counts, mut share) = (carrier.counts, 1.0);
    counts.sort();
    if carrier.lost > 0.0 {
        infer::fill_gaps(old, &is_entry, &mut counts);
        share = carrier.carried / (carrier.carried + carrier.lost);
    }
    counts.total_blocks(old);
    (counts, share)
}

/// For each block of the output, the input's blocks that it is made of, in order.
fn origins(
    old: &Cfg<'_>,
    new: &Cfg<'_>,
    anchors: &[(u64, u64)],
    ran: &FamilyCounts,
) -> Csr<BlockId> {
    let (mut origins, mut rest) = (Csr::default(), anchors);
    for block in new.block_ids() {
        let own;
        (own, rest) = rest.split_at(rest.partition_point(|anchor| anchor.0 < new[block].end()));
        let is_detour = is_lone_jump(new, block)
            && counted_edges(new, block).next().is_some()
            && ran.entered[block.index()] == 0;
        let mut last = None;
        let blocks = own
            .iter()
            .filter(|anchor| anchor.0 >= new[block].address && !is_detour)
            .filter_map(|anchor| old.block_containing(anchor.1));
        origins.push(blocks.filter(|&block| last.replace(block) != Some(block)));
    }
    origins
}

struct Carrier<'a> {
    context: &'a BinaryContext<'a>,
    old: &'a Cfg<'a>,
    new: &'a Cfg<'a>,
    anchors: &'a [(u64, u64)],
    /// The old address of each function that ran, by its new one.
    entries: &'a FxHashMap<u64, u64>,
    origins: Csr<BlockId>,
    /// Each block of the input that only leads on, after the block that it leads to; sorted.
    detours: Vec<(BlockId, BlockId)>,
    /// Until the end, `blocks` holds the counts of the blocks that have anchors.
    counts: FamilyCounts,
    carried: f64,
    lost: f64,
}

impl Carrier<'_> {
    fn tally(&mut self, found: Option<()>, count: u64) {
        match found {
            Some(()) => self.carried += count as f64,
            None => self.lost += count as f64,
        }
    }

    fn carry_block(&mut self, block: BlockId, ran: &FamilyCounts, is_entry: &[bool]) {
        let (count, entered) = (ran.blocks[block.index()], ran.entered[block.index()]);
        let origins = SmallVec::<[_; 4]>::from_slice(self.origins.of(block.0));
        for origin in &origins {
            add(&mut self.counts.blocks[origin.index()], count);
        }
        for step in origins.windows(2) {
            let found = self.step(step[0], step[1], count, 0);
            self.tally(found, count);
        }
        // BOLT drops the padding or the jump that an entry may begin with.
        if entered > 0
            && let Ok(first) = self.first_origin(block)
            && let Some(path) = self.path_to(first, &|block| is_entry[block.index()])
        {
            add(&mut self.counts.entered[path[0].index()], entered);
            self.count_path(&path, entered, 0);
        }
    }

    /// The input's block that `block` starts with or leads to; else the block of the output at which the way ends.
    fn first_origin(&self, mut block: BlockId) -> Result<BlockId, BlockId> {
        for _ in 0..LONGEST_DETOUR {
            let mut edges = counted_edges(self.new, block);
            match (self.origins.of(block.0).first(), edges.next(), edges.next()) {
                (Some(&origin), ..) => return Ok(origin),
                (None, Some(only), None) => block = only.to,
                _ => break,
            }
        }
        Err(block)
    }

    fn carry_edge(&mut self, from: BlockId, to: BlockId, count: u64, mispredictions: u64) {
        let Some(&source) = self.origins.of(from.0).last() else {
            // The edges into a block that only leads on are carried through it.
            let leads_on = self.first_origin(from).is_ok() || is_lone_jump(self.new, from);
            return self.tally(leads_on.then_some(()), count);
        };
        let found = match self.first_origin(to) {
            Ok(target) => self.step(source, target, count, mispredictions),
            Err(end) if is_lone_jump(self.new, end) => {
                self.leave(source, None, count, mispredictions)
            }
            Err(_) => None,
        };
        self.tally(found, count);
    }

    fn step(&mut self, from: BlockId, to: BlockId, count: u64, mispredictions: u64) -> Option<()> {
        let Some(mut path) = self.path_to(to, &|block| has_edge(self.old, from, block)) else {
            // BOLT made two blocks of one.
            return (from == to).then_some(());
        };
        path.insert(0, from);
        self.count_path(&path, count, mispredictions);
        Some(())
    }

    /// A way to `end` from a block that `is_start` accepts, on which all blocks but `end` only lead on.
    fn path_to(&self, end: BlockId, is_start: &dyn Fn(BlockId) -> bool) -> Option<Vec<BlockId>> {
        // A detour has one successor, so those that lead to `end` form a tree.
        let mut pending = SmallVec::<[_; 8]>::from_slice(&[(end, 0)]);
        while let Some((block, depth)) = pending.pop() {
            if is_start(block) {
                let next =
                    |&block: &BlockId| counted_edges(self.old, block).next().map(|edge| edge.to);
                let path = std::iter::successors(Some(block), next);
                return Some(path.take(depth + 1).collect());
            } else if depth < LONGEST_DETOUR {
                let earlier = run_of(&self.detours, |it| it.0, block);
                pending.extend(earlier.iter().map(|it| (it.1, depth + 1)));
            }
        }
        None
    }

    fn count_path(&mut self, path: &[BlockId], count: u64, mispredictions: u64) {
        let steps = path.windows(2).map(|step| (step[0], step[1], count));
        self.counts.edges.extend(steps);
        if let (&[from, to, ..], 1..) = (path, mispredictions) {
            let (site, to) = (self.old.last_instruction(from), Some(self.old[to].address));
            self.counts.mispredictions.push((site, to, mispredictions));
        }
    }

    fn carry_call(
        &mut self,
        site: u64,
        to: Option<u64>,
        count: u64,
        mispredictions: u64,
    ) -> Option<()> {
        let block = self.new.block_containing(site)?;
        let to = to.and_then(|to| self.entries.get(&to).copied());
        let (_, transfer) = self.new.records(block).find(|record| record.0 == site)?;
        if !transfer.kind.is_call() {
            // The edges into a lone jump without an origin have carried it.
            let Some(&source) = self.origins.of(block.0).last() else {
                return is_lone_jump(self.new, block).then_some(());
            };
            return self.leave(source, to, count, mispredictions);
        }
        // In the note, a call that opens its block has only the block's row.
        let &(_, old_site) = run_of(self.anchors, |anchor| anchor.0, site).first()?;
        let mut records = self.old.records(self.old.block_containing(old_site)?);
        let (old_site, _) =
            records.find(|(at, record)| *at >= old_site && record.kind.is_call())?;
        self.call(old_site, to, count, mispredictions)
    }

    /// Counts the tail call that ends `source`, or the one that it branches to.
    fn leave(
        &mut self,
        source: BlockId,
        to: Option<u64>,
        count: u64,
        mispredictions: u64,
    ) -> Option<()> {
        let inside = to.and_then(|to| self.old.block_at(to));
        if inside.is_some_and(|target| {
            target != source && self.step(source, target, count, mispredictions).is_some()
        }) {
            return Some(());
        }
        let leaves = |block| departures(self.old, block).any(|it| !it.1.kind.is_call());
        let mut exit = source;
        if !leaves(source) {
            let is_exit = |&block: &BlockId| is_lone_jump(self.old, block) && leaves(block);
            let successors = counted_edges(self.old, source).map(|edge| edge.to);
            let exits = SmallVec::<[_; 2]>::from_iter(successors.filter(is_exit));
            let leads_there = |block: &&BlockId| {
                transfer_at(self.context, self.old[**block].address).map(|it| it.target) == to
            };
            exit = *exits.iter().find(leads_there).or(exits.first())?;
            self.count_path(&[source, exit], count, mispredictions);
        }
        let mispredictions = if exit == source { mispredictions } else { 0 };
        self.call(self.old.last_instruction(exit), to, count, mispredictions)
    }

    /// A direct call keeps its own target, which folding may have changed.
    fn call(&mut self, site: u64, to: Option<u64>, count: u64, mispredictions: u64) -> Option<()> {
        let transfer = transfer_at(self.context, site)?;
        let is_direct = matches!(
            transfer.kind,
            InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch
        );
        let to = if is_direct { Some(transfer.target) } else { to };
        self.counts.calls.push((site, to, count));
        self.counts
            .mispredictions
            .extend((mispredictions > 0).then_some((site, to, mispredictions)));
        Some(())
    }
}
