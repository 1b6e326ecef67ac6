//! AArch64 instructions that do the same. Each has one encoding, but an address can be built in
//! several ways.

use rustc_hash::FxHashSet;

use super::exact::{PIECE_FIELD, predicate};
use crate::arch::aarch64::word::{ADD_X16_X17, BR_X16, LOW_BITS_FIELD, NOP, Word, words};
use crate::arch::equivalence::{
    Agreement, Comparer, Operand, Side, SlotTransfer, Step, Successor, Text,
};
use crate::arch::{InstructionKind, Reg};

const BR: u32 = 0xd61f_0000;
const BLR: u32 = 0xd63f_0000;

/// The registers that the procedure call standard leaves to linkers.
const IP0: usize = 16;
const IP1: usize = 17;

#[derive(Default)]
pub(in crate::arch) struct Words<'a> {
    last: [(Text<'a>, u64); 2],
    /// The addresses of the pairs of `movk` that were compared with their `movz`.
    pieces: FxHashSet<[u64; 2]>,
}

/// The word `index` places after `address`.
fn word(text: Text<'_>, address: u64, index: u64) -> Option<Word> {
    let address = address.wrapping_add(4 * index);
    words(text.from(address), address).next()
}

impl<'a> Comparer<'a> for Words<'a> {
    fn step(&mut self, side: Side, text: Text<'a>, address: u64) -> Step {
        self.last[side as usize] = (text, address);
        let (size, successor) = match word(text, address, 0).filter(|_| address.is_multiple_of(4)) {
            None => (4, Successor::Undecodable),
            Some(first) => match (first.rd() == IP0).then(|| thunk(text, first)).flatten() {
                Some((size, target)) => (size, Successor::Thunk(target)),
                None => (4, successor(first)),
            },
        };
        Step::new(address, size, successor)
    }

    fn copy_size(&mut self, [a, b]: &[Text<'a>; 2], original: u64, optimised: u64) -> Option<u8> {
        let (x, y) = (word(*a, original, 0)?, word(*b, optimised, 0)?);
        let is_plain =
            !(x.is_control_group() | x.is_unallocated() | x.is_pc_relative() | is_move_wide(x));
        (x.bits == y.bits && is_plain && (original | optimised).is_multiple_of(4)).then_some(4)
    }

    fn compare(&mut self, agreement: &mut Agreement) -> bool {
        let [Some(a), Some(b)] = self.last.map(|(text, address)| word(text, address, 0)) else {
            return false;
        };
        let [text_a, text_b] = self.last.map(|last| last.0);
        let agree_but_in = |field: u32| (a.bits ^ b.bits) & !field == 0;
        if let (Some(x), Some(y)) = (a.page(), b.page()) {
            agreement
                .operands
                .push((Operand::Page(Reg(a.rd() as u8)), x, y));
            return a.rd() == b.rd();
        }
        if let Some((x, own)) = moved_constant(text_a, a)
            && let Some((y, other)) = moved_constant(text_b, b)
        {
            agreement.operands.push((Operand::Constant, x, y));
            if x != y {
                self.pieces.extend((1..4).map(|it| [own[it], other[it]]));
            }
            return agree_but_in(PIECE_FIELD);
        }
        if a.bits != b.bits && is_move_wide(a) {
            if !self.pieces.contains(&[a.address, b.address]) {
                let [x, y] = [a, b].map(|it| it.field(5, 16).into());
                agreement.operands.push((Operand::Piece, x, y));
            }
            return agree_but_in(PIECE_FIELD);
        }
        if let Some(x) = built(text_a, a)
            && let Some(y) = built(text_b, b)
        {
            agreement.operands.push((x.operand, x.value, y.value));
            agreement.extra = [x.extra, y.extra];
            return (x.operand, x.form) == (y.operand, y.form);
        }
        let low_bits = |word: Word| word.added_immediate().or(word.access_offset());
        match (low_bits(a), low_bits(b)) {
            (Some(x), Some(y)) if x != y => {
                agreement.operands.push((Operand::PageOffset, x, y));
                agree_but_in(LOW_BITS_FIELD)
            }
            _ => a.bits == b.bits && a.relative_field() == 0,
        }
    }

    fn slot_transfer(&self, text: Text<'_>, address: u64) -> Option<SlotTransfer> {
        let start = u64::from(word(text, address, 0)?.is_bti());
        let at = |index| word(text, address, start + index);
        let (page, load) = (at(0)?, at(1)?);
        let is_load = load.is(0xffc0_0000, 0xf940_0000)
            && (page.rd(), load.rn(), load.rd()) == (IP0, IP0, IP1);
        let slot = page.page()?.wrapping_add(load.access_offset()?);
        // A stub also leaves the slot's address in x16, for lazy binding.
        let last = at(2 + u64::from(at(2)?.added_immediate().is_some() && at(2)?.rd() == IP0))?;
        let is_transfer = [BR, BLR].contains(&(last.bits ^ (IP1 as u32) << 5));
        let step = Step::new(last.address, 4, successor(last));
        (is_load && is_transfer).then_some(SlotTransfer { slot, step })
    }

    fn thunk_registers(&self) -> &'static [Reg] {
        &[Reg(IP0 as u8), Reg(IP1 as u8)]
    }
}

