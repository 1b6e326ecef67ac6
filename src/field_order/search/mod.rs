//! Searches for the order that touches the fewest lines, and among those for the smallest.
//!
//! A few pieces are tried in every order. Otherwise the best of some `seeds` is improved by moving
//! and swapping pieces, until no step helps, the cost reaches its floor, or the effort is spent.

mod placement;
mod seeds;

use std::cmp::Reverse;
use std::ops::Range;

use super::demands::Demands;
use super::{Allocation, Refusal};
use crate::binary::dwarf::Record;
use placement::Pieces;

/// A new order must save one part in this many of the cost, or else some bytes.
const MIN_SAVING: u64 = 10;
/// A step that helps only objects that start within a line must save one part in this many.
const MIN_SHIFTED_SAVING: u64 = 200;
const MAX_EXHAUSTIVE: usize = 7;
/// How many bins and spans one search may visit. Measured weights deserve more than guessed ones.
const GUESSED_EFFORT: usize = 150_000;
const PROFILED_EFFORT: usize = 20_000_000;
/// `malloc` aligns to 16 bytes, so objects also start this far into a line.
const PHASES: [u32; 3] = [16, 32, 48];

/// An order that is allowed.
#[derive(Clone)]
pub(super) struct Candidate {
    pub cost: u64,
    pub size: u32,
    /// The cost of objects that start within a line, once that counts.
    shifted_cost: u64,
    order: Vec<usize>,
    pub offsets: Vec<u32>,
}

/// `Ok(None)` if no order is better than the present one.
pub(super) fn best_order(
    allocation: &Allocation,
    record: &Record<'_>,
    ranges: &[Range<u32>],
    demands: &Demands,
    is_profiled: bool,
) -> Result<Option<Candidate>, Refusal> {
    let pieces = Pieces::new(record, &allocation.bins, ranges);
    let (count, floor) = (pieces.movable.len(), demands.floor(allocation.bins.len()));
    if count < 2 && (allocation.cost > floor || count < allocation.bins.len()) {
        return Err(Refusal::Pinned);
    }
    let present: Vec<_> = allocation.bins.iter().map(|bin| bin.offset).collect();
    let mut search = Search {
        best: Candidate {
            cost: allocation.cost,
            size: record.size,
            shifted_cost: 0,
            order: (0..count).collect(),
            offsets: present.clone(),
        },
        offsets: present.clone(),
        step: present.len() + demands.regions.iter().map(Vec::len).sum::<usize>(),
        effort: if is_profiled {
            PROFILED_EFFORT
        } else {
            GUESSED_EFFORT
        },
        floor: Some(floor),
        pieces: &pieces,
        demands,
    };
    // Rules that do not give today's layout cannot be trusted with another.
    if pieces.place(&search.best.order, &mut search.offsets) != Some(record.size)
        || search.offsets != present
    {
        return Err(Refusal::UnplacedMembers);
    }
    let is_worthwhile = |cost| allocation.cost - cost >= allocation.cost.div_ceil(MIN_SAVING);
    let is_exhaustive = count <= MAX_EXHAUSTIVE;
    if is_worthwhile(floor.min(allocation.cost)) || is_exhaustive && floor < allocation.cost {
        for order in seeds::by_use(&pieces, demands) {
            search.consider(&order);
        }
        if is_exhaustive {
            search.permute(&mut search.best.order.clone(), 0)
        } else {
            search.improve()
        }
    }
    let is_good =
        search.best.cost == allocation.cost && (is_exhaustive || floor >= allocation.cost);
    if is_worthwhile(search.best.cost) {
        if is_profiled {
            search.polish();
        }
        return Ok(Some(search.best));
    }
    // An order that only saves room must not cost lines.
    let mut smallest = (search.best.size < record.size).then(|| search.best.clone());
    (search.best.cost, search.best.size) = (allocation.cost + 1, record.size);
    if search.consider(&seeds::compact(&pieces))
        && search.best.cost <= allocation.cost
        && search.best.size < smallest.as_ref().map_or(record.size, |best| best.size)
    {
        smallest = Some(search.best);
    }
    if smallest.is_some() || is_good {
        Ok(smallest)
    } else {
        Err(Refusal::SmallGain)
    }
}

struct Search<'s> {
    pieces: &'s Pieces<'s>,
    demands: &'s Demands,
    best: Candidate,
    offsets: Vec<u32>,
    /// What trying one order takes of the effort that is left.
    step: usize,
    effort: usize,
    /// The cost at which to stop. `None` while polishing.
    floor: Option<u64>,
}

impl Search<'_> {
    /// Keeps the order if it is the best so far, and says so.
    fn consider(&mut self, order: &[usize]) -> bool {
        self.effort = self.effort.saturating_sub(self.step);
        let Some(size) = self.pieces.place(order, &mut self.offsets) else {
            return false;
        };
        let (cost, best) = (self.demands.cost(&self.offsets, 0), &self.best);
        if (cost, size) > (best.cost, best.size) {
            return false;
        }
        let shifted_cost = self.shifted_cost(&self.offsets);
        let to_beat = best.shifted_cost - best.shifted_cost.div_ceil(MIN_SHIFTED_SAVING);
        let is_better = (cost, size, shifted_cost) < (best.cost, best.size, to_beat);
        if is_better {
            self.best = Candidate {
                cost,
                size,
                shifted_cost,
                order: order.to_vec(),
                offsets: self.offsets.clone(),
            };
        }
        is_better
    }

    fn shifted_cost(&self, offsets: &[u32]) -> u64 {
        let phases = PHASES.iter().filter(|_| self.floor.is_none());
        phases.fold(0, |sum, &phase| {
            sum.saturating_add(self.demands.cost(offsets, phase))
        })
    }

    fn is_at_floor(&self) -> bool {
        self.floor.is_some_and(|floor| self.best.cost <= floor)
    }

    /// Tries every order of the pieces from `first` on.
    fn permute(&mut self, order: &mut [usize], first: usize) {
        if first + 1 >= order.len() {
            self.consider(order);
            return;
        }
        for next in first..order.len() {
            if self.is_at_floor() {
                return;
            }
            order[first..=next].rotate_right(1);
            self.permute(order, first + 1);
            order[first..=next].rotate_left(1);
        }
    }

    /// Moves each piece to each place, and swaps it with what is there; the hottest first.
    fn improve(&mut self) {
        let (pieces, mut order) = (self.pieces, Vec::new());
        let mut by_heat = self.best.order.clone();
        by_heat.sort_by_key(|&piece| Reverse(pieces.weight(piece)));
        let mut since_gain = 0;
        for &piece in by_heat.iter().cycle() {
            since_gain += 1;
            for (to, is_swap) in (0..by_heat.len()).flat_map(|to| [(to, false), (to, true)]) {
                if self.effort == 0 || self.is_at_floor() || since_gain > by_heat.len() {
                    return;
                }
                order.clone_from(&self.best.order);
                let from = order.iter().position(|&other| other == piece).unwrap_or(to);
                match from.abs_diff(to) {
                    0 => continue,
                    1 if is_swap => continue,
                    _ if is_swap => order.swap(from, to),
                    _ if from < to => order[from..=to].rotate_left(1),
                    _ => order[to..=from].rotate_right(1),
                }
                if self.consider(&order) {
                    since_gain = 0;
                }
            }
        }
    }

    /// Among orders as cheap, looks for a smaller one, and one that suffers less in objects that
    /// do not start on a line.
    fn polish(&mut self) {
        (self.floor, self.step) = (None, self.step * PHASES.len());
        self.best.shifted_cost = self.shifted_cost(&self.best.offsets);
        self.improve();
    }
}
