//! Counts the accesses of each bin, and prices a layout by them.
//!
//! The cost of a layout is the number of cache lines touched. A pass through a loop, or through
//! the rest of a function, touches a line as often as it makes its most frequent access to it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::usage::{Touch, Usage};
use super::{Allocation, Bin, Edge, LINE, Pin};

/// A hot bin weighs at least one part in this many of the heaviest.
const HOT_RATIO: u64 = 16;
/// The same without a profile, where it must leave out what is one loop level colder.
const GUESSED_HOT_RATIO: u64 = 8;

/// Some bytes of a bin that one region of code accesses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Demand {
    region: (u32, u32),
    bin: u32,
    /// The first and the last byte, from the start of the bin.
    bytes: [u32; 2],
    weight: u64,
}

/// What the code asks of an allocation's bins.
pub(super) struct Demands {
    /// Grouped by region.
    demands: Vec<Demand>,
    /// By bin. An access counts even if it never ran.
    pub is_accessed: Vec<bool>,
    pub is_profiled: bool,
}

impl Demands {
    /// Fills in the counts of the allocation's bins, its graph and its present cost.
    pub fn tally(allocation: &mut Allocation, usages: &[&Usage], is_profiled: bool) -> Self {
        let bins = &mut allocation.bins;
        let (mut demands, mut is_accessed) = (Vec::new(), vec![false; bins.len()]);
        let mut heaviest = vec![0; bins.len()];
        let mut edges: FxHashMap<[u32; 2], u64> = FxHashMap::default();
        let mut link = |a: usize, b: usize, weight: u64| {
            if a != b && weight > 0 {
                let total = edges.entry([a.min(b) as u32, a.max(b) as u32]).or_default();
                *total = total.saturating_add(weight);
            }
        };
        let (mut covered, mut own) = (Vec::new(), Vec::new());
        for (usage, family) in usages.iter().zip(0..) {
            covered.clear();
            for touch in &usage.touches {
                let reached = overlapping(bins, touch);
                is_accessed[reached.clone()].fill(true);
                covered.push(meant(bins, reached, touch));
            }
            for (touch, covered) in usage.touches.iter().zip(&covered) {
                for position in covered.clone() {
                    let bin = &mut bins[position];
                    let count = if touch.is_write {
                        &mut bin.writes
                    } else {
                        &mut bin.reads
                    };
                    *count = count.saturating_add(if is_profiled { touch.weight } else { 1 });
                    bin.weight = bin.weight.saturating_add(touch.weight);
                    let within = |offset: u32| {
                        offset
                            .saturating_sub(bin.offset)
                            .min(bin.size.saturating_sub(1))
                    };
                    let bytes = [within(touch.offset), within(touch.end() - 1)];
                    if touch.weight > heaviest[position] {
                        (heaviest[position], bin.hot_bytes) =
                            (touch.weight, bytes[0]..bytes[1] + 1);
                    }
                    let demand = Demand {
                        region: (family, touch.region),
                        bin: position as u32,
                        bytes,
                        weight: touch.weight,
                    };
                    own.extend((touch.weight > 0).then_some(demand));
                    link(
                        covered.start,
                        position,
                        touch.weight.saturating_mul(Usage::WINDOW.into()),
                    );
                }
            }
            own.sort_unstable_by(|a: &Demand, b| b.cmp(a));
            own.dedup_by_key(|demand| (demand.region, demand.bin, demand.bytes));
            demands.append(&mut own);
            for (touch, near) in usage
                .touches
                .iter()
                .zip(&covered)
                .filter(|(_, near)| !near.is_empty())
            {
                usage.links_of(touch, |earlier, weight| {
                    if !covered[earlier].is_empty() {
                        link(covered[earlier].start, near.start, weight);
                    }
                });
            }
        }
        let top = bins.iter().map(|bin| bin.weight).max().unwrap_or(0);
        let ratio = if is_profiled {
            HOT_RATIO
        } else {
            GUESSED_HOT_RATIO
        };
        for bin in bins.iter_mut() {
            bin.is_hot = bin.weight > 0 && bin.weight >= top.div_ceil(ratio);
            bin.new_offset = Some(bin.offset);
        }
        allocation.edges = edges
            .into_iter()
            .map(|(bins, weight)| Edge { bins, weight })
            .collect();
        allocation.edges.sort_unstable_by_key(|edge| edge.bins);
        let tally = Self {
            demands,
            is_accessed,
            is_profiled,
        };
        allocation.cost = tally.cost(|bin| Some(allocation.bins[bin].offset));
        allocation.new_cost = allocation.cost;
        tally
    }

    /// The cache lines touched if the bins were at these offsets.
    pub fn cost(&self, offset_of: impl Fn(usize) -> Option<u32>) -> u64 {
        let (mut cost, mut lines) = (0u64, Vec::new());
        for region in self.demands.chunk_by(|a, b| a.region == b.region) {
            lines.clear();
            for demand in region {
                let Some(offset) = offset_of(demand.bin as usize) else {
                    continue;
                };
                let [first, last] = demand.bytes.map(|byte| (offset + byte) / LINE);
                lines.extend((first..=last).map(|line| (line, demand.weight)));
            }
            lines.sort_unstable();
            let peaks = lines
                .chunk_by(|a, b| a.0 == b.0)
                .map(|line| line[line.len() - 1].1);
            cost = peaks.fold(cost, u64::saturating_add);
        }
        cost
    }
}

/// The positions of the bins that a touch reaches. A flexible array has no end.
fn overlapping(bins: &[Bin], touch: &Touch) -> Range<usize> {
    let is_before =
        |bin: &Bin| bin.offset + bin.size <= touch.offset && bin.pin != Some(Pin::FlexibleArray);
    let first = bins.partition_point(is_before);
    first
        ..first
            + bins[first..]
                .iter()
                .take_while(|bin| bin.offset < touch.end())
                .count()
}

/// Bit-fields are accessed by whole words, which may take in parts of their neighbours.
fn meant(bins: &[Bin], mut reached: Range<usize>, touch: &Touch) -> Range<usize> {
    if bins[reached.clone()].iter().any(|bin| bin.is_bit_fields) {
        let end = touch.end();
        let is_grazed = |bin: &Bin| {
            !bin.is_bit_fields && (bin.offset < touch.offset || bin.offset + bin.size > end)
        };
        reached.start += usize::from(is_grazed(&bins[reached.start]));
        reached.end -= usize::from(is_grazed(&bins[reached.end - 1]));
    }
    reached
}
