//! Where a function's typed variables live: in which register or stack slot, over which code.

use std::ops::Range;

use gimli::{Expression, RawLocListEntry};

use super::declarations::{Function, Object};
use super::index::{Scope, VariableSite};
use super::info::DebugInfo;
use super::locations::{FrameBase, Location};
use super::records::Shape;
use super::units::DieRef;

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
}

impl Variables {
    pub fn is_raw_pointer(&self, register: u8, address: u64) -> bool {
        let started = self
            .raw_pointers
            .partition_point(|(code, _)| code.start <= address);
        let mut recent = self.raw_pointers[..started]
            .iter()
            .rev()
            .take(MAX_RANGES_SEARCHED);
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
        let pieces = code.flat_map(|code| {
            debug
                .functions_in(&code)
                .chunk_by(|a, b| a.start == b.start)
        });
        let mut functions: Vec<_> = pieces.map(|copies| &copies[0]).collect();
        functions.sort_unstable_by_key(|function| (function.unit, function.position));
        functions.dedup_by_key(|function| (function.unit, function.position));
        let mut reader = Reader {
            debug,
            stack_registers,
            found: self,
        };
        functions
            .into_iter()
            .for_each(|function| reader.read(function));
        self.in_registers
            .sort_by_key(|variable| variable.code.start);
        self.raw_pointers.sort_by_key(|(code, _)| code.start);
        self.on_stack.sort_by_key(|variable| variable.code.start);
    }
}

struct Reader<'r, 'a> {
    debug: &'r DebugInfo<'a>,
    stack_registers: [u8; 2],
    found: &'r mut Variables,
}

impl<'a> Reader<'_, 'a> {
    fn read(&mut self, function: &Function) {
        let (types, unit) = (&self.debug.types, function.unit);
        let sites = &types.indexes[unit as usize].variables;
        let owner = |site: &VariableSite<'_>| site.scope.map(|scope| scope.function);
        let first = sites.partition_point(|site| owner(site) < Some(function.position));
        let own = sites[first..]
            .iter()
            .take_while(|site| owner(site) == Some(function.position));
        for (site, &object) in own.zip(&self.debug.objects[unit as usize][first..]) {
            let is_raw = object.is_pointer
                && (object.is_scalar || site.scope.is_some_and(|scope| scope.is_inlined));
            if object.shape.is_none() && !object.is_array && !is_raw {
                continue;
            }
            if let Some(expression) = site.location.exprloc_value() {
                self.add_in_scope(function, site, expression, object);
            } else {
                self.found.is_damaged |= self.read_list(function, site, object).is_err();
            }
        }
    }

    fn add_in_scope(
        &mut self,
        function: &Function,
        site: &VariableSite<'a>,
        expression: Expression<super::Reader<'a>>,
        object: Object,
    ) {
        let (units, unit) = (&self.debug.types.units, function.unit);
        units.locate(unit, expression, function.frame_base, |location, piece| {
            let entry = site
                .scope
                .and_then(|Scope { offset, .. }| units.get(DieRef { unit, offset }));
            for code in entry
                .iter()
                .flat_map(|(_, scope)| units.ranges(unit, scope.extent))
            {
                self.add(code, location, piece, object);
            }
        });
    }

    fn read_list(
        &mut self,
        function: &Function,
        site: &VariableSite<'a>,
        object: Object,
    ) -> gimli::Result<()> {
        let (units, unit) = (&self.debug.types.units, function.unit);
        let (dwarf, own) = (units.dwarf(unit), units.unit(unit));
        let offset = dwarf.attr_locations_offset(own, site.location)?;
        let offset = offset.ok_or(gimli::Error::UnsupportedOffset)?;
        let mut list = dwarf.locations(own, offset)?;
        let mut is_empty = true;
        while let Some(entry) = list.next()? {
            is_empty = false;
            units.locate(unit, entry.data, function.frame_base, |location, piece| {
                self.add(entry.range.begin..entry.range.end, location, piece, object);
            });
        }
        // An inlined load that was folded into another instruction leaves only an empty range.
        if is_empty && object.shape.is_none() && site.scope.is_some_and(|scope| scope.is_inlined) {
            let mut raw = dwarf.raw_locations(own, offset)?;
            while let Some(entry) = raw.next()? {
                if let RawLocListEntry::OffsetPair { data, .. }
                | RawLocListEntry::StartLength { data, .. }
                | RawLocListEntry::AddressOrOffsetPair { data, .. } = entry
                {
                    self.add_in_scope(function, site, data, object);
                }
            }
        }
        Ok(())
    }

    /// Notes that `object`, or its piece at that offset, is at `location` over `code`.
    fn add(&mut self, code: Range<u64>, location: Location, piece: Option<u32>, object: Object) {
        if object.shape.is_none() && !object.is_array {
            if let Location::Register(register) = location {
                // The load may come a little after the code that is said to be the variable's.
                let end = code.end.max(code.start.saturating_add(MIN_RAW_RANGE));
                self.found.raw_pointers.push((code.start..end, register));
            }
            return;
        }
        let held = || match object.shape? {
            Shape {
                record,
                pointers: 0,
            } => self
                .debug
                .records
                .held_at(record, piece.unwrap_or(0))?
                .typed(),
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
                    // A pointer that merely has a copy in some object says nothing of that object.
                    object
                        .shape
                        .filter(|_| piece.is_none() && !object.is_pointer),
                    added.wrapping_neg(),
                )
            }
            Location::Memory(base, offset) if piece.is_none() => {
                return self.found.on_stack.push(StackVariable {
                    code,
                    base,
                    offset,
                    object,
                });
            }
            Location::Memory(..) | Location::Address(_) => return,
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
}
