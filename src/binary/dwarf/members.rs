//! Reads each record in full: its members, their places and their alignments.

use gimli::constants as dw;
use rayon::prelude::*;

use super::records::{MAX_NESTING, Member, MemberKind, Record, RecordId, RecordKind, Records};
use super::types::{Types, bounded};
use super::units::Die;

impl<'a> Types<'a> {
    pub fn records(&self) -> Records<'a> {
        let ids = (0..self.definitions.len() as u32).into_par_iter();
        let mut records: Vec<_> = ids.map(|id| self.record(RecordId(id))).collect();
        let mut is_done = vec![false; records.len()];
        for record in 0..records.len() {
            add_embedded_alignments(&mut records, &mut is_done, record, 4 * MAX_NESTING);
        }
        Records(records)
    }

    fn record(&self, id: RecordId) -> Record<'a> {
        let (unit, site) = self.definitions[id.0 as usize][0];
        let index = &self.indexes[unit as usize];
        let site = &index.records[site as usize];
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
            name: site.name.map(|name| index.qualified_name(name)),
            is_named_by_typedef: site.is_named_by_typedef,
            kind,
            is_rust: index.is_rust,
            size,
            alignment: bounded(die.alignment).unwrap_or(1),
            is_aligned_explicitly: die.alignment.is_some(),
            is_incomplete: members.len() < children.len(),
            members: members.into_iter().map(|(member, _)| member).collect(),
            file: die.file.and_then(|file| self.units.file(unit, file)),
        }
    }

    /// The member, and whether its size is known.
    fn member(&self, unit: u32, tag: gimli::DwTag, die: &Die<'a>) -> Option<(Member<'a>, bool)> {
        if die.has_computed_offset || tag == dw::DW_TAG_variant_part {
            return None;
        }
        let (measure, name) = (self.measure(die.type_?), self.units.string(unit, die.name));
        if name.is_none() && die.name.is_some() {
            return None;
        }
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
                is_volatile: measure.is_volatile,
                type_,
            },
            measure.size.is_some(),
        ))
    }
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
    for position in 0..records[id].members.len() {
        if let Some(RecordId(inner)) = records[id].members[position].embedded() {
            add_embedded_alignments(records, is_done, inner as usize, depth_left - 1);
            let Record {
                alignment,
                is_incomplete,
                ..
            } = records[inner as usize];
            let member = &mut records[id].members[position];
            member.alignment = member.alignment.max(alignment);
            // The virtual bases of a base lie at the end of the whole.
            let lacks_bases = is_incomplete && member.kind == MemberKind::Base;
            records[id].is_incomplete |= lacks_bases;
        }
    }
    let record = &mut records[id];
    if !record.is_rust && record.kind != RecordKind::Union {
        add_unstated_alignments(record);
    }
    let natural = record
        .members
        .iter()
        .map(|member| member.alignment)
        .max()
        .unwrap_or(1);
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

/// Strict DWARF 4 cannot state an alignment; a hole that nothing else explains betrays it.
fn add_unstated_alignments(record: &mut Record<'_>) {
    let (mut end, mut follows_bits) = (0u32, false);
    for member in &mut record.members {
        let is_bits = matches!(member.kind, MemberKind::BitField(_));
        let hole = member.offset.saturating_sub(end);
        let needed = (hole + 1).next_power_of_two();
        if hole >= member.alignment
            && (member.offset | record.size).is_multiple_of(needed)
            && !is_bits
            && !follows_bits
        {
            (member.alignment, member.is_aligned_explicitly) = (needed, true);
        }
        (end, follows_bits) = (end.max(member.end()), is_bits);
    }
}
