//! The part that one instruction can play in building an address in steps.

use super::word::{LOW_BITS_FIELD, Word, words};
use crate::arch::Reg;
use crate::arch::public::{Encoding, Field, Instruction, Reference, ReferenceKind};

/// What `adrp` counts in.
pub(crate) const PAGE_BYTES: u64 = 1 << 12;

const ADRP: u32 = 0x9000_0000;
const ADD: u32 = 0x9100_0000;
const ADR_FIELD: u64 = 0x60ff_ffe0;

#[derive(Debug, Clone, Copy)]
pub(crate) enum PageRole {
    /// `adrp`, or the `adr` that a linker puts in its place to avoid erratum 843419.
    Sets {
        to: Reg,
        page: u64,
        field: Field,
    },
    Offsets(PageOffset),
}

/// An `add`, load or store, which completes an address if `base` holds a page.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PageOffset {
    pub base: Reg,
    pub low_bits: u64,
    pub kind: ReferenceKind,
    pub field: Field,
}

/// The role of the AArch64 instruction that `code` starts with.
#[inline]
pub(crate) fn page_role(code: &[u8], address: u64) -> Option<PageRole> {
    let word = words(code, address).next()?;
    let (to, field) = (Reg(word.rd() as u8), Field::rotated(ADR_FIELD, 12));
    if let Some(page) = word.page() {
        return Some(PageRole::Sets { to, page, field });
    }
    if address & 0xff8 == 0xff8
        && let Some(page) = word.adr().filter(|it| it & 0xfff == 0)
    {
        let field = field.unrelaxed(ADRP | word.rd() as u32);
        return Some(PageRole::Sets { to, page, field });
    }
    let (low_bits, kind, shift) = match word.added_immediate() {
        Some(low_bits) => (low_bits, ReferenceKind::Address, 0),
        None => {
            let bits = word.bits & !LOW_BITS_FIELD | 1 << 10;
            let unit = Word { bits, address }.access_offset()?;
            (word.access_offset()?, ReferenceKind::Access, unit.ilog2())
        }
    };
    Some(PageRole::Offsets(PageOffset {
        base: Reg(word.rn() as u8),
        low_bits,
        kind,
        field: Field::unsigned(LOW_BITS_FIELD.into(), shift as u8),
    }))
}

/// False if the AArch64 instruction neither reads nor writes any of the `registers`, one bit each.
#[inline]
pub(crate) fn may_touch(code: &[u8], registers: u64) -> bool {
    words(code, 0).next().is_some_and(|word| {
        let has = |low| registers >> word.field(low, 5) & 1 != 0;
        let has_immediate = word.is(0x1c00_0000, 0x1000_0000) && !word.is(0x7f80_0000, 0x1380_0000)
            || word.access_offset().is_some();
        has(0) || has(5) || !has_immediate && (has(10) || has(16))
    })
}

/// Linkers shorten `adrp; add` to `nop; adr` where the distance allows. If the two instructions
/// are such a pair, this gives the references that they had.
pub(crate) fn relaxed_pair(nop: &Instruction<'_>, adr: &Instruction<'_>) -> Option<[Reference; 2]> {
    let word = words(adr.bytes, adr.address)
        .next()
        .filter(|_| nop.is_nop)?;
    let (target, register) = (word.adr()?, word.rd() as u32);
    let high = Field::rotated(ADR_FIELD, 12).unrelaxed(ADRP | register);
    let low = Field::unsigned(LOW_BITS_FIELD.into(), 0).unrelaxed(ADD | register << 5 | register);
    let (kind, page) = (ReferenceKind::Address, nop.address);
    let offset = Encoding::PageOffset { page };
    Some([
        Reference::new(page, target, kind, Encoding::Page, high),
        Reference::new(adr.address, target, kind, offset, low),
    ])
}
