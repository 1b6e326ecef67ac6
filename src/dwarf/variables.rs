//! Where typed variables live: in which register or stack slot over which code, or at which address.

use std::ops::Range;

use gimli::{Expression, Operation};
use rustc_hash::FxHashMap;

use super::Reader;
use super::records::{Records, Shape};
use super::types::{MAX_CHAIN, Measure, Types};
use super::units::{DieRef, Extent, Value};

/// What a stack address is counted from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FrameBase {
    /// The stack pointer of the caller, before its call.
    CallFrame,
    /// By DWARF number.
    Register(u8),
}

/// Over `code`, a register points `offset` bytes into a `pointee`.
#[derive(Debug, Clone)]
pub(crate) struct RegisterVariable {
    pub code: Range<u64>,
    pub register: u8,
    pub pointee: Shape,
    pub offset: i32,
}

/// A variable in memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Object {
    pub variable: DieRef,
    pub size: u32,
    pub shape: Option<Shape>,
    pub is_array: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct StackVariable {
    pub code: Range<u64>,
    pub base: FrameBase,
    pub offset: i32,
    pub object: Object,
    /// Whether the variable never lives anywhere else.
    pub is_home: bool,
}

/// The result of a function.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Returned {
    pub pointee: Option<Shape>,
    /// How many registers of it may hold a pointer: at most two.
    pub words: u8,
}

#[derive(Default)]
pub(crate) struct Variables {
    pub in_registers: Vec<RegisterVariable>,
    pub on_stack: Vec<StackVariable>,
    pub globals: Vec<(u64, Object)>,
    /// The start of each piece of a function, and its result.
    pub functions: Vec<(u64, Returned)>,
}

/// The simple locations, which are nearly all.
#[derive(Clone, Copy)]
enum Location {
    Register(u8),
    Memory(FrameBase, i32),
    /// The variable's value is the register plus a constant.
    Sum(u8, i32),
    Address(u64),
}

pub(super) struct UnitReader<'t, 'a> {
    pub types: &'t Types<'a>,
    pub records: &'t Records<'a>,
    pub unit: u32,
    pub stack_registers: [u8; 2],
    pub found: Variables,
}

