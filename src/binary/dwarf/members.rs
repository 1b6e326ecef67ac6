//! Reads each record in full: its members, their places and their alignments.

use gimli::constants as dw;
use rayon::prelude::*;

use super::entries::Die;
use super::records::{
    Access, Language, MAX_NESTING, Member, MemberKind, Record, RecordId, RecordKind, Records,
    Spacing,
};
use super::types::{Types, bounded};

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
        let children = self.units.children(self.definition_site(id), wanted);
        let is_damaged = children.is_none() || bounded(die.size).is_none();
        let mut children = children.unwrap_or_default();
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
        let member = |(tag, child): &(_, Die<'a>)| {
            // DWARF 2 has the defaults of a struct for members, and of a class for bases.
            let is_private = match self.units.unit(unit).header.version() {
                2 => *tag == dw::DW_TAG_inheritance,
                _ => kind == RecordKind::Class,
            };
            let default = if is_private {
                Access::Private
            } else {
                Access::Public
            };
            self.member(unit, *tag, child, child.access.unwrap_or(default))
        };
        let mut members: Vec<_> = children.iter().filter_map(member).collect();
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
            name: site.name.map(|_| index.path(site.name).join(&b"::"[..])),
            is_named_by_typedef: site.is_named_by_typedef,
            kind,
            language: index.language.unwrap_or(Language::Other),
            size,
            alignment: bounded(die.alignment).unwrap_or(1),
            is_aligned_explicitly: die.alignment.is_some(),
            is_incomplete: is_damaged || members.len() < children.len(),
            members: members.into_iter().map(|(member, _)| member).collect(),
            file: die.file.and_then(|file| self.units.file(unit, file)),
        }
    }

    /// The member, and whether its size is known.
    fn member(
        &self,
        unit: u32,
        tag: gimli::DwTag,
        die: &Die<'a>,
        access: Access,
    ) -> Option<(Member<'a>, bool)> {
        if die.has_computed_offset || tag == dw::DW_TAG_variant_part {
            return None;
        }
        let (measure, name) = (self.measure(die.type_?), self.units.string(unit, die.name));
        if name.is_none() && die.name.is_some() || measure.size.is_none() && !measure.is_record {
            return None;
        }
        let (mut offset, mut size) = (bounded(die.offset.or(Some(0)))?, measure.size.unwrap_or(0));
        let mut first_bit = 8 * u64::from(offset);
        let kind = if let Some(width) = bounded(die.bit_size) {
            let from_top = |top: i64| {
                let storage_end = 8 * i64::from(offset + bounded(die.size).unwrap_or(size));
                u64::try_from((storage_end - i64::from(width)).checked_sub(top)?).ok()
            };
            first_bit = die
                .data_bit_offset
                .or_else(|| from_top(die.bit_offset?))
                .unwrap_or(first_bit);
            offset = bounded(Some(first_bit / 8))?;
            size = ((first_bit % 8) as u32 + width).div_ceil(8);
            MemberKind::BitField(width)
        } else if tag == dw::DW_TAG_inheritance {
            MemberKind::Base
        } else if die.is_artificial && name.is_some_and(|name| name.starts_with(b"_vptr")) {
            MemberKind::VtablePointer
        } else {
            measure.count.map_or(MemberKind::Plain, MemberKind::Array)
        };
        let member = Member {
            name,
            kind,
            offset,
            size,
            alignment: measure.alignment.max(bounded(die.alignment).unwrap_or(1)),
            first_bit,
            spacing: die.alignment.map_or(Spacing::Natural, |_| Spacing::Aligned),
            access,
            shape: measure.shape,
            is_pointer: measure.is_pointer,
            is_volatile: measure.is_volatile,
            is_atomic: measure.is_atomic,
            type_: die.type_,
        };
        Some((member, measure.size.is_some()))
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
    if !record.is_rust() && record.kind != RecordKind::Union {
        explain_holes(record);
    }
    let natural = record
        .members
        .iter()
        .map(|member| member.alignment)
        .max()
        .unwrap_or(1);
    record.is_aligned_explicitly &= record.alignment > natural;
    let whole = record
        .members
        .iter()
        .filter(|member| !member.is_bit_field());
    let misplaced = whole.filter(|member| member.offset % member.alignment != 0);
    let limit = misplaced.fold(record.size | natural, |bits, member| bits | member.offset);
    record.alignment = record.alignment.max(1 << limit.trailing_zeros());
}

/// DWARF leaves out nameless bit-fields, and before version 5 alignments; holes betray both.
fn explain_holes(record: &mut Record<'_>) {
    let mut taken = 0;
    for member in &mut record.members {
        if member.bits_after(taken).start < member.first_bit {
            member.spacing = Spacing::Inferred;
            if !member.is_bit_field() {
                member.alignment =
                    (member.offset - taken.div_ceil(8) as u32 + 1).next_power_of_two();
            }
            record.is_incomplete |= member.bits_after(taken).start != member.first_bit
                || !record.size.is_multiple_of(member.alignment);
        }
        let bits = member.bits_after(0);
        taken = taken.max(member.first_bit + bits.end);
    }
}
