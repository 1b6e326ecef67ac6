//! Gathers what the families observed into allocations, and decides on each.

use std::borrow::Cow;
use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::advice::Demands;
use super::observer::Observations;
use super::program::Program;
use super::source::Reordered;
use super::usage::{Site, Target, Usage};
use super::{Allocation, AllocationKind, Coverage, LINE, Refusal, Verdict, bins};
use crate::dwarf::RecordId;
use crate::names::{demangle, printable};

const MAX_SIZE: u64 = 1 << 30;
/// A frame within one line is listed only if this many of its bytes are idle.
const MIN_IDLE_FRAME_BYTES: u32 = 16;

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
        .flat_map(|family| family.usages.iter().map(move |usage| (family, usage)))
        .collect();
    uses.par_sort_by_key(|(_, usage)| usage.target);
    let is_shared = |target| matches!(target, Target::Type(_) | Target::Global(_));
    let groups = uses.par_chunk_by(|a, b| a.1.target == b.1.target && is_shared(a.1.target));
    let mut allocations: Vec<_> = groups
        .filter_map(|group| gatherer.allocation(group))
        .collect();
    if wanted.is_some() {
        // A type that is asked for is shown even if nothing uses it.
        let used: FxHashSet<_> = uses.iter().map(|(_, usage)| usage.target).collect();
        let idle = program
            .debug
            .records
            .iter()
            .map(|(id, _)| Target::Type(id))
            .filter(|target| !used.contains(target));
        allocations.extend(idle.filter_map(|target| {
            gatherer.allocation(&[(&Observations::default(), &Usage::of(target))])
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

impl Gatherer<'_, '_> {
    fn allocation(&self, group: &[(&Observations, &Usage)]) -> Option<Allocation> {
        let (function, first) = (group[0].0.function, group[0].1);
        let usages: Vec<_> = group.iter().map(|(_, usage)| *usage).collect();
        let is_touched = usages.iter().any(|usage| !usage.touches.is_empty());
        let (kind, site, is_exposed) = self.site(first);
        // A block from an allocator is listed for its size alone, so that a refusal has its reason.
        if !is_touched && (kind == AllocationKind::Global || kind == AllocationKind::Stack) {
            return None;
        }
        let records = &self.program.debug.records;
        let id = site.record.or_else(|| site.variable?.shape?.by_value());
        let record = id.map(|id| &records[id]);
        // An array of records, or one with a tail, is covered by its type. A scalar has no fields.
        let is_scalar = site
            .variable
            .is_some_and(|variable| record.is_none() && !variable.is_array);
        if is_scalar || record.is_some_and(|record| site.size != Some(record.size.into())) {
            return None;
        }
        let type_name = record
            .map(|record| printable(record.name.as_deref().unwrap_or(b"(anonymous)")).into_owned());
        let [name, display_name] = self.names(first.target, &site, function, type_name.as_deref());
        if self.wanted.is_some_and(|wanted| {
            ![Some(&name), Some(&display_name), type_name.as_ref()]
                .into_iter()
                .flatten()
                .any(|name| is_called(name, wanted))
        }) {
            return None;
        }
        let size = site.size.unwrap_or(0);
        let touches = || usages.iter().flat_map(|usage| &usage.touches);
        let (bins, groups): (Vec<_>, Vec<_>) = match id {
            Some(id) => bins::of_record(
                records,
                &records[id],
                self.shared_prefixes.get(&id).copied().unwrap_or(0),
            )
            .into_iter()
            .unzip(),
            None => (
                bins::of_touches(
                    touches(),
                    if size == 0 {
                        MAX_SIZE
                    } else {
                        size.min(MAX_SIZE)
                    } as u32,
                ),
                Vec::new(),
            ),
        };
        let is_irregular = usages.iter().any(|usage| usage.has_unknown_offset)
            || kind == AllocationKind::Heap
                && touches().any(|touch| u64::from(touch.offset) + u64::from(touch.size) > size);
        let escapes = is_exposed || is_irregular || usages.iter().any(|usage| usage.escapes);
        let is_frame = first.target == Target::Frame;
        let is_dull = match kind {
            _ if record.is_some() || self.wanted.is_some() => false,
            _ if is_frame => {
                let idle: u32 = bins::gaps(&bins, size as u32)
                    .map(|gap| gap.end - gap.start)
                    .sum();
                size <= LINE.into() && (escapes || idle < MIN_IDLE_FRAME_BYTES)
            }
            _ => size <= 8 && site.size > Some(0) && bins.len() <= 1,
        };
        if is_dull {
            return None;
        }
        let mut allocation = Allocation {
            name,
            display_name,
            kind,
            type_name: type_name.filter(|_| kind != AllocationKind::Type),
            file: record.and_then(|record| Some(printable(record.file.as_deref()?).into_owned())),
            size,
            new_size: size,
            escapes,
            verdict: Verdict::AlreadyGood,
            bins,
            edges: Vec::new(),
            cost: 0,
            new_cost: 0,
            coverage: group.iter().fold(Coverage::default(), |sum, (family, _)| {
                sum.plus(family.coverage)
            }),
            declaration: None,
            command: None,
        };
        let demands = Demands::tally(&mut allocation, &usages, self.is_profiled);
        let refusal = match (record, site.size) {
            (Some(record), _) => bins::refusal(record),
            (None, None) => Some(Refusal::UnknownSize),
            (None, Some(0)) => Some(Refusal::ZeroSize),
            _ if size > MAX_SIZE => Some(Refusal::TooLarge),
            _ if is_irregular => Some(Refusal::UnknownOffset),
            _ => (is_frame && escapes).then_some(Refusal::UnboundedLocals),
        };
        match refusal.or((allocation.cost == 0).then_some(Refusal::NotAccessed)) {
            Some(refusal) => allocation.verdict = Verdict::Refused(refusal),
            None => demands.advise(&mut allocation, record.map(|record| record.alignment)),
        }
        if let Some(record) = record.filter(|_| allocation.verdict == Verdict::Reorder) {
            let reordered = Reordered::new(record, &allocation.bins, &groups);
            (allocation.declaration, allocation.command) = (
                Some(reordered.declaration(&self.program.debug)),
                reordered.command(),
            );
        }
        Some(allocation)
    }

    /// What is allocated, and whether it is within reach of other code from the start.
    fn site(&self, usage: &Usage) -> (AllocationKind, Site, bool) {
        match usage.target {
            Target::Type(id) => {
                let size = Some(self.program.debug.records[id].size.into());
                (
                    AllocationKind::Type,
                    Site {
                        size,
                        record: Some(id),
                        ..Site::default()
                    },
                    true,
                )
            }
            Target::Global(position) => {
                let global = self.program.globals.get(position);
                (
                    AllocationKind::Global,
                    Site {
                        size: Some(global.size),
                        variable: global.object,
                        ..Site::default()
                    },
                    global.is_exposed,
                )
            }
            Target::Heap(_) => (AllocationKind::Heap, usage.site, false),
            Target::Local(_) => {
                let size = usage.site.variable.map(|variable| variable.size.into());
                (AllocationKind::Stack, Site { size, ..usage.site }, false)
            }
            Target::Frame => (AllocationKind::Stack, usage.site, false),
        }
    }

    /// The name as the symbols have it, and as it is shown.
    fn names(
        &self,
        target: Target,
        site: &Site,
        function: u64,
        type_name: Option<&str>,
    ) -> [String; 2] {
        let variable = || {
            site.variable
                .and_then(|variable| self.program.debug.name_of(variable.variable))
        };
        let (symbol, address, suffix) = match (target, site.call) {
            (Target::Type(_), _) => {
                return [(); 2].map(|()| type_name.unwrap_or_default().to_owned());
            }
            (Target::Global(position), _) => {
                let global = self.program.globals.get(position);
                (
                    global.name.or_else(variable).map(Cow::Borrowed),
                    global.address,
                    String::new(),
                )
            }
            (Target::Heap(_), Some(call)) => {
                let (name, start) = self.program.function_around(call);
                (name, start, format!("+{:#x}", call - start))
            }
            (Target::Local(_), _) => {
                let suffix = format!("::{}", printable(variable().unwrap_or(b"(unnamed)")));
                (self.program.function_around(function).0, function, suffix)
            }
            _ => (
                self.program.function_around(function).0,
                function,
                String::new(),
            ),
        };
        let stems = symbol.map_or_else(
            || [(); 2].map(|()| format!("{address:#x}")),
            |name| [printable(&name).into_owned(), demangle(&name)],
        );
        stems.map(|stem| stem + &suffix)
    }
}

/// Namespaces and the keyword may be left out.
fn is_called(name: &str, wanted: &str) -> bool {
    let wanted = ["struct ", "class ", "union "]
        .iter()
        .find_map(|keyword| wanted.strip_prefix(keyword))
        .unwrap_or(wanted);
    name.strip_suffix(wanted)
        .is_some_and(|outer| outer.is_empty() || outer.ends_with("::"))
}
