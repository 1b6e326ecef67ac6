//! Gathers what the families observed by type, and decides on each.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::demands::Demands;
use super::hazards::Hazards;
use super::observations::{Observations, Touch};
use super::source::Reordered;
use super::{Allocation, Coverage, Refusal, Verdict, bins, search};
use crate::binary::dwarf::{DebugInfo, RecordId};
use crate::support::graph::csr::Csr;
use crate::symbols::names::printable;

pub(super) struct Adviser<'a, 'd> {
    pub debug: &'a DebugInfo<'d>,
    pub hazards: Hazards<'a>,
    pub is_profiled: bool,
}

impl Adviser<'_, '_> {
    /// The highest gain first. With `wanted`, those types, used or not.
    pub fn advise_all(
        &self,
        families: &[Observations],
        wanted: Option<FxHashSet<RecordId>>,
    ) -> Vec<Allocation> {
        let uses = families.iter().flat_map(|family| {
            let by_record = family.touches.chunk_by(|a, b| a.at.record == b.at.record);
            by_record.map(|touches| (touches[0].at.record.0, (touches, family.coverage)))
        });
        let uses = Csr::grouped(self.debug.records.len(), Vec::from_iter(uses).into_iter());
        let is_listed = |id: &RecordId| match &wanted {
            Some(wanted) => wanted.contains(id),
            None => !uses.of(id.0).is_empty(),
        };
        let ids = (0..uses.nodes() as u32).into_par_iter();
        let ids = ids.map(RecordId).filter(is_listed);
        let mut allocations: Vec<_> = ids.map(|id| self.advise(id, uses.of(id.0))).collect();
        allocations.sort_by_cached_key(|it| {
            // Where objects lie side by side, the lines shrink with them.
            let saved = it.size - it.new_size;
            let by_room = u128::from(it.new_cost) * u128::from(saved) / u128::from(it.size.max(1));
            Reverse((u128::from(it.gain()) + by_room, saved, it.cost))
        });
        allocations
    }

    /// `uses` has the touches of each family that makes some, with its coverage.
    fn advise(&self, id: RecordId, uses: &[(&[Touch], Coverage)]) -> Allocation {
        let (record, constraints) = (&self.debug.records[id], &self.hazards[id]);
        let mut bins = bins::of_record(&self.debug.records, record, constraints);
        let touches = uses.iter().map(|&(touches, _)| touches);
        let regions = touches.flat_map(|own| own.chunk_by(|a, b| a.region == b.region));
        let demands = Demands::tally(&mut bins, regions, self.is_profiled);
        let cost = demands.cost(&bins.iter().map(|bin| bin.offset).collect::<Vec<_>>(), 0);
        let name = printable(record.name.as_deref().unwrap_or(b"(anonymous)")).into_owned();
        let mut allocation = Allocation {
            display_name: name.clone(),
            name,
            file: record.file.as_deref().map(|file| printable(file).into()),
            size: record.size.into(),
            new_size: record.size.into(),
            verdict: Verdict::AlreadyGood,
            bins,
            edges: demands.edges(),
            cost,
            new_cost: cost,
            coverage: uses.iter().map(|&(_, coverage)| coverage).sum(),
            declaration: None,
            command: None,
            caution: None,
        };
        let unused = (cost == 0).then_some(Refusal::NotAccessed);
        let ranges = &constraints.ranges;
        let search = || search::best_order(&allocation, record, ranges, &demands, self.is_profiled);
        match constraints.refusal.or(unused).map_or_else(search, Err) {
            Ok(None) => {}
            Ok(Some(best)) => {
                for (bin, offset) in allocation.bins.iter_mut().zip(best.offsets) {
                    bin.new_offset = offset;
                }
                allocation.verdict = Verdict::Reorder;
                (allocation.new_cost, allocation.new_size) = (best.cost, best.size.into());
                let reordered = Reordered::new(self.debug, id, &allocation.bins);
                allocation.declaration = reordered.declaration();
                allocation.command = reordered.command();
                allocation.caution = reordered.caution();
            }
            Err(refusal) => allocation.verdict = Verdict::Refused(refusal),
        }
        allocation
    }
}
