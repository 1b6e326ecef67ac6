//! Searches data for the pointers that no relocation marks.
//!
//! Distances are judged an object at a time, where an object runs from one address that something
//! names to the next. One number in 300 that reaches the code at all hits a function by chance, and
//! one in four an instruction, so a lone hit only casts doubt.

use std::ops::Range;

use goblin::elf::section_header as sh;

use super::{Encoding, Field, Reference, ReferenceKind};
use crate::analysis::context::BinaryContext;
use crate::analysis::scan::Program;
use crate::binary::elf::Section;
use crate::support::sorted::{distinct, is_in_span};

/// An object with more numbers than this that reach the code, for each that fits it, holds no distances.
const MAX_MISSES_PER_HIT: usize = 16;

/// The distances of one table lie no further apart than this. On AArch64 any round number hits an instruction.
const MAX_RECORD_BYTES: u64 = 32;

/// Whether a section holds the program's own bytes, rather than tables for the loader or unwinder.
pub(crate) fn is_program_data(section: &Section<'_>) -> bool {
    let is_unwind = section.name.starts_with(b".eh_frame")
        || section.name.starts_with(b".bolt.org.eh_frame")
        || section.name.ends_with(b".gcc_except_table")
        || section.name == b".sframe";
    let is_array = (sh::SHT_INIT_ARRAY..=sh::SHT_PREINIT_ARRAY).contains(&section.kind);
    !is_unwind && (section.kind == sh::SHT_PROGBITS || is_array)
}

/// Whether a section is one of the program's own making, as tables of fix-ups and probes are.
fn is_side_table(section: &Section<'_>) -> bool {
    const USUAL: [&str; 8] = [
        ".rodata",
        ".data",
        ".lrodata",
        ".ldata",
        ".tdata",
        ".got",
        ".interp",
        ".bolt.org",
    ];
    let is_usual = |name: &&str| section.name.starts_with(name.as_bytes());
    section.kind == sh::SHT_PROGBITS && !USUAL.iter().any(is_usual)
}

/// How well an address fits the code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    None,
    Instruction,
    Entry,
}

/// A number of data that reaches the code.
struct Hit {
    slot: u64,
    target: u64,
    fit: Fit,
}

fn fit(program: &Program<'_>, address: u64) -> Fit {
    match program.functions.containing(address) {
        Some(id) if program.functions[id].address == address => Fit::Entry,
        Some(id) if program.is_boundary(id, address) => Fit::Instruction,
        _ => Fit::None,
    }
}

/// Appends the words of data that name code, or may, outside the jump tables. In an image of fixed
/// address, those that may name anything follow, if `is_wanted` accepts their slot and target.
pub(crate) fn add_pointers(
    context: &BinaryContext<'_>,
    is_wanted: impl Fn(u64, u64) -> bool,
    found: &mut Vec<Reference>,
) {
    let program = context.program();
    let tables = context.family_results().tables();
    let tables = distinct(tables.map(|table| (table.address, table.end())));
    let mut search = Search {
        program,
        tables,
        found,
    };
    let sections = program.image.loaded_sections().iter();
    for section in sections.filter(|it| is_program_data(it) && !it.is_code()) {
        search.distances(section);
        if !program.image.is_position_independent {
            search.addresses(section, &is_wanted);
        }
    }
}

struct Search<'p> {
    program: &'p Program<'p>,
    /// The start and end of each jump table, in order.
    tables: Vec<(u64, u64)>,
    found: &'p mut Vec<Reference>,
}

/// The aligned words of `N` bytes in `range` of a section, with their addresses.
fn words<'s, const N: usize>(
    section: &Section<'s>,
    range: Range<u64>,
) -> impl Iterator<Item = (u64, [u8; N])> + use<'s, N> {
    let start = range.start.next_multiple_of(N as u64);
    let bytes = section
        .bytes
        .get((start - section.address) as usize..(range.end - section.address) as usize);
    (start..)
        .step_by(N)
        .zip(bytes.unwrap_or_default().as_chunks().0.iter().copied())
}

