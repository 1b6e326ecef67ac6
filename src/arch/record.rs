//! What the scan keeps of an instruction: most leave only a boundary bit.

use std::ops::Range;

use crate::support::bits;

/// What an instruction does to control flow, or which code it names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum InstructionKind {
    /// A direct call.
    Call,
    /// A call through the GOT; the target is the slot.
    CallSlot,
    /// A call through a register, or through other memory.
    CallIndirect,
    /// Computes or reads a code address relative to the program counter.
    Address,
    /// Holds a constant that may be a code address, or only look like one.
    Constant,
    /// A conditional branch.
    Branch,
    /// A direct jump.
    Jump,
    /// A jump through the GOT; the target is the slot.
    JumpSlot,
    /// A jump through a register, or through other memory.
    JumpIndirect,
    /// A return to the caller.
    Return,
    /// Stops the program.
    Trap,
    /// A byte that starts no known instruction.
    Undecodable,
    /// Bytes that are marked as data, or that run into a known instruction. The target is their end.
    Data,
}

impl InstructionKind {
    /// Whether it is a call of any kind.
    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::CallSlot | Self::CallIndirect)
    }

    /// Whether it is the last instruction of its block.
    pub fn ends_block(self) -> bool {
        !self.is_call() && !matches!(self, Self::Address | Self::Constant)
    }

    /// Whether the next instruction can run next, given that calls return.
    pub fn falls_through(self) -> bool {
        !self.ends_block() || self == Self::Branch
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Record {
    /// Zero where the kind has none.
    pub target: u64,
    /// From the start of the function.
    pub offset: u32,
    pub size: u8,
    pub kind: InstructionKind,
    /// Known to be a call to the start of a function that is not named as a fragment.
    pub is_plain_call: bool,
}

impl Record {
    /// The offset of the next instruction.
    pub fn end(&self) -> u32 {
        self.offset + u32::from(self.size)
    }
}

/// Collects what a decoder finds in one function.
pub(crate) struct Sweep<'s> {
    /// The start of the function.
    pub base: u64,
    /// One bit per byte of the function, set where an instruction starts.
    pub boundaries: &'s mut [u64],
    pub records: &'s mut Vec<Record>,
    /// Addresses outside the code that operands name.
    pub data_references: &'s mut Vec<u64>,
}

impl Sweep<'_> {
    #[inline]
    pub fn boundary(&mut self, address: u64) {
        bits::set(self.boundaries, (address - self.base) as usize);
    }

    /// Marks `count` instructions of four bytes.
    pub fn boundary_every_word(&mut self, address: u64, count: usize) {
        let first = (address - self.base) as usize;
        let (end, pattern) = (first + 4 * count, (u64::MAX / 15) << (first % 4));
        for index in first / 64..end.div_ceil(64) {
            let (skipped, kept) = (first.saturating_sub(64 * index), (end - 64 * index).min(64));
            self.boundaries[index] |= pattern & u64::MAX << skipped & u64::MAX >> (64 - kept);
        }
    }

    #[inline]
    pub fn record(&mut self, address: u64, size: usize, kind: InstructionKind, target: u64) {
        self.records.push(Record {
            target,
            offset: (address - self.base) as u32,
            size: size as u8,
            kind,
            is_plain_call: false,
        });
    }

    pub fn data(&mut self, range: Range<u64>) {
        self.boundary(range.start);
        self.record(range.start, 0, InstructionKind::Data, range.end);
    }
}
