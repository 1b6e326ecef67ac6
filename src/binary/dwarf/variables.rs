//! Where a function's typed variables live: in which register or stack slot, over which code.

use std::ops::Range;

use super::declarations::{Function, Object};
use super::index::VariableSite;
use super::info::DebugInfo;
use super::locations::{FrameBase, Location};
use super::records::Shape;
use super::units::DieRef;

const MAX_MEMBERS_SEARCHED: usize = 64;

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
    /// Whether no part of the variable ever lives anywhere else.
    pub is_home: bool,
}

/// Each list is in the order of addresses.
#[derive(Default)]
pub(crate) struct Variables {
    pub in_registers: Vec<RegisterVariable>,
    pub on_stack: Vec<StackVariable>,
}

impl Variables {
    /// Refills the lists from the functions that start in `code`. `stack_registers` are the stack
    /// and frame pointers.
    pub fn read(&mut self, debug: &DebugInfo<'_>, code: &[Range<u64>], stack_registers: [u8; 2]) {
        self.in_registers.clear();
        self.on_stack.clear();
        // Every unit that uses an inline function describes the one copy that the linker kept.
        let pieces = code
            .iter()
            .flat_map(|code| debug.functions_in(code).chunk_by(|a, b| a.start == b.start));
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

impl Reader<'_, '_> {
    fn read(&mut self, function: &Function) {
        let (types, unit) = (&self.debug.types, function.unit);
        let (units, sites) = (&types.units, &types.indexes[unit as usize].variables);
        let owner = |site: &VariableSite<'_>| site.scope.map(|scope| scope.function);
        let first = sites.partition_point(|site| owner(site) < Some(function.position));
        let own = sites[first..]
            .iter()
            .take_while(|site| owner(site) == Some(function.position));
        let is_optimised = own
            .clone()
            .any(|site| site.location.exprloc_value().is_none());
        for (site, &object) in own.zip(&self.debug.objects[unit as usize][first..]) {
            if let Some(expression) = site.location.exprloc_value() {
                let is_home = !is_optimised || !self.may_be_split(object);
                units.locate(unit, expression, function.frame_base, |location, piece| {
                    let is_useful =
                        object.shape.is_some() || matches!(location, Location::Memory(..));
                    let scope = site.scope.filter(|_| is_useful);
                    let entry = scope.and_then(|scope| {
                        units.get(DieRef {
                            unit,
                            offset: scope.offset,
                        })
                    });
                    for code in entry
                        .iter()
                        .flat_map(|(_, scope)| units.ranges(unit, scope.extent))
                    {
                        self.add(code, location, piece, object, is_home);
                    }
                });
            } else if object.shape.is_some()
                && let Ok(Some(mut list)) =
                    units.dwarf.attr_locations(units.unit(unit), site.location)
            {
                while let Ok(Some(entry)) = list.next() {
                    units.locate(unit, entry.data, function.frame_base, |location, piece| {
                        self.add(
                            entry.range.begin..entry.range.end,
                            location,
                            piece,
                            object,
                            false,
                        );
                    });
                }
            }
        }
    }

    /// An optimiser may keep some members of a struct in registers, and DWARF does not say so.
    fn may_be_split(&self, object: Object) -> bool {
        let record = object
            .shape
            .and_then(Shape::by_value)
            .filter(|_| !object.is_volatile);
        record.is_some_and(|record| {
            !self.debug.records[record]
                .members
                .iter()
                .take(MAX_MEMBERS_SEARCHED)
                .any(|member| member.is_volatile)
        })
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
            } => self.debug.records.pointee_at(record, piece.unwrap_or(0)),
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
}
