//! Decodes the simple location expressions, which are nearly all, and the code that entries cover.

use std::ops::Range;

use gimli::{Expression, Operation, OperationIter};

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
    pub fn operations(&self, unit: u32, of: Expression<Reader<'a>>) -> OperationIter<Reader<'a>> {
        of.operations(self.unit(unit).encoding())
    }

    /// Calls `found` for the whole variable, or for each piece with its offset.
    pub fn locate(
        &self,
        unit: u32,
        expression: Expression<Reader<'a>>,
        frame_base: Option<FrameBase>,
        mut found: impl FnMut(Location, Option<u32>),
    ) {
        let mut operations = self.operations(unit, expression);
        let (mut location, mut is_first, mut piece) = (None, true, 0u32);
        while let Ok(next) = operations.next() {
            location = match (next, location) {
                (None, Some(whole)) => return found(whole, None),
                (None, None) => return,
                (Some(Operation::Piece { size_in_bits, .. }), _) => {
                    if let Some(location) = location.take() {
                        found(location, Some(piece));
                    }
                    (is_first, piece) = (true, piece.saturating_add((size_in_bits / 8) as u32));
                    continue;
                }
                (Some(Operation::StackValue), Some(Location::Memory(base, added))) => match base {
                    FrameBase::Register(register) => Some(Location::Sum(register, added)),
                    FrameBase::CallFrame => None,
                },
                (Some(first), _) if is_first => self.location(unit, first, frame_base),
                _ => None,
            };
            is_first = false;
        }
    }

    /// What one operation says on its own.
    fn location(
        &self,
        unit: u32,
        operation: Operation<Reader<'a>>,
        frame_base: Option<FrameBase>,
    ) -> Option<Location> {
        Some(match operation {
            Operation::Register { register } => Location::Register(integer(register)?),
            Operation::RegisterOffset {
                register, offset, ..
            } => Location::Memory(FrameBase::Register(integer(register)?), offset as i32),
            Operation::FrameOffset { offset } => Location::Memory(frame_base?, offset as i32),
            Operation::Address { address } => Location::Address(address),
            Operation::AddressIndex { index } => {
                Location::Address(self.dwarf(unit).address(self.unit(unit), index).ok()?)
            }
            _ => return None,
        })
    }

    pub fn frame_base(&self, unit: u32, value: Option<Value<'a>>) -> Option<FrameBase> {
        let mut operations = self.operations(unit, value?.exprloc_value()?);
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
        let single = extent.low.zip(extent.rest).and_then(|(low, rest)| {
            let low = address(low)?;
            Some(low..address(rest).or_else(|| low.checked_add(rest.udata_value()?))?)
        });
        let listed = std::iter::from_fn(move || list.as_mut()?.next().ok()?);
        listed.map(|range| range.begin..range.end).chain(single)
    }
}

fn integer(register: gimli::Register) -> Option<u8> {
    (register.0 < 32).then_some(register.0 as u8)
}
