//! In an image of fixed address, any byte of code or data may start a pointer.

use rayon::prelude::*;

use super::entries::Entries;
use crate::analysis::scan::Program;
use crate::code::stored::is_program_data;
use crate::support::bits;

/// The bytes in one unit of work.
const CHUNK_BYTES: usize = 1 << 18;

/// Each place that holds an entry, with that entry.
pub(super) fn pointers(program: &Program<'_>, wanted: &Entries) -> Vec<(u64, u64)> {
    let search = |start: u64| {
        let windows = program
            .image
            .bytes(start, CHUNK_BYTES as u64 + 3)
            .windows(4);
        let mut found = Vec::new();
        for (offset, window) in windows.enumerate() {
            let low = u32::from_le_bytes(window.try_into().expect("four bytes"));
            if wanted.may_end_in(low) {
                let slot = start + offset as u64;
                found.extend(
                    pointer_at(program, wanted, slot, low.into()).map(|entry| (slot, entry)),
                );
            }
        }
        found
    };
    let sections = program
        .image
        .loaded_sections()
        .iter()
        .filter(|it| is_program_data(it));
    let chunks = sections
        .flat_map(|it| (it.address..it.address + it.bytes.len() as u64).step_by(CHUNK_BYTES));
    let chunks: Vec<u64> = chunks.collect();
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
