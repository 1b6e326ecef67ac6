//! The types of a unit's variables and functions, and the addresses of its functions and globals.

use rustc_hash::FxHashMap;

use super::locations::{FrameBase, Location};
use super::records::Shape;
use super::types::{Measure, Types};
use super::units::DieRef;

/// A variable, as a piece of memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Object {
    pub(super) variable: DieRef,
    pub size: u32,
    pub shape: Option<Shape>,
    pub is_array: bool,
    pub(super) is_volatile: bool,
}

/// The result of a function.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Returned {
    pub pointee: Option<Shape>,
    /// How many registers of it may hold a pointer: at most two.
    pub words: u8,
}

/// One piece of a function's code.
#[derive(Clone, Copy)]
pub(super) struct Function {
    pub start: u64,
    pub unit: u32,
    /// In the unit's index.
    pub position: u32,
    pub frame_base: Option<FrameBase>,
    pub result: Returned,
}

#[derive(Default)]
pub(super) struct Declarations {
    /// For each variable of the unit's index.
    pub objects: Vec<Object>,
    pub globals: Vec<(u64, Object)>,
    pub functions: Vec<Function>,
}

impl Declarations {
    pub fn of(types: &Types<'_>, unit: u32, is_code: impl Fn(u64) -> bool) -> Self {
        let (units, index) = (&types.units, &types.indexes[unit as usize]);
        let (mut by_entry, mut by_type) = (FxHashMap::default(), FxHashMap::default());
        // Inlined copies share their origin, and origins share their types.
        let mut measure = |at: DieRef| -> Measure {
            *by_entry.entry(at).or_insert_with(|| {
                let type_ = types.declared_type(at).unwrap_or(at);
                *by_type.entry(type_).or_insert_with(|| types.measure(type_))
            })
        };
        let mut found = Self::default();
        for (site, position) in index.functions.iter().zip(0..) {
            let result = site.described_by.map(&mut measure);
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
            let frame_base = site
                .frame_base
                .and_then(|base| units.frame_base(unit, base));
            // The addresses of a function that the linker dropped count from zero.
            let starts = units.ranges(unit, site.extent).map(|range| range.start);
            let starts = starts.filter(|&start| start != 0 && is_code(start));
            found.functions.extend(starts.map(|start| Function {
                start,
                unit,
                position,
                frame_base,
                result,
            }));
        }
        found.objects.reserve(index.variables.len());
        for site in &index.variables {
            let Measure {
                shape,
                size,
                count,
                is_volatile,
                ..
            } = measure(site.described_by);
            let object = Object {
                variable: site.at,
                size: size.unwrap_or(0),
                shape,
                is_array: count.is_some(),
                is_volatile,
            };
            found.objects.push(object);
            let Some(expression) = site.location.exprloc_value() else {
                continue;
            };
            units.locate(unit, expression, None, |location, piece| {
                if let (Location::Address(address), None) = (location, piece) {
                    found.globals.push((address, object));
                }
            });
        }
        found
    }
}
