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

/// All or part of a function, to be decoded from its first byte.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'c> {
    /// From the piece to the end of its section, so that a decoder can look ahead.
    pub rest: &'c [u8],
    pub address: u64,
    pub size: usize,
    /// From the start of the function.
    pub offset: usize,
    pub is_data: bool,
}

impl<'c> Piece<'c> {
    /// A function that is all of `code`.
    pub fn whole(code: &'c [u8], address: u64) -> Self {
        Self {
            rest: code,
            address,
            size: code.len(),
            offset: 0,
            is_data: false,
        }
    }

    #[inline]
    pub(super) fn code(&self) -> &'c [u8] {
        &self.rest[..self.size]
    }
}

/// What a decoder finds in some functions, one after another.
#[derive(Default)]
pub(crate) struct Sweep {
    /// One bit per byte, set where an instruction starts. Each function starts a new word.
    pub boundaries: Vec<u64>,
    pub records: Vec<Record>,
    /// Where each function starts in `boundaries` and in `records`.
    pub starts: Vec<(usize, usize)>,
    /// Addresses outside the code that operands name.
    pub data_references: Vec<u64>,
    /// The address of the last function, and its first bit.
    base: u64,
    first_bit: usize,
}

impl Sweep {
    pub(super) fn for_pieces(pieces: &[Piece<'_>]) -> Self {
        let words = pieces.iter().map(|it| bits::words_for(it.size)).sum();
        Self {
            boundaries: Vec::with_capacity(words),
            // Typical code has four records per word of boundaries, and unused room costs nothing.
            records: Vec::with_capacity(8 * words),
            starts: Vec::with_capacity(pieces.len()),
            ..Self::default()
        }
    }

    /// Goes on to the next piece. True if that is to be decoded.
    #[inline]
    pub(super) fn enter(&mut self, piece: &Piece<'_>) -> bool {
        if piece.offset == 0 {
            self.starts
                .push((self.boundaries.len(), self.records.len()));
            (self.base, self.first_bit) = (piece.address, 64 * self.boundaries.len());
        }
        let words = bits::words_for(self.bit(piece.address) + piece.size);
        self.boundaries.resize(words, 0);
        if piece.is_data {
            self.data(piece.address..piece.address + piece.size as u64);
        }
        !piece.is_data
    }

    #[inline]
    pub(super) fn bit(&self, address: u64) -> usize {
        self.first_bit + (address - self.base) as usize
    }

    #[inline]
    pub(super) fn boundary(&mut self, address: u64) {
        let bit = self.bit(address);
        bits::set(&mut self.boundaries, bit);
    }

    /// Marks `count` instructions of four bytes.
    pub(super) fn boundary_every_word(&mut self, address: u64, count: usize) {
        let first = self.bit(address);
        let (end, pattern) = (first + 4 * count, (u64::MAX / 15) << (first % 4));
        for index in first / 64..end.div_ceil(64) {
            let (skipped, kept) = (first.saturating_sub(64 * index), (end - 64 * index).min(64));
            self.boundaries[index] |= pattern & u64::MAX << skipped & u64::MAX >> (64 - kept);
        }
    }

    #[inline]
    pub(super) fn record(&mut self, address: u64, size: usize, kind: InstructionKind, target: u64) {
        self.records.push(Record {
            target,
            offset: (address - self.base) as u32,
            size: size as u8,
            kind,
            is_plain_call: false,
        });
    }

    pub(super) fn data(&mut self, range: Range<u64>) {
        self.boundary(range.start);
        self.record(range.start, 0, InstructionKind::Data, range.end);
    }
}
