//! Where a function's typed variables live: in which register or stack slot, over which code.

use std::ops::Range;

use gimli::{Expression, RawLocListEntry};

use super::Reader;
use super::declarations::{Function, Object};
use super::index::VariableSite;
use super::info::DebugInfo;
use super::locations::{FrameBase, Location};
use super::records::Shape;
use super::types::Measures;
use super::units::DieRef;
use crate::support::sorted::run_of;

const MAX_RANGES_SEARCHED: usize = 16;
const MIN_RAW_RANGE: u64 = 24;

/// Over `code`, a register points `offset` bytes into a `pointee`.
#[derive(Debug, Clone)]
pub(crate) struct RegisterVariable {
    pub code: Range<u64>,
    pub register: u8,
    pub pointee: Shape,
    pub offset: i32,
}

#[derive(Debug, Clone)]
pub(crate) struct StackVariable {
    pub code: Range<u64>,
    pub base: FrameBase,
    pub offset: i32,
    pub object: Object,
}

/// Each list is in the order of addresses.
#[derive(Default)]
pub(crate) struct Variables {
    pub in_registers: Vec<RegisterVariable>,
    /// The registers that hold a pointer to a number, or the `void *` of an inlined function.
    pub raw_pointers: Vec<(Range<u64>, u8)>,
    /// Records, arrays, and pointers that lead to records.
    pub on_stack: Vec<StackVariable>,
    /// Whether a list of locations could not be read to its end.
    pub is_damaged: bool,
    measures: Measures,
}

impl Variables {
    pub fn is_raw_pointer(&self, register: u8, address: u64) -> bool {
        let all = &self.raw_pointers;
        let started = &all[..all.partition_point(|(code, _)| code.start <= address)];
        let mut recent = started.iter().rev().take(MAX_RANGES_SEARCHED);
        recent.any(|(code, own)| *own == register && code.contains(&address))
    }

    /// Refills the lists from the functions that start in `code`. `stack_registers` are the stack
    /// and frame pointers.
    pub fn read(
        &mut self,
        debug: &DebugInfo<'_>,
        code: impl Iterator<Item = Range<u64>>,
        stack_registers: [u8; 2],
    ) {
        self.in_registers.clear();
        self.on_stack.clear();
        self.raw_pointers.clear();
        self.is_damaged = false;
        // Every unit that uses an inline function describes the one copy that the linker kept.
        let pieces = code.map(|code| debug.functions_in(&code));
        let pieces = pieces.flat_map(|all| all.chunk_by(|a, b| a.start == b.start));
        let mut functions: Vec<_> = pieces.map(|copies| &copies[0]).collect();
        functions.sort_unstable_by_key(|function| (function.unit, function.position));
        functions.dedup_by_key(|function| (function.unit, function.position));
        for function in functions {
            let sites = &debug.types.indexes[function.unit as usize].variables;
            for site in run_of(sites, VariableSite::function, Some(function.position)) {
                let measure = self.measures.of(&debug.types, site.described_by);
                let object = Object::from(measure);
                let is_raw = object.is_pointer && (measure.is_scalar || site.is_inlined());
                if object.shape.is_some() || object.is_array || is_raw {
                    let variable = Variable {
                        debug,
                        function,
                        site,
                        object,
                        stack_registers,
                    };
                    self.is_damaged |= variable.read(self).is_err();
                }
            }
        }
        self.in_registers.sort_by_key(|it| it.code.start);
        self.raw_pointers.sort_by_key(|(code, _)| code.start);
        self.on_stack.sort_by_key(|it| it.code.start);
    }
}

struct Variable<'r, 'a> {
    debug: &'r DebugInfo<'a>,
    function: &'r Function,
    site: &'r VariableSite<'a>,
    object: Object,
    stack_registers: [u8; 2],
}

impl<'a> Variable<'_, 'a> {
    fn read(&self, found: &mut Variables) -> gimli::Result<()> {
        if let Some(expression) = self.site.location.exprloc_value() {
            self.add_in_scope(found, expression);
            return Ok(());
        }
        let (units, unit) = (&self.debug.types.units, self.function.unit);
        let (dwarf, own) = (units.dwarf(unit), units.unit(unit));
        let offset = dwarf.attr_locations_offset(own, self.site.location)?;
        let offset = offset.ok_or(gimli::Error::UnsupportedOffset)?;
        let (mut list, base) = (dwarf.locations(own, offset)?, self.function.frame_base);
        let mut is_empty = true;
        while let Some(entry) = list.next()? {
            is_empty = false;
            units.locate(unit, entry.data, base, |location, piece| {
                self.add(found, entry.range.begin..entry.range.end, location, piece);
            });
        }
        // An inlined load that was folded into another instruction leaves only an empty range.
        if is_empty && self.object.shape.is_none() && self.site.is_inlined() {
            let mut raw = dwarf.raw_locations(own, offset)?;
            while let Some(entry) = raw.next()? {
                if let RawLocListEntry::OffsetPair { data, .. }
                | RawLocListEntry::StartLength { data, .. }
                | RawLocListEntry::AddressOrOffsetPair { data, .. } = entry
                {
                    self.add_in_scope(found, data);
                }
            }
        }
        Ok(())
    }

    fn add_in_scope(&self, found: &mut Variables, expression: Expression<Reader<'a>>) {
        let (units, unit) = (&self.debug.types.units, self.function.unit);
        let base = self.function.frame_base;
        units.locate(unit, expression, base, |location, piece| {
            let offset = self.site.scope.map(|scope| scope.offset);
            let scope = offset.and_then(|offset| units.get(DieRef { unit, offset }));
            for code in scope.iter().flat_map(|it| units.ranges(unit, it.extent)) {
                self.add(found, code, location, piece);
            }
        });
    }

    /// Notes that the variable, or its piece at that offset, is at `location` over `code`.
    fn add(&self, found: &mut Variables, code: Range<u64>, location: Location, piece: Option<u32>) {
        let (object, records) = (self.object, &self.debug.records);
        if object.shape.is_none() && !object.is_array {
            if let Location::Register(register) = location {
                // The load may come a little after the code that is said to be the variable's.
                let end = code.end.max(code.start.saturating_add(MIN_RAW_RANGE));
                found.raw_pointers.push((code.start..end, register));
            }
            return;
        }
        let held = || match object.shape?.by_value() {
            Some(record) => records.held_at(record, piece.unwrap_or(0))?.typed(),
            None => object.shape?.pointee(),
        };
        let (register, pointee, offset) = match location {
            Location::Register(register) => (register, held(), 0),
            Location::Sum(register, added) => (register, held(), added.wrapping_neg()),
            Location::Memory(FrameBase::Register(register), added)
                if !self.stack_registers.contains(&register) =>
            {
                // A pointer that merely has a copy in some object says nothing of that object.
                let is_whole = piece.is_none() && !object.is_pointer;
                let pointee = object.shape.filter(|_| is_whole);
                (register, pointee, added.wrapping_neg())
            }
            Location::Memory(base, offset) if piece.is_none() => {
                return found.on_stack.push(StackVariable {
                    code,
                    base,
                    offset,
                    object,
                });
            }
            Location::Memory(..) | Location::Address(_) => return,
        };
        let is_useful = register != self.stack_registers[0] && !code.is_empty();
        if let Some(pointee) = pointee.filter(|_| is_useful) {
            found.in_registers.push(RegisterVariable {
                code,
                register,
                pointee,
                offset,
            });
        }
    }
}
