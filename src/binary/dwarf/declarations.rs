//! The types and addresses of a unit's functions and globals.

use smallvec::SmallVec;

use super::index::FunctionSite;
use super::locations::{FrameBase, Location};
use super::records::{RecordId, Shape};
use super::types::{Measure, Measures, Types};

/// A variable, as a piece of memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Object {
    pub size: u32,
    pub shape: Option<Shape>,
    pub is_array: bool,
    /// Whether it is a pointer, or an array of them.
    pub is_pointer: bool,
}

impl From<Measure> for Object {
    fn from(measure: Measure) -> Self {
        Self {
            size: measure.size.unwrap_or(0),
            shape: measure.shape,
            is_array: measure.count.is_some(),
            is_pointer: measure.is_pointer,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Signature {
    /// At most how many words of integer arguments it takes; `None` if any number.
    pub arity: Option<u8>,
    /// Whether its result may be a pointer.
    pub returns_pointer: bool,
    /// What its result points to.
    pub pointee: Option<Shape>,
    /// What its parameters and its result are, or lead to.
    pub records: SmallVec<[RecordId; 4]>,
}

/// One piece of a function's code.
pub(super) struct Function {
    pub start: u64,
    pub unit: u32,
    /// In the unit's index.
    pub position: u32,
    pub frame_base: Option<FrameBase>,
    pub signature: Signature,
}

#[derive(Default)]
pub(super) struct Declarations<'a> {
    pub globals: Vec<(u64, Object)>,
    pub functions: Vec<Function>,
    pub prototypes: Vec<(&'a [u8], Signature)>,
}

impl<'a> Declarations<'a> {
    pub fn of(
        types: &Types<'a>,
        measures: &mut Measures,
        unit: u32,
        is_code: impl Fn(u64) -> bool,
        is_import: impl Fn(&[u8]) -> bool,
    ) -> Self {
        let (units, index) = (&types.units, &types.indexes[unit as usize]);

        let mut measure = |at| measures.of(types, at);
        let mut signature = |site: &FunctionSite<'_>| {
            // Line tables alone name no types, and then every function looks as if it took nothing.
            if index.parameters.is_empty() && index.records.is_empty() {
                return Signature {
                    returns_pointer: true,
                    ..Signature::default()
                };
            }
            let result = site.described_by.map(&mut measure).unwrap_or_default();
            let own = site.parameters.start as usize..site.parameters.end as usize;
            let parameters = index.parameters[own].iter().map(|&at| measure(at));
            Signature::of(result, parameters, site.is_variadic)
        };
        let mut found = Self::default();
        for (site, position) in index.functions.iter().zip(0..) {
            if let Some(symbol) = site.declared.filter(|symbol| is_import(symbol)) {
                found.prototypes.push((symbol, signature(site)));
            }
            let frame_base = units.frame_base(unit, site.frame_base);
            // The addresses of a function that the linker dropped count from zero.
            let starts = units.ranges(unit, site.extent).map(|range| range.start);
            for start in starts.filter(|&start| start != 0 && is_code(start)) {
                found.functions.push(Function {
                    start,
                    unit,
                    position,
                    frame_base,
                    signature: signature(site),
                });
            }
        }
        for site in &index.variables {
            let Some(expression) = site.location.exprloc_value() else {
                continue;
            };
            units.locate(unit, expression, None, |location, piece| {
                if let (Location::Address(address @ 1..), None) = (location, piece) {
                    found
                        .globals
                        .push((address, measure(site.described_by).into()));
                }
            });
        }
        found
    }
}

impl Signature {
    fn of(result: Measure, parameters: impl Iterator<Item = Measure>, is_variadic: bool) -> Self {
        // A record may be returned through a hidden parameter.
        let mut words = u8::from(result.is_record && !result.is_pointer);
        let mut records = SmallVec::from_iter(result.shape.map(|shape| shape.record));
        for parameter in parameters {
            records.extend(parameter.shape.map(|shape| shape.record));
            words = words.saturating_add(match parameter.size {
                _ if parameter.is_float => 0,
                Some(..=8) => 1,
                _ => 2,
            });
        }
        Self {
            arity: (!is_variadic).then_some(words),
            returns_pointer: result.is_pointer,
            pointee: result.shape.and_then(Shape::pointee),
            records,
        }
    }
}
