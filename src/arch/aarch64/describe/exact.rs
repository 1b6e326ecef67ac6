//! Where the addresses are in AArch64 instructions. This needs no capstone.

use std::ops::Range;

use crate::arch::aarch64::word::{NOP, Word, words};
use crate::arch::instruction::ExactDecoder;
use crate::arch::public::{Encoding, Field, Instruction, Reference, ReferenceKind};
use crate::arch::{AddressRanges, Decoded, InstructionKind, Predicate, Relation};

/// The 16 bits that `movz` and `movk` move.
pub(super) const PIECE_FIELD: u32 = 0x001f_ffe0;

pub(in crate::arch) struct Exact;

impl ExactDecoder for Exact {
    fn decode<'a>(&self, code: &'a [u8], address: u64, _: &AddressRanges, out: &mut Decoded<'a>) {
        for (word, bytes) in words(code, address).zip(code.chunks(4)) {
            let flow = word.control_flow();
            let mut it = Instruction::new(word.address, bytes, flow.map(|(kind, _)| kind));
            it.is_nop = word.bits == NOP;
            it.predicate = predicate(word, it.kind);
            out.references.extend(reference(word, flow));
            out.instructions.push(it);
        }
    }

    /// `movz` and `movk` put an address into a register, 16 bits at a time.
    fn wide_references(
        &self,
        decoded: &Decoded<'_>,
        ranges: &AddressRanges,
        _: &dyn Fn() -> Option<u64>,
        out: &mut Vec<Reference>,
    ) {
        if !ranges.is_absolute {
            return;
        }
        let mut finish = |pieces: Vec<Word>| {
            let values = pieces.iter().filter_map(|&it| piece(it));
            let target = values.fold(0, |a, b| a | b);
            if pieces.len() > 1 && ranges.image.contains(&target) {
                out.extend(pieces.iter().map(|word| {
                    let field = Field::piece(PIECE_FIELD.into(), 16 * word.field(21, 2) as u8);
                    let kind = ReferenceKind::Address;
                    Reference::new(word.address, target, kind, Encoding::Absolute, field)
                        .certain_if(pieces.len() == 4)
                }));
            }
        };
        let mut held: [Vec<Word>; 32] = Default::default();
        let all = (decoded.instructions.iter()).flat_map(|it| words(it.bytes, it.address));
        for word in all.filter(|&word| piece(word).is_some()) {
            let (pieces, is_first) = (&mut held[word.rd()], word.field(29, 1) == 0);
            if is_first || pieces.iter().any(|it| it.field(21, 2) == word.field(21, 2)) {
                finish(std::mem::take(pieces));
            }
            pieces.push(word);
        }
        held.into_iter().for_each(finish);
    }

    fn has_pages(&self) -> bool {
        true
    }

    fn may_be_wide(&self, code: &[u8], _: bool, ranges: &AddressRanges) -> bool {
        let is_near = |piece: u64| {
            piece > 0xffff && ranges.image.start <= piece | 0xffff_ffff && piece < ranges.image.end
        };
        ranges.is_absolute && words(code, 0).filter_map(piece).any(is_near)
    }

    fn may_name(
        &self,
        code: &[u8],
        address: u64,
        ranges: &AddressRanges,
        range: &Range<u64>,
    ) -> bool {
        // An offset into the GOT may span eight pages.
        let pages = range.start.saturating_sub(0x7fff)..range.end;
        words(code, address).any(|word| match reference(word, word.control_flow()) {
            Some(it) if it.encoding == Encoding::Page => {
                it.target < range.end
                    && (range.start <= it.target | 0xfff
                        || ranges.got.contains(&range.start) && pages.contains(&it.target))
            }
            Some(it) => range.contains(&it.target) || it.target == range.start & !0xfff,
            None => false,
        })
    }
}

/// What `movz` or `movk` puts in its register, in place.
fn piece(word: Word) -> Option<u64> {
    let value = u64::from(word.field(5, 16)) << (16 * word.field(21, 2));
    word.is(0x5f80_0000, 0x5280_0000).then_some(value)
}

/// The reference that the word holds by itself. That of `adrp` has only the page.
#[inline]
fn reference(word: Word, flow: Option<(InstructionKind, u64)>) -> Option<Reference> {
    use ReferenceKind::{Access, Address, Branch, Call, Jump};
    let mask = || u64::from(word.relative_field());
    let (in_words, relative) = (
        || Field::signed(mask(), 2),
        Encoding::PcRelative { bias: 0 },
    );
    let (target, kind, encoding, field) = match (flow, word.page(), word.adr()) {
        (Some((InstructionKind::Call, to)), ..) => (to, Call, relative, in_words()),
        (Some((InstructionKind::Jump, to)), ..) => (to, Jump, relative, in_words()),
        (Some((InstructionKind::Branch, to)), ..) => (to, Branch, relative, in_words()),
        (_, Some(page), _) => (page, Address, Encoding::Page, Field::rotated(mask(), 12)),
        (.., Some(target)) => (target, Address, relative, Field::rotated(mask(), 0)),
        _ => (word.literal()?, Access, relative, in_words()),
    };
    Some(Reference::new(word.address, target, kind, encoding, field))
}

#[inline]
pub(super) fn predicate(word: Word, kind: Option<InstructionKind>) -> Option<Predicate> {
    use Relation::*;
    if kind != Some(InstructionKind::Branch) {
        return None;
    }
    let blanked = word.bits & !word.relative_field();
    let (relation, is_negated, operands) = if word.is(0xff00_0000, 0x5400_0000) {
        // Conditions come in pairs. `hs`, `hi`, `ge` and `gt` are the first of theirs.
        let (relation, is_second) = match word.field(1, 3) {
            0 => (Equal, false),
            1 => (Below, true),
            2 => (Negative, false),
            3 => (Overflow, false),
            4 => (BelowOrEqual, true),
            5 => (Less, true),
            6 => (LessOrEqual, true),
            _ => (Other, false),
        };
        let is_negated = relation != Other && is_second != (word.field(0, 1) == 1);
        (relation, is_negated, 0)
    } else if word.is(0x7c00_0000, 0x3400_0000) {
        // `cbz` and `tbz`.
        (Equal, word.field(24, 1) == 1, blanked & !(1 << 24))
    } else {
        (Other, false, blanked)
    };
    Some(Predicate {
        relation,
        is_negated,
        operands,
    })
}