impl<'a> UnitReader<'_, 'a> {
    pub fn read(mut self, is_code: impl Fn(u64) -> bool) -> Variables {
        let (types, unit) = (self.types, self.unit);
        let index = &types.indexes[unit as usize];
        let mut measures = FxHashMap::default();
        let mut measure = |at| *measures.entry(at).or_insert_with(|| types.measure(at));
        let mut ranges = Vec::new();
        // `None` for a function that the linker dropped: its addresses now lie in other code.
        let mut frame_bases = Vec::new();
        for function in &index.functions {
            self.ranges(function.extent, &mut ranges);
            ranges.retain(|range| range.start != 0 && is_code(range.start));
            let result = function.described_by.map(&mut measure);
            // Line tables alone name no types, and then every function looks as if it returned nothing.
            let is_void = result.is_none_or(|result| result.is_void) && !index.variables.is_empty();
            let size = if is_void {
                Some(0)
            } else {
                result.and_then(|result| result.size)
            };
            let result = Returned {
                pointee: result.and_then(|result| result.shape?.pointee()),
                words: size.map_or(2, |size| (size / 8).min(2) as u8),
            };
            self.found
                .functions
                .extend(ranges.iter().map(|range| (range.start, result)));
            frame_bases.push((!ranges.is_empty()).then(|| self.frame_base(function.frame_base?)));
        }
        for variable in &index.variables {
            let scope = variable.scope.map(|scope| &index.scopes[scope as usize]);
            let frame_base = scope.and_then(|scope| frame_bases[scope.function as usize]);
            let Measure {
                shape, size, count, ..
            } = measure(variable.described_by);
            let object = Object {
                variable: variable.at,
                size: size.unwrap_or(0),
                shape,
                is_array: count.is_some(),
            };
            if let Some(expression) = variable.location.exprloc_value() {
                self.pieces(
                    expression,
                    frame_base.flatten(),
                    |reader, location, piece| match (location, scope) {
                        (Location::Address(address), _) if piece.is_none() => {
                            reader.found.globals.push((address, object))
                        }
                        (_, Some(scope)) if frame_base.is_some() => {
                            reader.ranges(scope.extent, &mut ranges);
                            ranges.iter().for_each(|code| {
                                reader.add(code.clone(), location, piece, object, true)
                            });
                        }
                        _ => {}
                    },
                );
            } else if let (Some(frame_base), Some(_)) = (frame_base, shape)
                && let Ok(Some(mut list)) = types
                    .units
                    .dwarf
                    .attr_locations(types.units.unit(unit), variable.location)
            {
                while let Ok(Some(entry)) = list.next() {
                    let code = entry.range.begin..entry.range.end;
                    self.pieces(entry.data, frame_base, |reader, location, piece| {
                        reader.add(code.clone(), location, piece, object, false);
                    });
                }
            }
        }
        self.found
    }

    /// Notes that `object`, or its piece at that offset, is at `location` over `code`.
    fn add(
        &mut self,
        code: Range<u64>,
        location: Location,
        piece: Option<u32>,
        object: Object,
        is_home: bool,
    ) {
        let held = || match object.shape? {
            Shape {
                record,
                pointers: 0,
            } => self.records.pointee_at(record, piece.unwrap_or(0)),
            pointer => pointer.pointee(),
        };
        let (register, pointee, offset) = match location {
            Location::Register(register) => (register, held(), 0),
            Location::Sum(register, added) => (register, held(), added.wrapping_neg()),
            Location::Memory(FrameBase::Register(register), added)
                if !self.stack_registers.contains(&register) =>
            {
                (
                    register,
                    object.shape.filter(|_| piece.is_none()),
                    added.wrapping_neg(),
                )
            }
            Location::Memory(base, offset) if piece.is_none() => {
                return self.found.on_stack.push(StackVariable {
                    code,
                    base,
                    offset,
                    object,
                    is_home,
                });
            }
            _ => return,
        };
        if let Some(pointee) =
            pointee.filter(|_| register != self.stack_registers[0] && !code.is_empty())
        {
            self.found.in_registers.push(RegisterVariable {
                code,
                register,
                pointee,
                offset,
            });
        }
    }

    /// Calls `found` for the whole variable, or for each piece with its offset.
    fn pieces(
        &mut self,
        expression: Expression<Reader<'a>>,
        frame_base: Option<FrameBase>,
        mut found: impl FnMut(&mut Self, Location, Option<u32>),
    ) {
        let (units, unit) = (&self.types.units, self.types.units.unit(self.unit));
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
                        .for_each(|location| found(self, location, Some(piece)));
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
                    units.dwarf.address(unit, index).ok().map(Location::Address)
                }
                _ => None,
            };
            is_first = false;
        }
        location
            .into_iter()
            .for_each(|location| found(self, location, None));
    }

    fn frame_base(&self, value: Value<'a>) -> Option<FrameBase> {
        match value
            .exprloc_value()?
            .operations(self.types.units.unit(self.unit).encoding())
            .next()
            .ok()??
        {
            Operation::CallFrameCFA => Some(FrameBase::CallFrame),
            Operation::Register { register } => integer(register).map(FrameBase::Register),
            _ => None,
        }
    }

    fn ranges(&self, extent: Extent<'a>, ranges: &mut Vec<Range<u64>>) {
        let (dwarf, unit) = (&self.types.units.dwarf, self.types.units.unit(self.unit));
        let address = |value| dwarf.attr_address(unit, value).ok().flatten();
        ranges.clear();
        let Some(rest) = extent.rest else { return };
        if let Ok(Some(mut list)) = dwarf.attr_ranges(unit, rest) {
            ranges.extend(
                std::iter::from_fn(|| list.next().ok()?).map(|range| range.begin..range.end),
            );
        } else if let Some(low) = extent.low.and_then(address) {
            ranges.extend(
                address(rest)
                    .or_else(|| low.checked_add(rest.udata_value()?))
                    .map(|high| low..high),
            );
        }
    }
}

fn integer(register: gimli::Register) -> Option<u8> {
    (register.0 < 32).then_some(register.0 as u8)
}

/// The name of a variable, which an inlined copy leaves to its origin.
pub(super) fn name<'a>(types: &Types<'a>, variable: DieRef) -> Option<&'a [u8]> {
    let entry = |at: DieRef| Some((at, types.units.get(at)?.1));
    let mut origins =
        std::iter::successors(entry(variable), |(_, die)| entry(die.origin?)).take(MAX_CHAIN);
    origins.find_map(|(at, die)| types.units.string(at.unit, die.name))
}
