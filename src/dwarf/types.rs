//! Merges the units' copies of each record, and follows type entries to sizes and shapes.

use gimli::constants as dw;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::index::{UnitIndex, is_record};
use super::records::{
    MAX_NESTING, Member, MemberKind, Record, RecordId, RecordKind, Records, Shape,
};
use super::units::{Die, DieRef, Units};

/// A longer chain of typedefs, qualifiers and pointers is taken for a cycle.
pub(super) const MAX_CHAIN: usize = 64;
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
}

pub(super) struct Types<'a> {
    pub units: Units<'a>,
    pub indexes: Vec<UnitIndex<'a>>,
    /// For each unit, the record that each of its record entries stands for.
    ids: Vec<Vec<Option<RecordId>>>,
    /// The first definition of each record: its unit, and its position in that unit's index.
    definitions: Vec<(u32, usize)>,
}

impl<'a> Types<'a> {
    pub fn merge(units: Units<'a>, indexes: Vec<UnitIndex<'a>>) -> Self {
        let mut definitions = Vec::new();
        let mut by_identity = FxHashMap::default();
        // `None` where different records share a name, so that a declaration is ambiguous.
        let mut by_name: FxHashMap<u64, Option<RecordId>> = FxHashMap::default();
        let name_of = |index: &UnitIndex<'_>, site: usize| {
            index.records[site]
                .name
                .map(|n| index.names[n as usize].hash)
        };
        let mut ids: Vec<Vec<_>> = Vec::new();
        for (index, unit) in indexes.iter().zip(0..) {
            let define = |site: usize| {
                let name = name_of(index, site);
                let entry = by_identity.entry((name, index.records[site].fingerprint?));
                Some(*entry.or_insert_with(|| {
                    let id = RecordId(definitions.len() as u32);
                    definitions.push((unit, site));
                    if let Some(name) = name {
                        by_name
                            .entry(name)
                            .and_modify(|only| *only = None)
                            .or_insert(Some(id));
                    }
                    id
                }))
            };
            ids.push((0..index.records.len()).map(define).collect());
        }
        for (index, ids) in indexes.iter().zip(&mut ids) {
            for (site, id) in ids.iter_mut().enumerate().filter(|(_, id)| id.is_none()) {
                *id = name_of(index, site).and_then(|name| *by_name.get(&name)?);
            }
        }
        Self {
            units,
            indexes,
            ids,
            definitions,
        }
    }

    pub fn record_id(&self, at: DieRef) -> Option<RecordId> {
        self.ids[at.unit as usize][self.indexes[at.unit as usize].record_at(at.offset)?]
    }

    /// Measures a type, or the type of a variable or of a function's result.
    pub fn measure(&self, start: DieRef) -> Measure {
        let mut measure = Measure::default();
        let (mut next, mut pointers, mut is_vector) = (Some(start), 0, false);
        for _ in 0..MAX_CHAIN {
            let Some((at, (tag, mut die))) = next.and_then(|at| Some((at, self.units.get(at)?)))
            else {
                break;
            };
            next = die.type_.or(die.origin);
            let is_outermost = pointers == 0;
            let element = match tag {
                dw::DW_TAG_pointer_type
                | dw::DW_TAG_reference_type
                | dw::DW_TAG_rvalue_reference_type => {
                    pointers += 1;
                    Some((8, 8))
                }
                dw::DW_TAG_array_type if is_outermost => {
                    let counts = self
                        .dimensions(at)
                        .into_iter()
                        .map(|count| count.unwrap_or(0));
                    let count = counts.fold(measure.count.unwrap_or(1).into(), u64::saturating_mul);
                    measure.count = Some(count.min(MAX_BYTES + 1) as u32);
                    is_vector = die.is_vector;
                    None
                }
                _ if is_record(tag) && die.size.is_none() && die.origin.is_some() => None,
                _ if is_record(tag) => {
                    let record = self.record_id(at);
                    measure.shape = record.map(|record| Shape { record, pointers });
                    next = None;
                    // rustc states every alignment, and a record's own is added later.
                    die.alignment = None;
                    die.size
                        .or_else(|| self.definition(record?)?.1.size)
                        .map(|size| (size, 1))
                }
                dw::DW_TAG_base_type | dw::DW_TAG_enumeration_type if die.size.is_some() => {
                    next = None;
                    die.size
                        .map(|size| (size, if die.is_complex { size / 2 } else { size }))
                }
                dw::DW_TAG_ptr_to_member_type
                | dw::DW_TAG_unspecified_type
                | dw::DW_TAG_subroutine_type => {
                    let target = next.take().and_then(|target| self.units.get(target));
                    let is_method =
                        target.is_some_and(|(tag, _)| tag == dw::DW_TAG_subroutine_type);
                    Some((if is_method { 16 } else { 8 }, 8))
                }
                _ => None,
            };
            if is_outermost {
                measure.alignment = measure.alignment.max(bounded(die.alignment).unwrap_or(1));
                if let Some((size, alignment)) = element {
                    measure.size = bounded(size.checked_mul(measure.count.unwrap_or(1).into()));
                    let natural = if is_vector {
                        measure.size.unwrap_or(1).min(64)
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
    pub fn dimensions(&self, array: DieRef) -> Vec<Option<u64>> {
        let ranges = self
            .units
            .children(array, |tag| tag == dw::DW_TAG_subrange_type)
            .unwrap_or_default();
        ranges.iter().map(|(_, range)| range.count).collect()
    }

    pub fn records(&self) -> Records<'a> {
        let ids = (0..self.definitions.len() as u32).into_par_iter();
        let mut records: Vec<_> = ids.map(|id| self.record(RecordId(id))).collect();
        let mut is_done = vec![false; records.len()];
        for record in 0..records.len() {
            add_embedded_alignments(&mut records, &mut is_done, record, 4 * MAX_NESTING);
        }
        Records(records)
    }

    fn definition_site(&self, id: RecordId) -> DieRef {
        let (unit, site) = self.definitions[id.0 as usize];
        DieRef {
            unit,
            offset: self.indexes[unit as usize].records[site].offset,
        }
    }

    fn definition(&self, id: RecordId) -> Option<(gimli::DwTag, Die<'a>)> {
        self.units.get(self.definition_site(id))
    }

    fn record(&self, id: RecordId) -> Record<'a> {
        let (unit, site) = self.definitions[id.0 as usize];
        let index = &self.indexes[unit as usize];
        let (tag, die) = self
            .definition(id)
            .unwrap_or((dw::DW_TAG_structure_type, Die::default()));
        let size = bounded(die.size).unwrap_or(0);
        let wanted = |tag| {
            matches!(
                tag,
                dw::DW_TAG_member | dw::DW_TAG_inheritance | dw::DW_TAG_variant_part
            )
        };
        let mut children = self
            .units
            .children(self.definition_site(id), wanted)
            .unwrap_or_default();
        children.retain(|(_, child)| !child.is_declaration);
        let kind = match tag {
            _ if children
                .iter()
                .any(|(tag, _)| *tag == dw::DW_TAG_variant_part) =>
            {
                RecordKind::Variants
            }
            dw::DW_TAG_union_type => RecordKind::Union,
            dw::DW_TAG_class_type => RecordKind::Class,
            _ => RecordKind::Struct,
        };
        let mut members: Vec<_> = children
            .iter()
            .filter_map(|(tag, child)| self.member(unit, *tag, child))
            .collect();
        members.retain(|(member, _)| member.end() <= size);
        members.sort_by_key(|(member, _)| member.offset);
        // clang leaves out a class that another library defines; its member fills the room it has.
        let mut end = size;
        for (member, is_measured) in members.iter_mut().rev() {
            if !*is_measured {
                member.size = end - member.offset;
                member.alignment = 1 << (member.offset | member.size | 8).trailing_zeros();
            }
            end = member.offset;
        }
        Record {
            name: index.records[site]
                .name
                .map(|name| index.qualified_name(name)),
            is_named_by_typedef: index.records[site].is_named_by_typedef,
            kind,
            is_rust: index.is_rust,
            size,
            alignment: bounded(die.alignment).unwrap_or(1),
            is_aligned_explicitly: die.alignment.is_some(),
            is_incomplete: members.len() < children.len(),
            members: members.into_iter().map(|(member, _)| member).collect(),
            file: die.file.and_then(|file| self.units.file(unit, file)),
            source: self.units.unit(unit).name.map(|name| name.slice()),
        }
    }

    /// The member, and whether its size is known.
    fn member(&self, unit: u32, tag: gimli::DwTag, die: &Die<'a>) -> Option<(Member<'a>, bool)> {
        if die.has_computed_offset || tag == dw::DW_TAG_variant_part {
            return None;
        }
        let measure = die
            .type_
            .map(|type_| self.measure(type_))
            .unwrap_or_default();
        let name = self.units.string(unit, die.name);
        let (mut offset, mut size) = (bounded(die.offset.or(Some(0)))?, measure.size.unwrap_or(0));
        let kind = if let Some(width) = bounded(die.bit_size) {
            let from_top = |top: i64| {
                let storage_end = 8 * i64::from(offset + bounded(die.size).unwrap_or(size));
                u64::try_from((storage_end - i64::from(width)).checked_sub(top)?).ok()
            };
            let first = die
                .data_bit_offset
                .or_else(|| from_top(die.bit_offset?))
                .unwrap_or(8 * u64::from(offset));
            offset = bounded(Some(first / 8))?;
            size = ((first % 8) as u32 + width).div_ceil(8);
            MemberKind::BitField(width)
        } else if tag == dw::DW_TAG_inheritance {
            MemberKind::Base
        } else if die.is_artificial && name.is_some_and(|name| name.starts_with(b"_vptr")) {
            MemberKind::VtablePointer
        } else {
            measure.count.map_or(MemberKind::Plain, MemberKind::Array)
        };
        let alignment = measure.alignment.max(bounded(die.alignment).unwrap_or(1));
        let is_aligned_explicitly = die.alignment.is_some();
        let (shape, type_) = (measure.shape, die.type_);
        Some((
            Member {
                name,
                kind,
                offset,
                size,
                alignment,
                is_aligned_explicitly,
                shape,
                type_,
            },
            measure.size.is_some(),
        ))
    }
}

fn bounded(bytes: Option<u64>) -> Option<u32> {
    bytes
        .filter(|&bytes| bytes <= MAX_BYTES)
        .map(|bytes| bytes as u32)
}

/// Raises the alignment of a record and its members to that of the records within them.
fn add_embedded_alignments(
    records: &mut [Record<'_>],
    is_done: &mut [bool],
    id: usize,
    depth_left: usize,
) {
    if depth_left == 0 || std::mem::replace(&mut is_done[id], true) {
        return;
    }
    let mut natural = 1;
    for position in 0..records[id].members.len() {
        if let Some(RecordId(inner)) = records[id].members[position].embedded() {
            add_embedded_alignments(records, is_done, inner as usize, depth_left - 1);
            let inner = records[inner as usize].alignment;
            let member = &mut records[id].members[position];
            member.alignment = member.alignment.max(inner);
        }
        natural = natural.max(records[id].members[position].alignment);
    }
    let record = &mut records[id];
    record.is_aligned_explicitly &= record.alignment > natural;
    // DWARF does not say that a record is packed; a member or a size out of step does.
    let whole = record
        .members
        .iter()
        .filter(|member| !matches!(member.kind, MemberKind::BitField(_)));
    let misplaced = whole.filter(|member| member.offset % member.alignment != 0);
    let limit = misplaced.fold(record.size | natural, |bits, member| bits | member.offset);
    record.alignment = record.alignment.max(1 << limit.trailing_zeros());
}
