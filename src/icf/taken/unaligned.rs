//! In an image of fixed address, any byte of code or data may start a pointer.

use rayon::prelude::*;

use super::entries::Entries;
use crate::analysis::scan::Program;
use crate::code::VirtualTables;
use crate::code::stored::is_program_data;
use crate::support::bits;

/// The bytes in one unit of work.
const CHUNK_BYTES: usize = 1 << 18;

/// The entries that some place holds, virtual tables aside.
pub(super) fn pointers(
    program: &Program<'_>,
    wanted: &Entries,
    vtables: &VirtualTables,
) -> Vec<u64> {
    let search = |start: u64| {
        let (bytes, mut found) = (
            program.image.bytes(start, CHUNK_BYTES as u64 + 3),
            Vec::new(),
        );
        for (offset, window) in bytes.windows(4).enumerate() {
            let low = u32::from_le_bytes(window.try_into().expect("four bytes"));
            if wanted.may_end_in(low) {
                let slot = start + offset as u64;
                let entry = pointer_at(program, wanted, slot, low.into());
                found.extend(entry.filter(|_| !vtables.contains(slot)));
            }
        }
        found
    };
    let sections = program.image.loaded_sections().iter();
    let chunks = sections
        .filter(|it| is_program_data(it))
        .flat_map(|it| (it.address..it.address + it.bytes.len() as u64).step_by(CHUNK_BYTES));
    Vec::from_iter(chunks)
        .into_par_iter()
        .flat_map_iter(search)
        .collect()
}

/// The entry that the 64 bits at `address` hold, or else their `low` half.
#[cold]
fn pointer_at(program: &Program<'_>, wanted: &Entries, address: u64, low: u64) -> Option<u64> {
    let whole = program.image.integer(address, 8);
    let short = || (wanted.contains(low) && is_short_pointer(program, address, low)).then_some(low);
    whole.filter(|&it| wanted.contains(it)).or_else(short)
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