impl Search<'_> {
    fn addresses(&mut self, section: &Section<'_>, is_wanted: impl Fn(u64, u64) -> bool) {
        let program = self.program;
        let whole = section.address..section.address + section.bytes.len() as u64;
        let mut consider = |slot, target, size| {
            let is_plausible =
                |it: &Section<'_>| !it.is_code() || fit(program, target) != Fit::None;
            if program.scanner.ranges.image.contains(&target)
                && is_wanted(slot, target)
                && program.image.section_at(target).is_some_and(is_plausible)
                && !is_in_span(&self.tables, slot)
            {
                let (kind, field) = (ReferenceKind::Pointer, Field::integer(size, false));
                let reference = Reference::new(slot, target, kind, Encoding::Absolute, field);
                self.found.push(reference.certain_if(false));
            }
        };
        for (slot, word) in words(section, whole.clone()) {
            consider(slot, u64::from_le_bytes(word), 8);
        }
        if is_side_table(section) {
            for (slot, word) in words(section, whole) {
                consider(slot, u32::from_le_bytes(word).into(), 4);
            }
        }
    }

    fn distances(&mut self, section: &Section<'_>) {
        let (program, end) = (self.program, section.address + section.bytes.len() as u64);
        let code = &program.scanner.ranges.code;
        let (mut start, mut near) = (section.address, Vec::new());
        let is_side_table = is_side_table(section);
        // Code may name one entry of a table, which then seems to start another object.
        let mut running_base = None;
        while start < end {
            let object = start..start + program.referenced.room_after(start, end - start).max(1);
            let first_base = running_base.take();
            let reach = first_base.unwrap_or(start)..object.end;
            let values = words(section, object.clone())
                .map(|(slot, word)| (slot, i64::from(i32::from_le_bytes(word))));
            let least = code.start.wrapping_sub(reach.end) as i64;
            let most = code.end.wrapping_sub(reach.start) as i64;
            near.clear();
            // One comparison, as the sign of a number in data cannot be predicted.
            let is_near =
                |value: i64| (value.wrapping_sub(least) as u64) < most.wrapping_sub(least) as u64;
            near.extend(values.filter(|&(slot, value)| {
                is_near(value) && value != 0 && !is_in_span(&self.tables, slot)
            }));
            if !near.is_empty() {
                self.judge(&near, None, is_side_table);
                for base in first_base.into_iter().chain([start]) {
                    if self.judge(&near, Some(base), is_side_table) == Some(object.end) {
                        running_base.get_or_insert(base);
                    }
                }
            }
            start = object.end;
        }
    }

    /// Reads the `words` of one object as distances from `base`, or else from themselves. Gives
    /// the end of the last one that names an entry.
    fn judge(
        &mut self,
        words: &[(u64, i64)],
        base: Option<u64>,
        is_side_table: bool,
    ) -> Option<u64> {
        let code = &self.program.scanner.ranges.code;
        let targets = words
            .iter()
            .map(|&(slot, value)| (slot, base.unwrap_or(slot).wrapping_add_signed(value)));
        let targets = targets.filter(|(_, target)| code.contains(target));
        let hit = |(slot, target)| Hit {
            slot,
            target,
            fit: fit(self.program, target),
        };
        let hits: Vec<_> = targets.map(hit).collect();
        let is_varied = |run: &[Hit]| run.iter().any(|hit| hit.target != run[0].target);
        // A vector of one constant reaches a row of places too.
        let is_repeated = words.windows(2).all(|it| it[1] == (it[0].0 + 4, it[0].1));
        let is_dense = hits
            .windows(2)
            .all(|it| it[1].slot - it[0].slot <= MAX_RECORD_BYTES);
        let are_all_code = is_dense
            && !is_repeated
            && is_varied(&hits)
            && hits.iter().all(|hit| hit.fit != Fit::None);
        let least = if are_all_code || is_side_table && base.is_none() {
            Fit::Instruction
        } else {
            Fit::Entry
        };
        let fitting = hits.iter().filter(|hit| hit.fit >= least).count();
        if fitting * MAX_MISSES_PER_HIT < hits.len() && !is_side_table {
            return None;
        }
        let encoding = base.map_or(Encoding::PcRelative { bias: 0 }, |base| {
            Encoding::Distance { base, scale: 1 }
        });
        for run in hits
            .chunk_by(|a, b| a.slot + 4 == b.slot && a.fit == b.fit)
            .filter(|run| run[0].fit >= least)
        {
            let is_certain = run[0].fit == Fit::Entry && is_varied(run) && are_all_code;
            self.found
                .extend(run.iter().map(|&Hit { slot, target, .. }| {
                    let field = Field::integer(4, true);
                    Reference::new(slot, target, ReferenceKind::Pointer, encoding, field)
                        .certain_if(is_certain)
                }));
        }
        hits.iter()
            .rfind(|hit| hit.fit == Fit::Entry)
            .map(|hit| hit.slot + 4)
    }
}
