//! Gathers what the families observed into allocations, and decides on each.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::demands::Demands;
use super::follow::{Observations, Program};
use super::source::Reordered;
use super::usage::{Site, Target, Usage};
use super::{
    Allocation, AllocationKind, Bin, Coverage, LINE, Refusal, Verdict, advice, bins, naming,
    refusals,
};
use crate::binary::dwarf::RecordId;
use crate::symbols::names::printable;

const MAX_SIZE: u64 = 1 << 30;
/// A frame within one line is listed only if this many of its bytes are idle.
const MIN_IDLE_FRAME_BYTES: usize = 16;

struct Gatherer<'g, 'p> {
    program: &'g Program<'p>,
    shared_prefixes: FxHashMap<RecordId, usize>,
    is_profiled: bool,
    wanted: Option<&'g str>,
}

/// The highest gain first. With `wanted`, only what has that name or is of that type.
pub(super) fn gather(
    program: &Program<'_>,
    families: &[Observations],
    is_profiled: bool,
    wanted: Option<&str>,
) -> Vec<Allocation> {
    let casts = families
        .iter()
        .flat_map(|family| family.casts.iter().copied());
    let shared_prefixes = bins::shared_prefixes(&program.debug.records, casts);
    let gatherer = Gatherer {
        program,
        shared_prefixes,
        is_profiled,
        wanted,
    };
    let mut uses: Vec<_> = families
        .iter()
        .flat_map(|family| {
            family
                .usages
                .iter()
                .map(move |usage| (usage.target, family, usage))
        })
        .collect();
    // Objects of one family need no order.
    uses.par_sort_by_key(|&(target, ..)| target.is_shared().then_some(target));
    let groups = uses.par_chunk_by(|a, b| a.0 == b.0 && a.0.is_shared());
    let mut allocations: Vec<_> = groups
        .filter_map(|group| gatherer.allocation(group))
        .collect();
    if wanted.is_some() {
        // A type that is asked for is shown even if nothing uses it.
        let used: FxHashSet<_> = uses.iter().map(|&(target, ..)| target).collect();
        let idle = program
            .debug
            .records
            .iter()
            .map(|(id, _)| Target::Type(id))
            .filter(|target| !used.contains(target));
        allocations.extend(idle.filter_map(|target| {
            gatherer.allocation(&[(target, &Observations::default(), &Usage::of(target))])
        }));
    }
    allocations.par_sort_by_cached_key(|it| {
        (
            Reverse((it.gain(), it.size - it.new_size, it.cost)),
            it.kind,
        )
    });
    allocations
}

/// An allocation before it has bins.
struct Subject {
    target: Target,
    kind: AllocationKind,
    site: Site,
    record: Option<RecordId>,
    /// Whether it is accessed at an offset that is not known, or outside it.
    is_irregular: bool,
    escapes: bool,
}

impl Subject {
    /// `None` for what has no fields, or whose type says all there is to say.
    fn of(program: &Program<'_>, usages: &[&Usage]) -> Option<Self> {
        let (records, Usage { target, site, .. }) = (&program.debug.records, usages[0]);
        let (kind, site, is_exposed) = match *target {
            Target::Type(id) => {
                let size = Some(records[id].size.into());
                (
                    AllocationKind::Type,
                    Site {
                        size,
                        record: Some(id),
                        ..*site
                    },
                    true,
                )
            }
            Target::Global(position) => {
                let global = program.globals.get(position);
                let site = Site {
                    size: Some(global.size),
                    variable: global.object,
                    ..*site
                };
                (AllocationKind::Global, site, global.is_exposed)
            }
            Target::Heap(_) => (AllocationKind::Heap, *site, false),
            Target::Local(_) => {
                let size = site.variable.map(|variable| variable.size.into());
                (AllocationKind::Stack, Site { size, ..*site }, false)
            }
            Target::Frame => (AllocationKind::Stack, *site, false),
        };
        let record = site.record.or_else(|| site.variable?.shape?.by_value());
        let is_of_interest = match record {
            // An array of records, or one with a tail, is covered by its type.
            Some(record) => site.size == Some(records[record].size.into()),
            None => site.variable.is_none_or(|variable| variable.is_array),
        };
        let mut touches = usages.iter().flat_map(|usage| &usage.touches);
        let is_irregular = usages.iter().any(|usage| usage.has_unknown_offset)
            || kind == AllocationKind::Heap
                && touches.any(|touch| Some(touch.end().into()) > site.size);
        let escapes = is_exposed || is_irregular || usages.iter().any(|usage| usage.escapes);
        is_of_interest.then_some(Self {
            target: *target,
            kind,
            site,
            record,
            is_irregular,
            escapes,
        })
    }

