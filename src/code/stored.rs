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
    let usual = [
        ".rodata",
        ".data",
        ".lrodata",
        ".ldata",
        ".tdata",
        ".got",
        ".interp",
        ".bolt.org",
    ];
    section.kind == sh::SHT_PROGBITS
        && !usual
            .iter()
            .any(|it| section.name.starts_with(it.as_bytes()))
}

/// How well an address fits the code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    None,
    Instruction,
    Entry,
}

fn fit(program: &Program<'_>, address: u64) -> Fit {
    match program.functions.containing(address) {
        Some(id) if program.functions[id].address == address => Fit::Entry,
        Some(id) if program.is_boundary(id, address) => Fit::Instruction,
        _ => Fit::None,
    }
}

/// The words of data that name code, or may, outside the jump tables. In an image of fixed
/// address, `with_data` adds those that may name data.
pub(crate) fn pointers(context: &BinaryContext<'_>, with_data: bool) -> Vec<Reference> {
    let program = context.program();
    let tables = context.family_results().tables();
    let tables = distinct(tables.map(|table| (table.address, table.end())));
    let mut search = Search {
        program,
        tables,
        found: Vec::new(),
    };
    let sections = program.image.loaded_sections().iter();
    for section in sections.filter(|it| is_program_data(it) && !it.is_code()) {
        search.distances(section);
        if !program.image.is_position_independent {
            search.addresses(section, with_data);
        }
    }
    search.found
}

struct Search<'p> {
    program: &'p Program<'p>,
    /// The start and end of each jump table, in order.
    tables: Vec<(u64, u64)>,
    found: Vec<Reference>,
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
    fn addresses(&mut self, section: &Section<'_>, with_data: bool) {
        let (program, range) = (
            self.program,
            section.address..section.address + section.bytes.len() as u64,
        );
        let ranges = &program.scanner.ranges;
        let wanted = if with_data {
            &ranges.image
        } else {
            &ranges.code
        };
        let long =
            words(section, range.clone()).map(|(slot, word)| (slot, u64::from_le_bytes(word), 8));
        let short = words(section, range).take_while(|_| is_side_table(section));
        let short = short.map(|(slot, word)| (slot, u32::from_le_bytes(word).into(), 4));
        for (slot, target, size) in long.chain(short).filter(|it| wanted.contains(&it.1)) {
            let is_plausible = match program.image.section_at(target) {
                Some(section) if section.is_code() => fit(program, target) != Fit::None,
                other => other.is_some() && with_data,
            };
            if is_plausible && !is_in_span(&self.tables, slot) {
                let (kind, field) = (ReferenceKind::Pointer, Field::integer(size, false));
                self.found.push(
                    Reference::new(slot, target, kind, Encoding::Absolute, field).certain_if(false),
                );
            }
        }
    }

    fn distances(&mut self, section: &Section<'_>) {
        let (program, end) = (self.program, section.address + section.bytes.len() as u64);
        let code = &program.scanner.ranges.code;
        let (mut start, mut near) = (section.address, Vec::new());
        // Code may name one entry of a table, which then seems to start another object.
        let mut running_base = None;
        while start < end {
            let object = start..start + program.marks.room_after(start, end - start).max(1);
            let first_base = running_base.take();
            let reach = first_base.unwrap_or(start)..object.end;
            let values = words(section, object.clone())
                .map(|(slot, word)| (slot, i64::from(i32::from_le_bytes(word))));
            let (least, most) = (
                code.start.wrapping_sub(reach.end) as i64,
                code.end.wrapping_sub(reach.start) as i64,
            );
            near.clear();
            near.extend(values.filter(|&(slot, value)| {
                (least..most).contains(&value) && value != 0 && !is_in_span(&self.tables, slot)
            }));
            if !near.is_empty() {
                let is_side_table = is_side_table(section);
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
        let hits: Vec<_> = targets
            .map(|(slot, target)| (slot, target, fit(self.program, target)))
            .collect();
        let is_varied = |run: &[(u64, u64, Fit)]| run.iter().any(|hit| hit.1 != run[0].1);
        // A vector of one constant reaches a row of places too.
        let is_repeated = words.windows(2).all(|it| it[1] == (it[0].0 + 4, it[0].1));
        let is_dense = hits
            .windows(2)
            .all(|it| it[1].0 - it[0].0 <= MAX_RECORD_BYTES);
        let are_all_code = is_dense
            && !is_repeated
            && is_varied(&hits)
            && hits.iter().all(|hit| hit.2 != Fit::None);
        let least = if are_all_code || is_side_table && base.is_none() {
            Fit::Instruction
        } else {
            Fit::Entry
        };
        let fitting = hits.iter().filter(|hit| hit.2 >= least).count();
        if fitting * MAX_MISSES_PER_HIT < hits.len() && !is_side_table {
            return None;
        }
        let encoding = base.map_or(Encoding::PcRelative { bias: 0 }, |base| {
            Encoding::Distance { base, scale: 1 }
        });
        for run in hits
            .chunk_by(|a, b| a.0 + 4 == b.0 && a.2 == b.2)
            .filter(|run| run[0].2 >= least)
        {
            let is_certain = run[0].2 == Fit::Entry && is_varied(run) && are_all_code;
            self.found.extend(run.iter().map(|&(slot, target, _)| {
                let field = Field::integer(4, true);
                Reference::new(slot, target, ReferenceKind::Pointer, encoding, field)
                    .certain_if(is_certain)
            }));
        }
        hits.iter()
            .rfind(|hit| hit.2 == Fit::Entry)
            .map(|hit| hit.0 + 4)
    }
}
