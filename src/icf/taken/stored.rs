//! Searches for the pointers that no relocation marks.

use goblin::elf::section_header as sh;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::entries::Entries;
use crate::analysis::context::BinaryContext;
use crate::analysis::scan::Program;
use crate::binary::elf::Section;
use crate::support::bits;

/// The bytes in one unit of work.
const CHUNK_BYTES: usize = 1 << 18;

/// The entries that read-only data names by their distance from the naming word.
pub(super) fn relative(context: &BinaryContext<'_>, wanted: &Entries) -> Vec<u64> {
    let image = &context.program().image;
    // A table's first entry is such a distance, and leads next door if its case cannot happen.
    let tables: FxHashSet<u64> = context
        .family_results()
        .tables()
        .map(|table| table.address)
        .collect();
    let search = |start: u64| {
        let skipped = start.wrapping_neg() % 4;
        let words = image
            .bytes(start + skipped, CHUNK_BYTES as u64)
            .as_chunks()
            .0;
        let slots = words.iter().zip((start + skipped..).step_by(4));
        slots.filter_map(|(&word, slot)| {
            let target = slot.wrapping_add_signed(i32::from_le_bytes(word).into());
            (wanted.contains(target) && !tables.contains(&slot)).then_some(target)
        })
    };
    let chunks = chunks(context.program(), |it| {
        !it.is_code() && !it.has(sh::SHF_WRITE)
    });
    chunks.into_par_iter().flat_map_iter(search).collect()
}

/// The starts of the units of work in the program's own sections that `wanted` accepts.
fn chunks(program: &Program<'_>, wanted: fn(&Section<'_>) -> bool) -> Vec<u64> {
    let is_metadata = |section: &Section<'_>| {
        section.name.starts_with(b".eh_frame")
            || matches!(section.name, b".sframe" | b".gcc_except_table")
            || matches!(
                section.kind,
                sh::SHT_DYNSYM | sh::SHT_RELA | sh::SHT_STRTAB | sh::SHT_NOTE
            )
            || matches!(section.kind, sh::SHT_HASH | sh::SHT_GNU_HASH)
    };
    let sections = program.image.loaded_sections().iter();
    let sections = sections.filter(|section| wanted(section) && !is_metadata(section));
    let starts = sections.flat_map(|section| {
        let offsets = (0..section.bytes.len()).step_by(CHUNK_BYTES);
        offsets.map(|offset| section.address + offset as u64)
    });
    starts.collect()
}

/// The entries that an image of fixed address holds. Any byte may start one.
pub(super) fn absolute(program: &Program<'_>, wanted: &Entries) -> Vec<u64> {
    let search = |start: u64| {
        let windows = program
            .image
            .bytes(start, CHUNK_BYTES as u64 + 3)
            .windows(4);
        let mut found = Vec::new();
        for (offset, window) in windows.enumerate() {
            let low = u32::from_le_bytes(window.try_into().expect("four bytes"));
            if wanted.may_end_in(low) {
                found.extend(pointer_at(
                    program,
                    wanted,
                    start + offset as u64,
                    low.into(),
                ));
            }
        }
        found
    };
    let chunks = chunks(program, |_| true);
    chunks.into_par_iter().flat_map_iter(search).collect()
}

/// The entry that the 64 bits at `address` hold, or else their `low` half.
#[cold]
fn pointer_at(program: &Program<'_>, wanted: &Entries, address: u64, low: u64) -> Option<u64> {
    let whole = program
        .image
        .integer(address, 8)
        .filter(|&it| wanted.contains(it));
    whole.or_else(|| {
        (wanted.contains(low) && is_short_pointer(program, address, low)).then_some(low)
    })
}

/// Whether the 32 bits at `address` are an aligned word of data, or an immediate.
fn is_short_pointer(program: &Program<'_>, address: u64, value: u64) -> bool {
    let Some(id) = program.functions.containing(address) else {
        return address.is_multiple_of(4);
    };
    let base = program.functions[id].address;
    let offset = bits::previous(&program.scan_of(id).boundaries, (address - base) as usize);
    let start = base + offset.unwrap_or(0) as u64;
    let mut decoded = Vec::new();
    program.describe(start, 16, &mut decoded);
    (decoded.first()).is_some_and(|it| it.constant_reference == Some(value))
}
