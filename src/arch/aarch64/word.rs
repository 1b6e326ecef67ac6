//! The few encodings that the scan reads straight from an instruction word.

use crate::arch::InstructionKind;

pub(super) const BR_X16: u32 = 0xd61f_0200;
pub(super) const ADD_X16_X17: u32 = 0x8b11_0210;
/// The immediate of an `add`, or the offset of a load or store.
pub(super) const LOW_BITS_FIELD: u32 = 0x003f_fc00;
pub(super) const NOP: u32 = 0xd503_201f;
const LLD_FILLER: u32 = 0xd4d4_d4d4;

/// A class of encodings, named as in the Arm manual: the fixed bits, and their values.
#[derive(Clone, Copy)]
pub(super) struct Class(u32, u32);

const CONTROL_GROUP: Class = Class(0x1c00_0000, 0x1400_0000);
const RESERVED_GROUP: Class = Class(0x9e00_0000, 0);
const UNALLOCATED_GROUPS: Class = Class(0x1a00_0000, 0x0200_0000);
const BRANCH_IMMEDIATE: Class = Class(0x7c00_0000, 0x1400_0000);
pub(super) const CONDITIONAL_BRANCH: Class = Class(0xff00_0000, 0x5400_0000);
const COMPARE_ZERO_AND_BRANCH: Class = Class(0x7e00_0000, 0x3400_0000);
const TEST_AND_BRANCH: Class = Class(0x7e00_0000, 0x3600_0000);
const COMPARE_REGISTERS_AND_BRANCH: Class = Class(0x7f00_c000, 0x7400_0000);
const COMPARE_NARROW_AND_BRANCH: Class = Class(0xff00_8000, 0x7400_8000);
const COMPARE_IMMEDIATE_AND_BRANCH: Class = Class(0x7f00_4000, 0x7500_0000);
const SYSTEM: Class = Class(0xffc0_0000, 0xd500_0000);
const UDF: Class = Class(0xffff_0000, 0);
const BRK: Class = Class(0xffe0_001f, 0xd420_0000);
/// The debugger's `brk #0xf000`, after which the program resumes.
const DEBUG_TRAP: u32 = 0xd43e_0000;
const BTI: Class = Class(0xffff_ff3f, 0xd503_241f);
const PC_RELATIVE_ADDRESS: Class = Class(0x1f00_0000, 0x1000_0000);
const ADR: Class = Class(0x9f00_0000, 0x1000_0000);
const ADRP: Class = Class(0x9f00_0000, 0x9000_0000);
const ADD_IMMEDIATE_64: Class = Class(0xffc0_0000, 0x9100_0000);
pub(super) const DATA_PROCESSING_IMMEDIATE: Class = Class(0x1c00_0000, 0x1000_0000);
pub(super) const LOGICAL_OR_ADD_REGISTER: Class = Class(0x0e00_0000, 0x0a00_0000);
const LOAD_STORE_GROUP: Class = Class(0x0a00_0000, 0x0800_0000);
const LOAD_LITERAL: Class = Class(0x3b00_0000, 0x1800_0000);
const LOAD_STORE_PAIR: Class = Class(0x3a00_0000, 0x2800_0000);
const LOAD_STORE_UNSIGNED_OFFSET: Class = Class(0x3b00_0000, 0x3900_0000);
const LOAD_STORE_UNSCALED: Class = Class(0x3b20_0c00, 0x3800_0000);
const LOAD_STORE_REGISTER_OFFSET: Class = Class(0x3b20_0c00, 0x3820_0800);
const ADD_OR_LOGICAL_IMMEDIATE: [Class; 2] = [
    Class(0x1f80_0000, 0x1100_0000),
    Class(0x1f80_0000, 0x1200_0000),
];
const SHIFTED_OR_EXTENDED_REGISTER: Class = Class(0x1e00_0000, 0x0a00_0000);
const MOVE_WIDE: Class = Class(0x1f80_0000, 0x1280_0000);
const BITFIELD: Class = Class(0x1f80_0000, 0x1300_0000);
const QUADWORD_ACCESS: Class = Class(0x0480_0000, 0x0480_0000);
pub(super) const LOAD_64_UNSIGNED_OFFSET: Class = Class(0xffc0_0000, 0xf940_0000);

