//! Where a function's typed variables live: in which register or stack slot, over which code.

use std::ops::Range;

use super::declarations::{Function, Object};
use super::index::{Scope, VariableSite};
use super::info::DebugInfo;
use super::locations::{FrameBase, Location};
use super::records::Shape;
use super::units::DieRef;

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
    /// Records, arrays, and pointers that lead to records.
    pub on_stack: Vec<StackVariable>,
    /// Whether a list of locations could not be read to its end.
    pub is_damaged: bool,
}

impl Variables {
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
        let (units, sites) = (&types.units, &types.indexes[unit as usize].variables);
        let owner = |site: &VariableSite<'_>| site.scope.map(|scope| scope.function);
        let first = sites.partition_point(|site| owner(site) < Some(function.position));
        let own = sites[first..]
            .iter()
            .take_while(|site| owner(site) == Some(function.position));
        for (site, &object) in own.zip(&self.debug.objects[unit as usize][first..]) {
            if object.shape.is_none() && !object.is_array {
                continue;
            }
            let Some(expression) = site.location.exprloc_value() else {
                self.found.is_damaged |= self.read_list(function, site, object).is_err();
                continue;
            };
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
    }

    fn read_list(
        &mut self,
        function: &Function,
        site: &VariableSite<'a>,
        object: Object,
    ) -> gimli::Result<()> {
        let (units, unit) = (&self.debug.types.units, function.unit);
        let list = units
            .dwarf(unit)
            .attr_locations(units.unit(unit), site.location)?;
        let mut list = list.ok_or(gimli::Error::UnsupportedOffset)?;
        while let Some(entry) = list.next()? {
            units.locate(unit, entry.data, function.frame_base, |location, piece| {
                self.add(entry.range.begin..entry.range.end, location, piece, object);
            });
        }
        Ok(())
    }

    /// Notes that `object`, or its piece at that offset, is at `location` over `code`.
    fn add(&mut self, code: Range<u64>, location: Location, piece: Option<u32>, object: Object) {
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