    /// Whether an untyped allocation is too small for a verdict to interest anyone.
    fn is_dull(&self, bins: &[Bin]) -> bool {
        let size = self.site.size.unwrap_or(0);
        if self.target != Target::Frame {
            return (1..=8).contains(&size) && bins.len() <= 1;
        }
        let idle = || {
            bins::gaps(bins, size as u32)
                .map(|gap| gap.len())
                .sum::<usize>()
        };
        size <= LINE.into() && (self.escapes || idle() < MIN_IDLE_FRAME_BYTES)
    }

    /// Why an untyped allocation gets no advice.
    fn refusal(&self, bins: &[Bin]) -> Option<Refusal> {
        Some(match self.site.size {
            None => Refusal::UnknownSize,
            Some(0) => Refusal::ZeroSize,
            Some(size) if size > MAX_SIZE => Refusal::TooLarge,
            _ if self.is_irregular => Refusal::UnknownOffset,
            _ if self.escapes && self.target == Target::Frame => Refusal::UnboundedLocals,
            _ if self.escapes && self.site.variable.is_some() => Refusal::EscapingArray,
            _ if self.escapes
                && bins.iter().any(|bin| bin.writes > 0)
                && bins.iter().all(|bin| bin.reads == 0) =>
            {
                Refusal::OnlyWritten
            }
            _ => return None,
        })
    }
}

impl Gatherer<'_, '_> {
    fn allocation(&self, group: &[(Target, &Observations, &Usage)]) -> Option<Allocation> {
        let (program, records) = (self.program, &self.program.debug.records);
        let usages: Vec<_> = group.iter().map(|&(.., usage)| usage).collect();
        let subject = Subject::of(program, &usages)?;
        let (size, record) = (
            subject.site.size.unwrap_or(0),
            subject.record.map(|id| &records[id]),
        );
        let type_name = record
            .map(|record| printable(record.name.as_deref().unwrap_or(b"(anonymous)")).into_owned());
        let names = || match (subject.kind, &type_name) {
            (AllocationKind::Type, Some(name)) => [name.clone(), name.clone()],
            _ => naming::object_names(program, subject.target, &subject.site, group[0].1.function),
        };
        if let Some(wanted) = self.wanted
            && !names()
                .iter()
                .chain(&type_name)
                .any(|name| naming::is_called(name, wanted))
        {
            return None;
        }
        let (bins, groups): (Vec<_>, Vec<_>) = match subject.record {
            Some(id) => {
                let shared_prefix = self.shared_prefixes.get(&id).copied().unwrap_or(0);
                bins::of_record(records, &records[id], shared_prefix)
                    .into_iter()
                    .unzip()
            }
            None => {
                let limit = if size == 0 {
                    MAX_SIZE
                } else {
                    size.min(MAX_SIZE)
                };
                let touches = usages.iter().flat_map(|usage| &usage.touches);
                (bins::of_touches(touches, limit as u32), Vec::new())
            }
        };
        if record.is_none() && self.wanted.is_none() && subject.is_dull(&bins) {
            return None;
        }
        let [name, display_name] = names();
        let mut allocation = Allocation {
            name,
            display_name,
            kind: subject.kind,
            type_name: type_name.filter(|_| subject.kind != AllocationKind::Type),
            file: record.and_then(|record| Some(printable(record.file.as_deref()?).into_owned())),
            size,
            new_size: size,
            escapes: subject.escapes,
            verdict: Verdict::AlreadyGood,
            bins,
            edges: Vec::new(),
            cost: 0,
            new_cost: 0,
            coverage: group
                .iter()
                .fold(Coverage::default(), |sum, (_, family, _)| {
                    sum.plus(family.coverage)
                }),
            declaration: None,
            command: None,
        };
        let demands = Demands::tally(&mut allocation, &usages, self.is_profiled);
        let refusal = record.map_or_else(|| subject.refusal(&allocation.bins), refusals::of_record);
        match refusal.or((allocation.cost == 0).then_some(Refusal::NotAccessed)) {
            Some(refusal) => allocation.verdict = Verdict::Refused(refusal),
            None => advice::advise(
                &mut allocation,
                &demands,
                record.map(|record| record.alignment),
            ),
        }
        if let Some(id) = subject
            .record
            .filter(|_| allocation.verdict == Verdict::Reorder)
        {
            let reordered = Reordered::new(&records[id], &allocation.bins, &groups);
            (allocation.declaration, allocation.command) = (
                Some(reordered.declaration(&program.debug)),
                reordered.command(&program.debug.sources_of(id)),
            );
        }
        Some(allocation)
    }
}
