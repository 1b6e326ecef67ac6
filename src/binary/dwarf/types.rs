//! Merges the units' copies of each record, and follows type entries to sizes and shapes.

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::entries::is_record;
use super::index::{RecordSite, UnitIndex};
use super::records::{RecordId, Shape};
use super::units::{DieRef, Units};
use crate::support::graph::csr::Csr;
use crate::support::memo::Memo;

/// A longer chain of typedefs, qualifiers and pointers is taken for a cycle.
const MAX_CHAIN: usize = 64;
/// Larger sizes and offsets are taken for damage; the sum of two still fits 32 bits.
const MAX_BYTES: u64 = 1 << 30;

/// What the analysis needs to know of a type.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Measure {
    pub shape: Option<Shape>,
    pub size: Option<u32>,
    /// Leaves out what an embedded record needs.
    pub alignment: u32,
    /// The number of elements, if it is an array.
    pub count: Option<u32>,
    /// Whether it is a pointer, or an array of them.
    pub is_pointer: bool,
    /// Whether it is or leads to a record, be that only declared.
    pub is_record: bool,
    /// Whether it is or leads to a number.
    pub is_scalar: bool,
    pub is_float: bool,
    pub is_volatile: bool,
    pub is_atomic: bool,
}

pub(super) struct Types<'a> {
    pub units: Units<'a>,
    pub indexes: Vec<UnitIndex<'a>>,
    /// For each unit, those that import it.
    pub importers: Csr,
    /// For each record, its definitions. The first is the one that is read.
    pub definitions: Vec<Vec<DieRef>>,
}

impl<'a> Types<'a> {
    pub fn merge(units: Units<'a>, mut indexes: Vec<UnitIndex<'a>>) -> Self {
        name_by_typedefs(&units, &mut indexes);
        let importers = link_imports(&mut indexes);
        let mut definitions: Vec<Vec<_>> = Vec::new();
        let mut by_identity = FxHashMap::default();
        // `None` where different records share a name, so that a declaration is ambiguous.
        let mut by_name: FxHashMap<u64, Option<RecordId>> = FxHashMap::default();
        for (index, unit) in indexes.iter_mut().zip(0..) {
            for site in &mut index.records {
                let Some(fingerprint) = site.fingerprint else {
                    continue;
                };
                let name = site.name.map(|name| index.names[name as usize].hash);
                let id = *by_identity.entry((name, fingerprint)).or_insert_with(|| {
                    let id = RecordId(definitions.len() as u32);
                    definitions.push(Vec::new());
                    if let Some(name) = name {
                        by_name.insert(name, (!by_name.contains_key(&name)).then_some(id));
                    }
                    id
                });
                let offset = site.offset;
                definitions[id.0 as usize].push(DieRef { unit, offset });
                site.id = Some(id);
            }
        }
        for UnitIndex { records, names, .. } in &mut indexes {
            for site in records.iter_mut().filter(|site| site.id.is_none()) {
                let name = site.name.map(|name| names[name as usize].hash);
                site.id = name.and_then(|name| *by_name.get(&name)?);
            }
        }
        Self {
            units,
            indexes,
            importers,
            definitions,
        }
    }

    pub fn record_site(&self, at: DieRef) -> Option<&RecordSite> {
        let index = &self.indexes[at.unit as usize];
        Some(&index.records[index.record_at(at.offset)?])
    }

    pub fn record_id(&self, at: DieRef) -> Option<RecordId> {
        self.record_site(at)?.id
    }

    /// The type of a variable or of a function's result; `None` for any other entry.
    fn declared_type(&self, at: DieRef) -> Option<DieRef> {
        let die = self.units.get(at)?;
        match die.tag() {
            dw::DW_TAG_variable | dw::DW_TAG_formal_parameter | dw::DW_TAG_subprogram => die.type_,
            _ => None,
        }
    }