/// The rest of the control group, which names no address. `None` goes on to the next instruction.
const CONTROL_WITHOUT_TARGET: [(Class, Option<InstructionKind>); 21] = {
    use InstructionKind::{CallIndirect, JumpIndirect, Return, Trap};
    [
        (Class(0xffff_fc1f, 0xd65f_0000), Some(Return)), // ret
        (Class(0xffff_fc1f, 0xd63f_0000), Some(CallIndirect)), // blr
        (Class(0xff80_0000, 0xd500_0000), None),         // system instructions, of 64 and 128 bits
        (Class(0xffff_fc1f, 0xd61f_0000), Some(JumpIndirect)), // br
        (Class(0xffff_f81f, 0xd61f_081f), Some(JumpIndirect)), // braaz
        (Class(0xffff_f800, 0xd71f_0800), Some(JumpIndirect)), // braa
        (Class(0xffff_f81f, 0xd63f_081f), Some(CallIndirect)), // blraaz
        (Class(0xffff_f800, 0xd73f_0800), Some(CallIndirect)), // blraa
        (Class(0xffff_fbe0, 0xd65f_0be0), Some(Return)), // retaa, retaasppcr
        (Class(0xffc0_001f, 0x5500_001f), Some(Return)), // retaasppc
        (Class(0xffdf_ffff, 0xd69f_03e0), Some(Return)), // eret, drps
        (Class(0xffff_fbff, 0xd69f_0bff), Some(Return)), // eretaa
        (Class(0xffff_fbff, 0xd6ff_03e0), Some(Return)), // texit
        (Class(u32::MAX, DEBUG_TRAP), None),
        (BRK, Some(Trap)),
        (Class(0xffe0_001f, 0xd440_0000), Some(Trap)), // hlt
        (Class(u32::MAX, LLD_FILLER), Some(Trap)),
        (Class(0xffe0_001f, 0xd400_0001), None), // svc
        (Class(0xffe0_001e, 0xd400_0002), None), // hvc, smc
        (Class(0xffe0_001f, 0xd4a0_0001), None), // dcps1
        (Class(0xffe0_001e, 0xd4a0_0002), None), // dcps2, dcps3
    ]
};

#[derive(Clone, Copy)]
pub(super) struct Word {
    pub bits: u32,
    pub address: u64,
}

pub(super) fn words(code: &[u8], address: u64) -> impl Iterator<Item = Word> {
    let word = move |(index, bytes): (usize, &[u8; 4])| Word {
        bits: u32::from_le_bytes(*bytes),
        address: address + 4 * index as u64,
    };
    code.as_chunks().0.iter().enumerate().map(word)
}

impl Word {
    pub const fn is_in(self, Class(mask, pattern): Class) -> bool {
        self.is(mask, pattern)
    }

    pub const fn is(self, mask: u32, pattern: u32) -> bool {
        self.bits & mask == pattern
    }

    pub const fn field(self, low: u32, width: u32) -> u32 {
        self.bits >> low & ((1 << width) - 1)
    }

    pub fn rd(self) -> usize {
        self.field(0, 5) as usize
    }

    pub fn rn(self) -> usize {
        self.field(5, 5) as usize
    }

    fn signed_field(self, low: u32, width: u32) -> i64 {
        ((self.bits << (32 - low - width)) as i32 >> (32 - width)).into()
    }

    fn relative(self, low: u32, width: u32) -> u64 {
        self.address
            .wrapping_add_signed(4 * self.signed_field(low, width))
    }

    /// lld fills gaps with 0xd4 bytes, GNU ld with zeros.
    pub fn is_padding(self) -> bool {
        matches!(self.bits, NOP | 0 | LLD_FILLER)
    }

    pub fn is_bti(self) -> bool {
        self.is_in(BTI)
    }

    /// Branches, exceptions and system instructions share one encoding group.
    pub fn is_control_group(self) -> bool {
        self.is_in(CONTROL_GROUP)
    }

    /// Hints, barriers, cache maintenance and moves of system registers.
    pub fn is_system(self) -> bool {
        self.is_in(SYSTEM)
    }

    /// `msr nzcv`, and the forms with an immediate, such as `cfinv`.
    pub fn writes_flags_register(self) -> bool {
        self.is_in(Class(0xffff_ffe0, 0xd51b_4200)) || self.is_in(Class(0xffff_f01f, 0xd500_401f))
    }

