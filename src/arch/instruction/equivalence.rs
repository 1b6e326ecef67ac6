//! When two instructions do the same, wherever they lie and however they are encoded.

use smallvec::SmallVec;

use super::Predicate;
use crate::arch::aarch64::describe::equivalence as aarch64;
use crate::arch::x86_64::describe::equivalence as x86_64;
use crate::arch::{AddressRanges, Reg};
use crate::binary::elf::Architecture;

/// One of the two files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Original,
    Optimised,
}

/// Executable bytes, with the address of the first.
#[derive(Clone, Copy, Default)]
pub(crate) struct Text<'a> {
    pub bytes: &'a [u8],
    pub address: u64,
}

impl<'a> Text<'a> {
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.bytes.len() as u64
    }

    #[inline]
    pub fn from(&self, address: u64) -> &'a [u8] {
        let rest = self
            .bytes
            .get(address.wrapping_sub(self.address) as usize..);
        rest.unwrap_or_default()
    }
}

/// What runs after an instruction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Successor {
    /// The next instruction.
    Next,
    /// The next, and this one does nothing.
    Nop,
    /// The next, unless this system call or breakpoint ends the thread.
    NextOrNothing,
    Jump(u64),
    /// A jump of several instructions, which overwrites `Comparer::thunk_registers`.
    Thunk(u64),
    Branch(Predicate, u64),
    /// With the target, if it is direct.
    Call(Option<u64>),
    /// A return or an indirect jump.
    Elsewhere,
    Trap,
    Undecodable,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Step {
    pub address: u64,
    pub size: u8,
    pub successor: Successor,
}

impl Step {
    pub fn new(address: u64, size: u8, successor: Successor) -> Self {
        Self {
            address,
            size,
            successor,
        }
    }

    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.size.into())
    }
}

/// An operand whose value may depend on the layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operand {
    /// An address that is computed relative to the instruction.
    Address,
    /// This many bytes are read or written at such an address; zero if that is not known.
    Access(u32),
    /// A number, which may be an address in an image that is not moved at load time.
    Constant,
    /// The same in 64 bits, which may also be the distance between two addresses.
    WideConstant,
    /// Some bits of a constant whose other bits were not found.
    Piece,
    /// The register gets this page.
    Page(Reg),
    /// What is added to a register. It may only differ if that holds a page.
    PageOffset,
}

/// Two instructions that do the same, provided that their operands correspond.
#[derive(Default)]
pub(crate) struct Agreement {
    /// Each with its value in the original and in the optimised file.
    pub operands: SmallVec<[(Operand, u64, u64); 2]>,
    /// On each side, the bytes of further instructions that were taken in.
    pub extra: [u8; 2],
    /// Whether only the original may jump to where indirect branch tracking does not allow.
    pub loses_notrack: bool,
}

/// A call or a jump through a slot of the GOT, as a stub of the PLT makes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SlotTransfer {
    pub slot: u64,
    /// The instruction that transfers, which is the last.
    pub step: Step,
}

/// Decodes the two files side by side, and keeps the last instruction of each.
pub(crate) trait Comparer<'a> {
    fn step(&mut self, side: Side, text: Text<'a>, address: u64) -> Step;

    /// The size of the instruction, if both sides have the same bytes, which go on to the next
    /// and have no operand that may depend on the layout. This spares `step` and `compare`.
    fn copy_size(&mut self, texts: &[Text<'a>; 2], original: u64, optimised: u64) -> Option<u8>;

    /// Compares the last instructions of both sides, of which neither has a direct target.
    fn compare(&mut self, agreement: &mut Agreement) -> bool;

    fn slot_transfer(&self, text: Text<'_>, address: u64) -> Option<SlotTransfer>;

    fn thunk_registers(&self) -> &'static [Reg] {
        &[]
    }
}

pub(crate) fn comparer<'a>(
    architecture: Architecture,
    ranges: &AddressRanges,
) -> Box<dyn Comparer<'a> + 'a> {
    match architecture {
        Architecture::X86_64 => Box::new(x86_64::Instructions::new(ranges)),
        Architecture::AArch64 => Box::new(aarch64::Words::default()),
    }
}