    /// Measures a type, or the type of a variable or of a function's result.
    pub fn measure(&self, start: DieRef) -> Measure {
        let mut measure = Measure::default();
        let (mut next, mut pointers, mut is_vector) = (Some(start), 0, false);
        for _ in 0..MAX_CHAIN {
            let Some((at, mut die)) = next.and_then(|at| Some((at, self.units.get(at)?))) else {
                break;
            };
            next = die.type_.or(die.origin);
            let (tag, is_outermost) = (die.tag(), pointers == 0);
            let element = match tag {
                dw::DW_TAG_pointer_type
                | dw::DW_TAG_reference_type
                | dw::DW_TAG_rvalue_reference_type => {
                    (pointers, measure.is_pointer) = (pointers + 1, true);
                    Some((8, 8))
                }
                dw::DW_TAG_array_type if is_outermost => {
                    let counts = self.dimensions(at).map(|count| count.unwrap_or(0));
                    let count = counts.fold(measure.count.unwrap_or(1).into(), u64::saturating_mul);
                    measure.count = Some(count.min(MAX_BYTES + 1) as u32);
                    is_vector = die.is_vector;
                    None
                }
                _ if die.is_stub() => None,
                _ if is_record(tag) => {
                    let record = self.record_id(at);
                    measure.shape = record.map(|record| Shape { record, pointers });
                    (next, measure.is_record) = (None, true);
                    // rustc states every alignment, and a record's own is added later.
                    die.alignment = None;
                    let defined = || {
                        self.units
                            .get(self.definitions[record?.0 as usize][0])?
                            .size
                    };
                    die.size.or_else(defined).map(|size| (size, 1))
                }
                dw::DW_TAG_base_type | dw::DW_TAG_enumeration_type if die.size.is_some() => {
                    (next, measure.is_scalar) = (None, true);
                    measure.is_float = die.is_float && is_outermost;
                    let parts = if die.is_complex { 2 } else { 1 };
                    die.size.map(|size| (size, size / parts))
                }
                dw::DW_TAG_ptr_to_member_type
                | dw::DW_TAG_unspecified_type
                | dw::DW_TAG_subroutine_type => {
                    let target = next.take().and_then(|target| self.units.get(target));
                    let is_method = target.is_some_and(|it| it.tag() == dw::DW_TAG_subroutine_type);
                    Some((if is_method { 16 } else { 8 }, 8))
                }
                dw::DW_TAG_typedef
                | dw::DW_TAG_template_alias
                | dw::DW_TAG_const_type
                | dw::DW_TAG_volatile_type
                | dw::DW_TAG_restrict_type
                | dw::DW_TAG_atomic_type
                | dw::DW_TAG_array_type
                | dw::DW_TAG_enumeration_type
                | dw::DW_TAG_variable
                | dw::DW_TAG_member
                | dw::DW_TAG_formal_parameter
                | dw::DW_TAG_subprogram => None,
                // A type of an unknown kind has no known size.
                _ => break,
            };
            if is_outermost {
                measure.is_atomic |= tag == dw::DW_TAG_atomic_type;
                measure.is_volatile |= tag == dw::DW_TAG_volatile_type;
                measure.alignment = measure.alignment.max(bounded(die.alignment).unwrap_or(1));
                if let Some((size, alignment)) = element {
                    measure.size = bounded(size.checked_mul(measure.count.unwrap_or(1).into()));
                    let natural = if is_vector {
                        measure.size.unwrap_or(1).min(64)
                    } else if measure.is_atomic && size.is_power_of_two() && size <= 16 {
                        size as u32
                    } else {
                        alignment.min(16) as u32
                    };
                    measure.alignment = measure.alignment.max(natural.next_power_of_two());
                }
            }
        }
        measure
    }

    /// The length of each dimension of an array type.
    pub fn dimensions(&self, array: DieRef) -> impl Iterator<Item = Option<u64>> + use<'a> {
        let ranges = self.units.children(array, &[dw::DW_TAG_subrange_type]);
        ranges.into_iter().flatten().map(|range| range.count)
    }
}

/// Remembers measures: inlined copies share their origin, and origins share their types.
#[derive(Default)]
pub(super) struct Measures {
    by_entry: Memo<DieRef, Measure>,
    by_type: Memo<DieRef, Measure>,
}

impl Measures {
    pub fn of(&mut self, types: &Types<'_>, at: DieRef) -> Measure {
        *self.by_entry.get(at, || {
            let at = types.declared_type(at).unwrap_or(at);
            *self.by_type.get(at, || types.measure(at))
        })
    }
}

/// Gives each nameless record the name of its first typedef, which `dwz` may put in another unit.
fn name_by_typedefs<'a>(units: &Units<'a>, indexes: &mut [UnitIndex<'a>]) {
    for unit in 0..indexes.len() {
        for (target, name, parent) in std::mem::take(&mut indexes[unit].typedefs) {
            let home = &indexes[target.unit as usize];
            if let Some(record) = home.record_at(target.offset)
                && home.records[record].name.is_none()
                && let Some(text) = units.string(unit as u32, name)
            {
                let path = indexes[unit].path(parent).into_iter().chain([text]);
                let home = &mut indexes[target.unit as usize];
                let name = path.fold(None, |outer, text| Some(home.add_name(text, outer)));
                home.records[record].name = name;
                home.records[record].is_named_by_typedef = true;
            }
        }
    }
}

/// Hands each unit's language down to what it imports, and gives the importers of each.
fn link_imports(indexes: &mut [UnitIndex<'_>]) -> Csr {
    let mut imports = Csr::default();
    for index in &*indexes {
        imports.push(index.imports.iter().copied());
    }
    let mut pending: Vec<_> = (0..indexes.len()).collect();
    while let Some(unit) = pending.pop() {
        for &part in imports.of(unit as u32) {
            if indexes[unit].language.is_some() && indexes[part as usize].language.is_none() {
                indexes[part as usize].language = indexes[unit].language;
                pending.push(part as usize);
            }
        }
    }
    // `dwz` also refers into units that nothing imports.
    let first = indexes.iter().find_map(|index| index.language);
    for index in indexes {
        index.language = index.language.or(first);
    }
    imports.reversed()
}

pub(super) fn bounded(bytes: Option<u64>) -> Option<u32> {
    bytes.and_then(|bytes| (bytes <= MAX_BYTES).then_some(bytes as u32))
}
