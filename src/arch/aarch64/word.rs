//! The few encodings that the scan reads straight from an instruction word.

use crate::arch::InstructionKind;

pub(super) const BR_X16: u32 = 0xd61f_0200;
pub(super) const ADD_X16_X17: u32 = 0x8b11_0210;
const NOP: u32 = 0xd503_201f;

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
    pub fn is(self, mask: u32, pattern: u32) -> bool {
        self.bits & mask == pattern
    }

    pub fn field(self, low: u32, width: u32) -> u32 {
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
        matches!(self.bits, NOP | 0 | 0xd4d4_d4d4)
    }

    pub fn is_bti(self) -> bool {
        self.is(0xffff_ff3f, 0xd503_241f)
    }

    /// Branches, exceptions and system instructions share one encoding group.
    pub fn is_control_group(self) -> bool {
        self.is(0x1c00_0000, 0x1400_0000)
    }

    /// Hints, barriers, cache maintenance and moves of system registers.
    pub fn is_system(self) -> bool {
        self.is(0xffc0_0000, 0xd500_0000)
    }

    #[inline]
    pub fn control_flow(self) -> Option<(InstructionKind, u64)> {
        Some(if self.is(0x7c00_0000, 0x1400_0000) {
            (
                if self.bits >> 31 == 0 {
                    InstructionKind::Jump
                } else {
                    InstructionKind::Call
                },
                self.relative(0, 26),
            )
        } else if self.is(0xff00_0000, 0x5400_0000) || self.is(0x7e00_0000, 0x3400_0000) {
            (InstructionKind::Branch, self.relative(5, 19))
        } else if self.is(0x7e00_0000, 0x3600_0000) {
            (InstructionKind::Branch, self.relative(5, 14))
        } else if self.is(0xfe00_0000, 0xd600_0000) {
            // Bit 24 only selects the forms that authenticate a pointer.
            match self.field(21, 3) {
                0 => (InstructionKind::JumpIndirect, 0),
                1 => (InstructionKind::CallIndirect, 0),
                _ => (InstructionKind::Return, 0),
            }
        } else if self.is(0xffe0_001f, 0xd420_0000) && self.field(5, 16) != 0xf000
            || self.is(0xffe0_001f, 0xd440_0000)
            || self.is(0xffff_0000, 0)
        {
            // `brk`, but for the debugger's resumable one; `hlt`; `udf`.
            (InstructionKind::Trap, 0)
        } else {
            return None;
        })
    }

    /// The bits that hold a PC-relative distance.
    pub fn relative_field(self) -> u32 {
        if self.is(0x7c00_0000, 0x1400_0000) {
            0x03ff_ffff
        } else if self.is(0x7e00_0000, 0x3600_0000) {
            0x0007_ffe0
        } else if self.is(0x1f00_0000, 0x1000_0000) {
            0x60ff_ffe0
        } else if self.literal().is_some()
            || matches!(self.control_flow(), Some((InstructionKind::Branch, _)))
        {
            0x00ff_ffe0
        } else {
            0
        }
    }

    fn adr_immediate(self) -> i64 {
        self.signed_field(5, 19) << 2 | i64::from(self.field(29, 2))
    }

    pub fn adr(self) -> Option<u64> {
        self.is(0x9f00_0000, 0x1000_0000)
            .then(|| self.address.wrapping_add_signed(self.adr_immediate()))
    }

    /// The result of `adrp`.
    pub fn page(self) -> Option<u64> {
        let page = || (self.address & !0xfff).wrapping_add_signed(self.adr_immediate() << 12);
        self.is(0x9f00_0000, 0x9000_0000).then(page)
    }

    /// The address that a PC-relative load reads.
    pub fn literal(self) -> Option<u64> {
        self.is(0x3b00_0000, 0x1800_0000)
            .then(|| self.relative(5, 19))
    }

    /// The immediate of a 64-bit `add` without a shift.
    pub fn added_immediate(self) -> Option<u64> {
        self.is(0xffc0_0000, 0x9100_0000)
            .then(|| self.field(10, 12).into())
    }

    /// The offset of a load or store with an unsigned immediate.
    pub fn access_offset(self) -> Option<u64> {
        let is_quadword = self.is(0x0480_0000, 0x0480_0000);
        let shift = if is_quadword { 4 } else { self.bits >> 30 };
        self.is(0x3b00_0000, 0x3900_0000)
            .then(|| u64::from(self.field(10, 12)) << shift)
    }
}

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
        let whole = (self.known >> word.rn() & 1 != 0).then(low_bits).flatten();
        let is_access = word.is(0x0a00_0000, 0x0800_0000);
        let is_vector = word.bits >> 26 & 1 != 0 && word.bits >> 27 & 1 != 0;
        let is_pair = word.is(0x3a00_0000, 0x2800_0000);
        let is_store = is_access
            && word.literal().is_none()
            && word.field(22, if is_pair { 1 } else { 2 }) == 0;
        if !(is_store || is_access && is_vector) {
            self.known &= !(1 << word.rd() | u32::from(is_pair) << word.field(10, 5));
        }
        whole.map(|low_bits| self.values[word.rn()].wrapping_add(low_bits))
    }

    pub fn call(&mut self) {
        self.known &= super::AAPCS64.preserved as u32;
    }
}
