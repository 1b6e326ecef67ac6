//! The types of a unit's variables and functions, and the addresses of its functions and globals.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::index::FunctionSite;
use super::locations::{FrameBase, Location};
use super::records::{RecordId, Shape};
use super::types::{Measure, Types};
use super::units::DieRef;

/// A variable, as a piece of memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Object {
    pub size: u32,
    pub shape: Option<Shape>,
    pub is_array: bool,
    /// Whether it is a pointer, or an array of them.
    pub is_pointer: bool,
    /// Whether it is or leads to a number.
    pub(super) is_scalar: bool,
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
    /// For each variable of the unit's index.
    pub objects: Vec<Object>,
    pub globals: Vec<(u64, Object)>,
    pub functions: Vec<Function>,
    pub prototypes: Vec<(&'a [u8], Signature)>,
}

impl<'a> Declarations<'a> {
    pub fn of(
        types: &Types<'a>,
        unit: u32,
        is_code: impl Fn(u64) -> bool,
        is_import: impl Fn(&[u8]) -> bool,
    ) -> Self {
        let (units, index) = (&types.units, &types.indexes[unit as usize]);
        let (mut by_entry, mut by_type) = (FxHashMap::default(), FxHashMap::default());
        // Inlined copies share their origin, and origins share their types.
        let mut measure = |at: DieRef| -> Measure {
            *by_entry.entry(at).or_insert_with(|| {
                let type_ = types.declared_type(at).unwrap_or(at);
                *by_type.entry(type_).or_insert_with(|| types.measure(type_))
            })
        };
        let mut signature = |site: &FunctionSite<'_>| {
            // Line tables alone name no types, and then every function looks as if it took nothing.
            if index.parameters.is_empty() && index.records.is_empty() {
                return Signature {
                    returns_pointer: true,
                    ..Signature::default()
                };
            }
            let result = site.described_by.map(&mut measure).unwrap_or_default();
            let parameters =
                &index.parameters[site.parameters.start as usize..site.parameters.end as usize];
            Signature::of(
                result,
                parameters.iter().map(|&at| measure(at)),
                site.is_variadic,
            )
        };
        let mut found = Self::default();
        for (site, position) in index.functions.iter().zip(0..) {
            if let Some(symbol) = site.declared.filter(|symbol| is_import(symbol)) {
                found.prototypes.push((symbol, signature(site)));
            }
            let frame_base = site
                .frame_base
                .and_then(|base| units.frame_base(unit, base));
            // The addresses of a function that the linker dropped count from zero.
            let starts = units.ranges(unit, site.extent).map(|range| range.start);
            for start in starts.filter(|&start| start != 0 && is_code(start)) {
                let signature = signature(site);
                found.functions.push(Function {
                    start,
                    unit,
                    position,
                    frame_base,
                    signature,
                });
            }
        }
        found.objects.reserve(index.variables.len());
        for site in &index.variables {
            let measure = measure(site.described_by);
            let object = Object {
                size: measure.size.unwrap_or(0),
                shape: measure.shape,
                is_array: measure.count.is_some(),
                is_pointer: measure.is_pointer,
                is_scalar: measure.is_scalar,
            };
            found.objects.push(object);
            let Some(expression) = site.location.exprloc_value() else {
                continue;
            };
            units.locate(unit, expression, None, |location, piece| {
                if let (Location::Address(address @ 1..), None) = (location, piece) {
                    found.globals.push((address, object));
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
