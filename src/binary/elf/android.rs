//! Android's packed relocation tables (`APS2`), which lld writes for `--pack-dyn-relocs=android`.
//!
//! All numbers are SLEB128: a count, a first slot, and then groups. A group's flags say which
//! fields its members share; slots and addends are stored as distances from the previous ones.

use gimli::{EndianSlice, LittleEndian, Reader};

const SHARES_INFO: u64 = 1;
const SHARES_STRIDE: u64 = 2;
const SHARES_ADDEND: u64 = 4;
const HAS_ADDEND: u64 = 8;

/// Hands `add` the slot, `r_info` and addend of each entry. A group of any size takes a few bytes,
/// so a table that claims more than `limit` entries is refused.
pub(super) fn unpack(
    table: &[u8],
    limit: u64,
    mut add: impl FnMut(u64, u64, u64),
) -> Result<(), &'static str> {
    let numbers = table.strip_prefix(b"APS2");
    let mut numbers = EndianSlice::new(numbers.ok_or("it does not start with APS2")?, LittleEndian);
    let mut next = || (numbers.read_sleb128().map(|n| n as u64)).or(Err("it is cut short"));
    let (mut left, mut slot, mut addend) = (next()?, next()?, 0u64);
    if left > limit {
        return Err("it claims more entries than the file has slots");
    }
    while left > 0 {
        let (size, flags) = (next()?, next()?);
        left = (left.checked_sub(size)).ok_or("a group is larger than the table")?;
        if flags > SHARES_INFO | SHARES_STRIDE | SHARES_ADDEND | HAS_ADDEND {
            return Err("a group has unknown flags");
        }
        let mut shared = |bits| (flags & bits == bits).then(&mut next).transpose();
        let (stride, info) = (shared(SHARES_STRIDE)?, shared(SHARES_INFO)?);
        let step = shared(HAS_ADDEND | SHARES_ADDEND)?;
        addend = match flags & HAS_ADDEND {
            0 => 0,
            _ => addend.wrapping_add(step.unwrap_or(0)),
        };
        for _ in 0..size {
            slot = slot.wrapping_add(stride.map_or_else(&mut next, Ok)?);
            let info = info.map_or_else(&mut next, Ok)?;
            if flags & (HAS_ADDEND | SHARES_ADDEND) == HAS_ADDEND {
                addend = addend.wrapping_add(next()?);
            }
            add(slot, info, addend);
        }
    }
    Ok(())
}