    /// Whether it is in a group that holds no instruction but `udf`.
    pub fn is_unallocated(self) -> bool {
        self.is_in(RESERVED_GROUP) | self.is_in(UNALLOCATED_GROUPS)
    }

    /// `adr`, `adrp` and the loads of literals.
    #[inline]
    pub fn is_pc_relative(self) -> bool {
        self.is_in(PC_RELATIVE_ADDRESS) | self.is_in(LOAD_LITERAL)
    }

    /// For `cb<cc>`: how many bits it compares, and whether with an immediate.
    pub fn comparing_branch(self) -> Option<(u8, bool)> {
        let is_immediate = self.is_in(COMPARE_IMMEDIATE_AND_BRANCH);
        let bits = if is_immediate || self.is_in(COMPARE_REGISTERS_AND_BRANCH) {
            32 << self.field(31, 1)
        } else if self.is_in(COMPARE_NARROW_AND_BRANCH) {
            8 << self.field(14, 1)
        } else {
            return None;
        };
        let is_condition = !matches!(self.field(21, 3), 4 | 5);
        is_condition.then_some((bits, is_immediate))
    }

    /// The lowest bit and the width of a direct branch's distance.
    #[inline]
    fn branch_field(self) -> Option<(u32, u32)> {
        if self.is_in(BRANCH_IMMEDIATE) {
            Some((0, 26))
        } else if self.is_in(CONDITIONAL_BRANCH) || self.is_in(COMPARE_ZERO_AND_BRANCH) {
            Some((5, 19))
        } else if self.is_in(TEST_AND_BRANCH) {
            Some((5, 14))
        } else {
            self.comparing_branch().map(|_| (5, 9))
        }
    }

    /// A word of the control group that is not listed here may be a newer branch, so it is
    /// `Undecodable`. No other group changes control flow.
    #[inline]
    pub fn control_flow(self) -> Option<(InstructionKind, u64)> {
        if !self.is_control_group() {
            let kind = if self.is_in(UDF) {
                InstructionKind::Trap
            } else {
                InstructionKind::Undecodable
            };
            return self.is_unallocated().then_some((kind, 0));
        }
        if let Some((low, width)) = self.branch_field() {
            let kind = match (self.is_in(BRANCH_IMMEDIATE), self.bits >> 31) {
                (true, 0) => InstructionKind::Jump,
                (true, _) => InstructionKind::Call,
                (false, _) => InstructionKind::Branch,
            };
            return Some((kind, self.relative(low, width)));
        }
        let known = CONTROL_WITHOUT_TARGET
            .iter()
            .find(|(class, _)| self.is_in(*class));
        Some((
            known.map_or(Some(InstructionKind::Undecodable), |known| known.1)?,
            0,
        ))
    }

    /// The bits that hold a PC-relative distance.
    pub fn relative_field(self) -> u32 {
        let mask = |(low, width): (u32, u32)| ((1 << width) - 1) << low;
        if self.is_in(PC_RELATIVE_ADDRESS) {
            mask((5, 19)) | mask((29, 2))
        } else if self.is_in(LOAD_LITERAL) {
            mask((5, 19))
        } else {
            self.branch_field().map_or(0, mask)
        }
    }

    /// A word that stands for many, since capstone is slow. It has no [offset](Self::access_offset),
    /// and in the common classes x0, x1 and x2 for any registers below x29; the array says which.
    pub fn typical(self) -> (Self, [u8; 3]) {
        let is_in = |classes: &[Class]| classes.iter().any(|&class| self.is_in(class));
        let [rd, rn, rt2] = [0, 5, 10].map(|low| self.field(low, 5));
        let fields: &[u32] = if self.is_in(LOAD_STORE_PAIR) {
            // One that names a register twice may be unpredictable.
            if rd == rt2 || rn == rd || rn == rt2 {
                &[]
            } else {
                &[0, 5, 10]
            }
        } else if is_in(&[SHIFTED_OR_EXTENDED_REGISTER, LOAD_STORE_REGISTER_OFFSET])
            && !self.is_prefetch()
        {
            &[0, 5, 16]
        } else if (is_in(&[LOAD_STORE_UNSIGNED_OFFSET, LOAD_STORE_UNSCALED, BITFIELD])
            || is_in(&ADD_OR_LOGICAL_IMMEDIATE))
            && !self.is_prefetch()
        {
            &[0, 5]
        } else if is_in(&[
            MOVE_WIDE,
            PC_RELATIVE_ADDRESS,
            COMPARE_ZERO_AND_BRANCH,
            TEST_AND_BRANCH,
        ]) {
            &[0]
        } else {
            &[]
        };
        let (mut bits, mut registers) = (self.bits, [0, 1, 2]);
        for (number, &low) in fields.iter().enumerate() {
            if self.field(low, 5) < 29 {
                registers[number] = self.field(low, 5) as u8;
                bits = bits & !(31 << low) | (number as u32) << low;
            }
        }
        bits &= !self.access_offset().map_or(0, |_| LOW_BITS_FIELD);
        (Self { bits, ..self }, registers)
    }

