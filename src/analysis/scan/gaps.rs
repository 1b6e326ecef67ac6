//! Finds the functions that no sized symbol or FDE declares, by following references into the
//! gaps between those that are declared.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Scan, Scanner};
use crate::analysis::functions::Functions;
use crate::arch::{InstructionKind, Record};
use crate::binary::elf::{Image, SymbolKind};

pub(super) fn discover(
    image: &Image<'_>,
    functions: &Functions<'_>,
    scanner: &Scanner,
    loose_ends: Vec<Record>,
) -> Vec<Range<u64>> {
    let declared: u64 = functions
        .extents()
        .iter()
        .map(|extent| u64::from(extent.size))
        .sum();
    let code: u64 = image
        .loaded_sections()
        .iter()
        .filter(|s| s.is_code() && !s.name.is_empty())
        .map(|s| s.size)
        .sum();
    // Where most code is declared, an address in a gap is far more often data than a function.
    let trusts_addresses = image.symbols.is_empty() && declared < code / 2;
    let mut search = Search {
        image,
        functions,
        scanner,
        trusts_addresses,
        pending: BTreeSet::new(),
        starts: BTreeSet::new(),
        walked: BTreeMap::new(),
    };
    let typed = functions
        .labels
        .iter()
        .filter(|label| label.kind != SymbolKind::Untyped);
    typed
        .map(|label| label.address)
        .chain(image.start_points())
        .for_each(|start| search.add(Evidence::Entry, start));
    loose_ends.iter().for_each(|record| search.follow(record));
    if trusts_addresses {
        let pointers = image
            .relocated_pointers()
            .filter_map(|(_, pointer)| pointer.address());
        pointers.for_each(|target| search.add(Evidence::Address, target));
    }
    search.run()
}

/// Strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// Makes a function even inside code that was already walked.
    Entry,
    Jump,
    Address,
}

struct Search<'s, 'a> {
    image: &'s Image<'a>,
    functions: &'s Functions<'a>,
    scanner: &'s Scanner,
    trusts_addresses: bool,
    pending: BTreeSet<(Evidence, u64)>,
    starts: BTreeSet<u64>,
    /// The start and end of each stretch of code that was walked.
    walked: BTreeMap<u64, u64>,
}

impl Search<'_, '_> {
    fn add(&mut self, evidence: Evidence, address: u64) {
        if self.image.is_code(address)
            && self.functions.containing(address).is_none()
            && !self.starts.contains(&address)
        {
            self.pending.insert((evidence, address));
            if evidence == Evidence::Entry {
                self.starts.insert(address);
            }
        }
    }

    fn follow(&mut self, record: &Record) {
        match record.kind {
            InstructionKind::Call => self.add(Evidence::Entry, record.target),
            InstructionKind::Jump => self.add(Evidence::Jump, record.target),
            InstructionKind::Address | InstructionKind::Constant if self.trusts_addresses => {
                self.add(Evidence::Address, record.target)
            }
            _ => {}
        }
    }

    fn walked_end(&self, address: u64) -> Option<u64> {
        self.walked
            .range(..=address)
            .next_back()
            .map(|(_, &end)| end)
            .filter(|&end| address < end)
    }

    fn run(mut self) -> Vec<Range<u64>> {
        while let Some((evidence, start)) = self.pending.pop_first() {
            if self.walked_end(start).is_some() {
                continue;
            }
            let (end, scan) = self.walk(start);
            self.walked.insert(start, end);
            if evidence == Evidence::Entry || self.is_plausible(start..end, &scan) {
                self.starts.insert(start);
                let leaves = |record: &&Record| {
                    record.kind != InstructionKind::Jump || !(start..end).contains(&record.target)
                };
                scan.records
                    .iter()
                    .filter(leaves)
                    .for_each(|record| self.follow(record));
            }
        }
        let extent = |&start: &u64| {
            let end = self.walked_end(start)?;
            Some(
                start
                    ..self
                        .starts
                        .range(start + 1..end)
                        .next()
                        .copied()
                        .unwrap_or(end),
            )
        };
        self.starts.iter().filter_map(extent).collect()
    }

    /// Data often decodes, but its branches go astray.
    fn is_plausible(&self, range: Range<u64>, scan: &Scan<'_>) -> bool {
        scan.records.iter().all(|record| match record.kind {
            InstructionKind::Undecodable | InstructionKind::Data => false,
            InstructionKind::Branch | InstructionKind::Jump | InstructionKind::Call
                if range.contains(&record.target) =>
            {
                scan.is_boundary(record.target - range.start)
            }
            InstructionKind::Branch | InstructionKind::Jump | InstructionKind::Call => {
                let holder = self.functions.containing(record.target);
                self.image.is_code(record.target)
                    && holder.is_none_or(|id| self.functions[id].address == record.target)
            }
            _ => true,
        })
    }

    /// Decodes from `start` until control can go no further, or the next function begins.
    fn walk(&self, start: u64) -> (u64, Scan<'static>) {
        let next = [
            self.functions.next_start(start),
            self.starts.range(start + 1..).next().copied(),
            self.walked.range(start..).next().map(|(&next, _)| next),
        ];
        let limit = next
            .into_iter()
            .flatten()
            .fold(start + self.image.bytes_from(start).len() as u64, u64::min);
        let mut window = 256;
        loop {
            let end = limit.min(start.saturating_add(window));
            let mut scan = self
                .scanner
                .scan_alone(self.image, self.functions, start..end, &[]);
            let records = scan.records.to_mut();
            let mut furthest = start;
            let last = records.iter().position(|record| {
                if matches!(record.kind, InstructionKind::Branch | InstructionKind::Jump)
                    && record.target < limit
                {
                    furthest = furthest.max(record.target);
                }
                let after = start + u64::from(record.end());
                // The cases of a switch follow its jump at once; another function follows padding.
                let has_cases = || self.scanner.decoder.padding(self.image.bytes(after, 16)) == 0;
                let goes_on = record.kind.falls_through()
                    || record.kind == InstructionKind::JumpIndirect && has_cases();
                !goes_on && record.kind != InstructionKind::Data && furthest < after
            });
            match last {
                // Near the window's edge, the last instruction may have been cut.
                Some(last) if end == limit || start + u64::from(records[last].end()) + 16 < end => {
                    records.truncate(last + 1);
                    return (start + u64::from(records[last].end()), scan);
                }
                _ if end == limit => return (end, scan),
                _ => window *= 4,
            }
        }
    }
}