/// `movz` or `movk`, of 64 bits.
fn is_move_wide(word: Word) -> bool {
    word.is(0xdf80_0000, 0xd280_0000)
}

#[inline]
fn successor(word: Word) -> Successor {
    match word.control_flow() {
        None if word.bits == NOP => Successor::Nop,
        // `svc`, `brk` and their kin.
        None if word.is(0xff00_0000, 0xd400_0000) => Successor::NextOrNothing,
        None => Successor::Next,
        Some((InstructionKind::Jump, target)) => Successor::Jump(target),
        Some((InstructionKind::Call, target)) => Successor::Call(Some(target)),
        Some((InstructionKind::CallIndirect, _)) => Successor::Call(None),
        Some((InstructionKind::JumpIndirect | InstructionKind::Return, _)) => Successor::Elsewhere,
        Some((InstructionKind::Trap, _)) => Successor::Trap,
        Some((kind, target)) => predicate(word, Some(kind))
            .map_or(Successor::Undecodable, |predicate| {
                Successor::Branch(predicate, target)
            }),
    }
}

/// An address that one instruction, or two in a row, put into a register or load from.
struct Built {
    operand: Operand,
    value: u64,
    /// The instruction that would do it alone, without the address.
    form: u32,
    /// The bytes after the first instruction.
    extra: u8,
}

#[inline]
fn built(text: Text<'_>, first: Word) -> Option<Built> {
    const ADR: u32 = 0x1000_0000;
    const LDR_LITERAL: u32 = 0x1800_0000;
    let (register, alone) = (first.rd(), first.bits & !first.relative_field());
    let (operand, value, form) = if let Some(address) = first.adr() {
        (Operand::Address, address, alone)
    } else if let Some(address) = first.literal() {
        let size = match first.field(26, 1) {
            0 => 4 << first.field(30, 1),
            _ => 4 << first.field(30, 2),
        };
        (Operand::Access(size), address, alone)
    } else {
        let page = first.page()?;
        let second =
            word(text, first.address, 1).filter(|it| (it.rn(), it.rd()) == (register, register))?;
        let (operand, low_bits, form) = match second.added_immediate() {
            Some(low_bits) => (Operand::Address, low_bits, ADR),
            // `ldr` of a word or a doubleword.
            None if second.is(0xbfc0_0000, 0xb940_0000) => {
                let (is_wide, offset) = (second.field(30, 1), second.access_offset()?);
                (
                    Operand::Access(4 << is_wide),
                    offset,
                    LDR_LITERAL | is_wide << 30,
                )
            }
            None => return None,
        };
        (operand, page.wrapping_add(low_bits), form | register as u32)
    };
    let extra = 4 * u8::from(first.page().is_some());
    Some(Built {
        operand,
        value,
        form,
        extra,
    })
}

/// The constant that `movz` and a `movk` for each other quarter build, and where the four are.
/// Compilers schedule other instructions between them.
fn moved_constant(text: Text<'_>, first: Word) -> Option<(u64, [u64; 4])> {
    const MAX_SPREAD: usize = 32;
    let is_movz = |it: &Word| it.is(0xff80_001f, 0xd280_0000 | first.rd() as u32);
    let is_movk = |it: &Word| it.is(0xff80_001f, 0xf280_0000 | first.rd() as u32);
    let rest = words(text.from(first.address), first.address)
        .skip(1)
        .take(MAX_SPREAD);
    let rest = rest.take_while(|it| it.control_flow().is_none() && !is_movz(it));
    let mut pieces = [Some(first).filter(is_movz)?]
        .into_iter()
        .chain(rest.filter(is_movk));
    let (mut value, mut quarters, mut places) = (0, 0, [0; 4]);
    for place in &mut places {
        let piece = pieces.next()?;
        value |= u64::from(piece.field(5, 16)) << (16 * piece.field(21, 2));
        quarters |= 1 << piece.field(21, 2);
        *place = piece.address;
    }
    (quarters == 0xf).then_some((value, places))
}

/// The size and the target of a jump that a linker or BOLT made through x16.
fn thunk(text: Text<'_>, first: Word) -> Option<(u8, u64)> {
    let at = |index| word(text, first.address, index);
    let jumps_at = |index| at(index).is_some_and(|it| it.bits == BR_X16);
    if let Some((target, [.., last])) = moved_constant(text, first) {
        return (last - first.address == 12 && jumps_at(4)).then_some((20, target));
    }
    let made = built(text, first)?;
    let next = 1 + u64::from(made.extra / 4);
    if !matches!(made.operand, Operand::Access(_)) {
        return jumps_at(next).then_some((4 * next as u8 + 4, made.value));
    }
    // The literal follows the thunk. GNU ld's counts from the `adr`.
    let is_literal =
        first.is(0xff00_0000, 0x5800_0000) && made.value.wrapping_sub(first.address) <= 16;
    let literal = u64::from_le_bytes(*text.from(made.value).first_chunk().filter(|_| is_literal)?);
    if jumps_at(1) {
        // Zero is what a dynamic relocation leaves in the file.
        return Some((8, literal)).filter(|_| literal != 0);
    }
    let base = at(1).filter(|it| it.rd() == IP1)?.adr()?;
    (at(2)?.bits == ADD_X16_X17 && jumps_at(3)).then_some((16, base.wrapping_add(literal)))
}