    /// In a prefetch, the field of the first register says what kind it is.
    fn is_prefetch(self) -> bool {
        self.is_in(Class(0xfec0_0000, 0xf880_0000))
    }

    fn adr_immediate(self) -> i64 {
        self.signed_field(5, 19) << 2 | i64::from(self.field(29, 2))
    }

    pub fn adr(self) -> Option<u64> {
        self.is_in(ADR)
            .then(|| self.address.wrapping_add_signed(self.adr_immediate()))
    }

    /// The result of `adrp`.
    pub fn page(self) -> Option<u64> {
        let page = || (self.address & !0xfff).wrapping_add_signed(self.adr_immediate() << 12);
        self.is_in(ADRP).then(page)
    }

    /// The address that a PC-relative load reads.
    pub fn literal(self) -> Option<u64> {
        self.is_in(LOAD_LITERAL).then(|| self.relative(5, 19))
    }

    /// The immediate of a 64-bit `add` without a shift.
    pub fn added_immediate(self) -> Option<u64> {
        self.is_in(ADD_IMMEDIATE_64)
            .then(|| self.field(10, 12).into())
    }

    /// The offset of a load or store with an unsigned immediate.
    pub fn access_offset(self) -> Option<u64> {
        let is_quadword = self.is_in(QUADWORD_ACCESS);
        let shift = if is_quadword { 4 } else { self.bits >> 30 };
        self.is_in(LOAD_STORE_UNSIGNED_OFFSET)
            .then(|| u64::from(self.field(10, 12)) << shift)
    }
}

/// By a word's top ten bits: whether it writes the integer registers in its `Rd` and `Rt2` fields.
static WRITES: [[bool; 2]; 1 << 10] = {
    let (mut writes, mut top) = ([[false; 2]; 1 << 10], 0);
    while top < writes.len() {
        let word = Word {
            bits: (top as u32) << 22,
            address: 0,
        };
        let is_pair = word.is_in(LOAD_STORE_PAIR);
        let is_store =
            !word.is_in(LOAD_LITERAL) && word.field(22, if is_pair { 1 } else { 2 }) == 0;
        let is_vector = word.field(26, 1) == 1;
        let is_written = !(word.is_in(LOAD_STORE_GROUP) && (is_store || is_vector));
        writes[top] = [is_written, is_written && is_pair];
        top += 1;
    }
    writes
};

/// Pairs each `adrp` with the later instructions that supply the low twelve bits.
#[derive(Default)]
pub(super) struct Pages {
    values: [u64; 32],
    /// One bit per register that holds a page.
    pub known: u32,
}

impl Pages {
    /// Follows one instruction that is no branch, and gives the address that it completes.
    #[inline]
    pub fn step(&mut self, word: Word) -> Option<u64> {
        if let Some(page) = word.page() {
            self.values[word.rd()] = page;
            self.known |= 1 << word.rd();
            return None;
        }
        let low_bits = || word.added_immediate().or_else(|| word.access_offset());
        let whole = self.holds(word.rn()).then(low_bits).flatten();
        self.overwrite(word);
        whole.map(|low_bits| self.values[word.rn()].wrapping_add(low_bits))
    }

    #[inline]
    pub fn holds(&self, register: usize) -> bool {
        self.known >> register & 1 != 0
    }

    /// Forgets the registers that an instruction writes.
    #[inline]
    pub fn overwrite(&mut self, word: Word) {
        let [first, second] = WRITES[word.bits as usize >> 22].map(u32::from);
        self.known &= !(first << word.rd() | second << word.field(10, 5));
    }

    pub fn call(&mut self) {
        self.known &= super::AAPCS64.preserved as u32;
    }
}

#[cfg(test)]
pub(super) mod tests;
