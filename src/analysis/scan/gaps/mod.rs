//! Finds the code that no sized symbol or FDE declares, in the gaps between the functions that are.
//!
//! First it follows what is certain: the loader's start points, calls and jumps, and control that
//! runs past the end of an FDE. If much code is still unread, it then guesses, in address order:
//! at the start of each gap, and wherever an operand or a pointer in data leads. A guess stands
//! only if all of its code is plausible (`walk`). What remains is unread (`coverage`).

mod addresses;
mod coverage;
mod walk;

pub(crate) use coverage::Coverage;

use std::collections::{BTreeMap, BTreeSet};

use super::Scanner;
use crate::analysis::functions::{Found, Functions, Origin};
use crate::arch::InstructionKind;
use crate::binary::elf::{Image, SymbolKind};
use crate::support::bits;

/// Where less than one part in this many is unread, a gap is far more often data than a function.
const GUESSING_THRESHOLD: u64 = 20;
/// What compilers align functions to.
const FUNCTION_ALIGNMENT: u64 = 16;
/// The search stops once it has decoded this many times the size of the code.
const MAX_PASSES: u64 = 64;

/// How code leads into a gap.
#[derive(Clone, Copy)]
pub(super) struct LooseEnd {
    pub site: u64,
    pub target: u64,
    /// `None` where control runs past the end of a function.
    pub kind: Option<InstructionKind>,
}

/// Why code may start at an address, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lead {
    /// Code that is certain calls it, or the file says so.
    Entry,
    /// The function before it goes on.
    RunOn,
    Transfer,
    /// It is named by an operand or a pointer, or is only the start of a gap.
    Guess,
}

/// Code that was walked from one start.
struct Stretch {
    end: u64,
    boundaries: Vec<u64>,
}

struct Search<'s, 'a> {
    image: &'s Image<'a>,
    functions: &'s Functions<'a>,
    scanner: &'s Scanner,
    /// Of the functions that are found from now on.
    origin: Origin,
    pending: BTreeSet<(Lead, u64)>,
    /// An origin of `Declared` continues the function before.
    starts: BTreeMap<u64, Origin>,
    walked: BTreeMap<u64, Stretch>,
    /// By the end of a function, each place in the gap after it that it branches to.
    overruns: BTreeSet<(u64, u64)>,
    /// One operand that names each address in a gap.
    operands: BTreeMap<u64, LooseEnd>,
    /// The addresses in the code that data holds, in order.
    pointers: Vec<u64>,
    bytes_left: u64,
}

pub(super) fn discover(
    image: &Image<'_>,
    functions: &Functions<'_>,
    scanner: &Scanner,
    loose_ends: Vec<LooseEnd>,
) -> (Vec<Found>, Coverage) {
    let code_bytes = coverage::code_bytes(image);
    let mut search = Search {
        image,
        functions,
        scanner,
        origin: Origin::Reached,
        pending: BTreeSet::new(),
        starts: BTreeMap::new(),
        walked: BTreeMap::new(),
        overruns: BTreeSet::new(),
        operands: BTreeMap::new(),
        pointers: Vec::new(),
        bytes_left: MAX_PASSES * code_bytes.max(1 << 16),
    };
    let typed = (functions.labels.iter()).filter(|label| label.kind != SymbolKind::Untyped);
    for start in typed.map(|label| label.address).chain(image.start_points()) {
        search.add(Lead::Entry, start);
    }
    loose_ends.into_iter().for_each(|end| search.follow(end));
    search.run();
    let mut gaps = search.gaps();
    if GUESSING_THRESHOLD * gaps.iter().map(|gap| gap.end - gap.start).sum::<u64>() > code_bytes {
        search.origin = Origin::Guessed;
        search.pointers = addresses::stored_in_data(image, &scanner.ranges);
        let named = search.operands.keys().chain(&search.pointers).copied();
        let guesses: Vec<u64> = gaps.iter().map(|gap| gap.start).chain(named).collect();
        guesses
            .into_iter()
            .for_each(|at| search.add(Lead::Guess, at));
        search.run();
        gaps = search.gaps();
    }
    (search.found(), search.coverage(&gaps))
}

impl Search<'_, '_> {
    fn add(&mut self, lead: Lead, address: u64) {
        if !self.image.is_code(address) || self.functions.containing(address).is_some() {
            return;
        }
        self.pending.insert((lead, address));
        if lead == Lead::Entry {
            self.starts.insert(address, Origin::Reached);
        }
    }

    fn follow(&mut self, loose: LooseEnd) {
        let LooseEnd { site, target, kind } = loose;
        let before = self
            .functions
            .last_before(target)
            .map(|id| &self.functions[id]);
        let before = before.filter(|it| it.contains(site) && it.is_sized_by_fde());
        match (kind, before) {
            (None | Some(InstructionKind::Branch), Some(function)) => {
                self.overruns.insert((function.end(), target));
                self.add(Lead::RunOn, function.end());
            }
            (Some(InstructionKind::Call), _) if self.origin == Origin::Reached => {
                self.add(Lead::Entry, target)
            }
            // A call splits what was taken for one function.
            (Some(InstructionKind::Call), _) if self.is_walked_boundary(target) == Some(true) => {
                self.starts.entry(target).or_insert(self.origin);
            }
            (Some(InstructionKind::Address | InstructionKind::Constant), _) => {
                if self.stretch_at(target).is_none() && self.functions.containing(target).is_none()
                {
                    self.operands.entry(target).or_insert(loose);
                    if self.origin == Origin::Guessed {
                        self.add(Lead::Guess, target);
                    }
                }
            }
            _ => self.add(Lead::Transfer, target),
        }
    }

    fn stretch_at(&self, address: u64) -> Option<(u64, &Stretch)> {
        let (&start, stretch) = self.walked.range(..=address).next_back()?;
        (address < stretch.end).then_some((start, stretch))
    }

    /// `None` if the address has not been walked.
    fn is_walked_boundary(&self, address: u64) -> Option<bool> {
        let (start, stretch) = self.stretch_at(address)?;
        Some(bits::get(&stretch.boundaries, (address - start) as usize))
    }

    fn run(&mut self) {
        while let Some((lead, start)) = self.pending.pop_first() {
            if self.stretch_at(start).is_some() {
                continue;
            }
            let Some((stretch, exits)) = self.walk(lead, start) else {
                continue;
            };
            // No function spans two sections.
            let starts_section =
                (self.image.section_at(start)).is_some_and(|it| it.address == start);
            let origin = if lead == Lead::RunOn && !starts_section {
                Origin::Declared
            } else {
                self.origin
            };
            self.starts.entry(start).or_insert(origin);
            if self.origin == Origin::Guessed {
                self.add(Lead::Guess, self.skip_filler(stretch.end..u64::MAX));
            }
            self.walked.insert(start, stretch);
            exits.into_iter().for_each(|exit| self.follow(exit));
        }
    }

    fn found(&self) -> Vec<Found> {
        let found = |(&start, &origin): (&u64, &Origin)| {
            let end = self.stretch_at(start)?.1.end;
            let next = self.starts.range(start + 1..end).next();
            Some(Found {
                range: start..next.map_or(end, |(&next, _)| next),
                origin,
            })
        };
        self.starts.iter().filter_map(found).collect()
    }
}
