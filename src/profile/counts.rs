//! The counts of one family.

use rustc_hash::FxHashMap;

use super::graph::instruction_count;
use crate::analysis::cfg::{BlockId, Cfg};
use crate::analysis::functions::FunctionId;

/// By the family's leader.
pub(super) type Families = FxHashMap<FunctionId, FamilyCounts>;

/// The counts of one family, for the graph that [`BinaryContext::cfg`](crate::BinaryContext::cfg) gives.
#[derive(Debug, Default, Clone)]
#[non_exhaustive]
pub struct FamilyCounts {
    /// How often each block ran, by [`BlockId::index`].
    pub blocks: Vec<u64>,
    /// How often each block was entered by a call or an exception.
    pub entered: Vec<u64>,
    /// The edges that were taken, sorted.
    pub edges: Vec<(BlockId, BlockId, u64)>,
    /// The address of each call or tail call, where it went if that is known, and how often; sorted.
    pub calls: Vec<(u64, Option<u64>, u64)>,
    /// The address of each call or branch that was mispredicted, where it went, and how often; sorted.
    pub mispredictions: Vec<(u64, Option<u64>, u64)>,
    /// Each block's samples, on the scale of instructions run. Empty unless the counts come from samples alone.
    pub(super) sampled: Vec<f64>,
}

impl FamilyCounts {
    /// How often control went from one block to the other.
    pub fn edge(&self, from: BlockId, to: BlockId) -> u64 {
        count_of(&self.edges, from, to)
    }

    /// A block's part in the execution, to compare with that of any block of the same profile:
    /// its samples if the profile is of samples, else the instructions that it ran.
    pub fn execution(&self, cfg: &Cfg<'_>, block: BlockId) -> f64 {
        let instructions =
            || self.blocks[block.index()] as f64 * instruction_count(cfg, block) as f64;
        self.sampled
            .get(block.index())
            .copied()
            .unwrap_or_else(instructions)
    }

    pub(super) fn zeros(cfg: &Cfg<'_>) -> Self {
        let zeros = vec![0; cfg.blocks().len()];
        Self {
            blocks: zeros.clone(),
            entered: zeros,
            ..Self::default()
        }
    }

    /// How many blocks ran, each time counted.
    pub(super) fn total(&self) -> f64 {
        self.blocks.iter().map(|&count| count as f64).sum()
    }

    pub(super) fn sort(&mut self) {
        merge(&mut self.edges);
        merge(&mut self.calls);
        merge(&mut self.mispredictions);
    }

    /// A block ran as often as the largest of its inflow, its outflow and its calls.
    pub(super) fn total_blocks(&mut self, cfg: &Cfg<'_>) {
        let mut inflow = self.entered.clone();
        for &(_, to, count) in &self.edges {
            add(&mut inflow[to.index()], count);
        }
        let outflows = self
            .edges
            .chunk_by(|a, b| a.0 == b.0)
            .map(|edges| (edges[0].0, sum(edges)));
        let sites = self.calls.chunk_by(|a, b| a.0 == b.0);
        let calls = sites.filter_map(|calls| Some((cfg.block_containing(calls[0].0)?, sum(calls))));
        for (block, count) in outflows.chain(calls) {
            inflow[block.index()] = inflow[block.index()].max(count);
        }
        self.blocks = inflow;
    }

    /// Multiplies every count. What ran keeps a count of at least one.
    pub(super) fn scale(&mut self, factor: f64) {
        if factor == 1.0 {
            return;
        }
        let edges = self.edges.iter_mut().map(|edge| &mut edge.2);
        let sites = self
            .calls
            .iter_mut()
            .chain(&mut self.mispredictions)
            .map(|site| &mut site.2);
        for count in self
            .blocks
            .iter_mut()
            .chain(&mut self.entered)
            .chain(edges)
            .chain(sites)
        {
            *count = ((*count as f64 * factor).round() as u64).max((*count).min(1));
        }
        self.sampled
            .iter_mut()
            .for_each(|samples| *samples *= factor);
    }

    /// Adds other counts of the same family.
    pub(super) fn absorb(&mut self, other: Self) {
        let sums = self.blocks.iter_mut().chain(&mut self.entered);
        for (sum, count) in sums.zip(other.blocks.into_iter().chain(other.entered)) {
            add(sum, count);
        }
        self.edges.extend(other.edges);
        self.calls.extend(other.calls);
        self.mispredictions.extend(other.mispredictions);
        self.sampled = self
            .sampled
            .iter()
            .zip(other.sampled)
            .map(|(a, b)| a + b)
            .collect();
        self.sort();
    }
}

/// Adds a family's counts to those that it may have already.
pub(super) fn absorb(families: &mut Families, leader: FunctionId, counts: FamilyCounts) {
    match families.get_mut(&leader) {
        Some(known) => known.absorb(counts),
        None => drop(families.insert(leader, counts)),
    }
}

pub(super) fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

fn sum<A, B>(records: &[(A, B, u64)]) -> u64 {
    records
        .iter()
        .fold(0, |sum, record| sum.saturating_add(record.2))
}

/// The count of a record in a sorted list.
pub(super) fn count_of<A: Ord + Copy, B: Ord + Copy>(
    records: &[(A, B, u64)],
    from: A,
    to: B,
) -> u64 {
    let found = records.binary_search_by_key(&(from, to), |record| (record.0, record.1));
    found.map_or(0, |at| records[at].2)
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
