//! What each process has mapped as code, at one moment of the recording.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

/// A process is still sampled on its way out, and its other threads may outlive the first.
const EXITED_PROCESSES_KEPT: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Of `start`, in the file.
    pub offset: u64,
    /// A position in `Recording::files`.
    pub file: usize,
    pub is_tallied: bool,
}

impl Mapping {
    fn part(mut self, start: u64, end: u64) -> Self {
        self.offset = self.offset.wrapping_add(start - self.start);
        Self { start, end, ..self }
    }
}

#[derive(Clone, Default)]
pub(super) struct AddressSpace {
    /// Disjoint and in address order.
    mappings: Vec<Mapping>,
    /// Those that are tallied, by file.
    pub tallied: Vec<Mapping>,
    /// The first file that was mapped, which cannot be unloaded.
    program: Option<usize>,
}

impl AddressSpace {
    #[inline]
    pub fn file_at(&self, address: u64) -> Option<usize> {
        let next = self.mappings.partition_point(|it| it.end <= address);
        let mapping = self.mappings.get(next)?;
        (mapping.start <= address).then_some(mapping.file)
    }

    /// perf does not report `munmap`, so a mapping lasts until another takes its addresses.
    fn map(&mut self, new: Mapping, is_anonymous: bool) {
        let first = self.mappings.partition_point(|it| it.end <= new.start);
        let last = self.mappings.partition_point(|it| it.start < new.end);
        let replaced = &self.mappings[first..last];
        // `llvm-bolt --hugify` and its like move a program's code to huge pages at the same addresses.
        if is_anonymous && replaced.iter().any(|it| Some(it.file) == self.program) {
            return;
        }
        let changes_tallied = new.is_tallied || replaced.iter().any(|it| it.is_tallied);
        let before = replaced.first().filter(|it| it.start < new.start);
        let before = before.map(|it| it.part(it.start, new.start));
        let after = replaced.last().filter(|it| it.end > new.end);
        let after = after.map(|it| it.part(new.end, it.end));
        let pieces = [before, Some(new), after].into_iter().flatten();
        self.mappings.splice(first..last, pieces);
        self.program = self.program.or((!is_anonymous).then_some(new.file));
        if changes_tallied {
            self.tallied = Vec::from_iter(self.mappings.iter().copied().filter(|it| it.is_tallied));
            self.tallied.sort_by_key(|it| it.file);
        }
    }
}

#[derive(Default)]
struct Process {
    /// Shared with its parent until either maps something.
    space: Rc<AddressSpace>,
    /// Whether its first thread has exited, and none of its own code has run since.
    seems_gone: bool,
}

#[derive(Default)]
pub(super) struct Processes {
    by_id: FxHashMap<u32, Process>,
    exited: VecDeque<u32>,
}

impl Processes {
    #[inline]
    pub fn sampled(&mut self, id: u32, is_in_kernel: bool) -> Option<&AddressSpace> {
        let process = self.by_id.get_mut(&id)?;
        process.seems_gone &= is_in_kernel;
        Some(&process.space)
    }

    pub fn map(&mut self, id: u32, mapping: Mapping, is_anonymous: bool) {
        let process = self.by_id.entry(id).or_default();
        process.seems_gone = false;
        Rc::make_mut(&mut process.space).map(mapping, is_anonymous);
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        let space = self.by_id.get(&parent).map(|it| Rc::clone(&it.space));
        let process = self.by_id.entry(child).or_default();
        (process.space, process.seems_gone) = (space.unwrap_or_default(), false);
    }

    pub fn exec(&mut self, id: u32) {
        self.by_id.remove(&id);
    }

    pub fn exit(&mut self, id: u32) {
        self.by_id
            .entry(id)
            .and_modify(|process| process.seems_gone = true);
        self.exited.push_back(id);
        if self.exited.len() > EXITED_PROCESSES_KEPT
            && let Some(oldest) = self.exited.pop_front()
            && self.by_id.get(&oldest).is_some_and(|it| it.seems_gone)
        {
            self.by_id.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::seeded::seeded(64))]

        #[test]
        fn an_address_belongs_to_the_last_mapping_over_it(ranges in prop::collection::vec((0u64..30, 1u64..10), 1..12)) {
            let mut space = AddressSpace::default();
            let made = Vec::from_iter(ranges.iter().enumerate().map(|(file, &(start, size))| {
                Mapping { start, end: start + size, offset: 100, file, is_tallied: true }
            }));
            made.iter().for_each(|&mapping| space.map(mapping, false));
            for address in 0..40 {
                let place = |mappings: &[Mapping]| {
                    let found = mappings.iter().rfind(|it| (it.start..it.end).contains(&address));
                    found.map(|it| (it.file, it.offset + address - it.start))
                };
                prop_assert_eq!(place(&space.tallied), place(&made));
                prop_assert_eq!(space.file_at(address), place(&made).map(|it| it.0));
            }
        }
    }
}
