//! Decodes the simple location expressions, which are nearly all, and the code that entries cover.

use std::ops::Range;

use gimli::{Expression, Operation};

use super::Reader;
use super::entries::{Extent, Value};
use super::units::Units;

/// What a stack address is counted from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FrameBase {
    /// The stack pointer of the caller, before its call.
    CallFrame,
    /// By DWARF number.
    Register(u8),
}

#[derive(Clone, Copy)]
pub(super) enum Location {
    Register(u8),
    Memory(FrameBase, i32),
    /// The variable's value is the register plus a constant.
    Sum(u8, i32),
    Address(u64),
}

impl<'a> Units<'a> {
    /// Calls `found` for the whole variable, or for each piece with its offset.
    pub fn locate(
        &self,
        unit: u32,
        expression: Expression<Reader<'a>>,
        frame_base: Option<FrameBase>,
        mut found: impl FnMut(Location, Option<u32>),
    ) {
        let (dwarf, unit) = (self.dwarf(unit), self.unit(unit));
        let mut operations = expression.operations(unit.encoding());
        let (mut location, mut is_first, mut piece) = (None, true, 0u32);
        loop {
            let operation = match operations.next() {
                Ok(Some(operation)) => operation,
                Ok(None) => break,
                Err(_) => return,
            };
            location = match (operation, location) {
                (Operation::Piece { size_in_bits, .. }, _) => {
                    location
                        .take()
                        .into_iter()
                        .for_each(|location| found(location, Some(piece)));
                    (is_first, piece) = (true, piece.saturating_add((size_in_bits / 8) as u32));
                    continue;
                }
                (
                    Operation::StackValue,
                    Some(Location::Memory(FrameBase::Register(register), added)),
                ) => Some(Location::Sum(register, added)),
                _ if !is_first => None,
                (Operation::Register { register }, _) => integer(register).map(Location::Register),
                (
                    Operation::RegisterOffset {
                        register, offset, ..
                    },
                    _,
                ) => integer(register)
                    .map(|register| Location::Memory(FrameBase::Register(register), offset as i32)),
                (Operation::FrameOffset { offset }, _) => {
                    frame_base.map(|base| Location::Memory(base, offset as i32))
                }
                (Operation::Address { address }, _) => Some(Location::Address(address)),
                (Operation::AddressIndex { index }, _) => {
                    dwarf.address(unit, index).ok().map(Location::Address)
                }
                _ => None,
            };
            is_first = false;
        }
        location
            .into_iter()
            .for_each(|location| found(location, None));
    }

    pub fn frame_base(&self, unit: u32, value: Value<'a>) -> Option<FrameBase> {
        let mut operations = value
            .exprloc_value()?
            .operations(self.unit(unit).encoding());
        match operations.next().ok()?? {
            Operation::CallFrameCFA => Some(FrameBase::CallFrame),
            Operation::Register { register } => integer(register).map(FrameBase::Register),
            _ => None,
        }
    }

    pub fn ranges(&self, unit: u32, extent: Extent<'a>) -> impl Iterator<Item = Range<u64>> {
        let (dwarf, unit) = (self.dwarf(unit), self.unit(unit));
        let address = |value| dwarf.attr_address(unit, value).ok().flatten();
        let mut list = extent
            .rest
            .and_then(|rest| dwarf.attr_ranges(unit, rest).ok()?);
        let single = extent
            .low
            .and_then(address)
            .zip(extent.rest)
            .and_then(|(low, rest)| {
                Some(low..address(rest).or_else(|| low.checked_add(rest.udata_value()?))?)
            });
        let listed = std::iter::from_fn(move || list.as_mut()?.next().ok()?);
        listed.map(|range| range.begin..range.end).chain(single)
    }
}

fn integer(register: gimli::Register) -> Option<u8> {
    (register.0 < 32).then_some(register.0 as u8)
}
