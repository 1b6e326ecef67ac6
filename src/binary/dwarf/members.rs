//! Reads each record in full: its members, their places and their alignments.

use gimli::constants as dw;
use rayon::prelude::*;

use super::entries::Die;
use super::records::{
    Access, Language, MAX_NESTING, Member, MemberKind, Record, RecordId, RecordKind, Records,
    Spacing,
};
use super::types::{Types, bounded};
use super::units::DieRef;

const MEMBER_TAGS: [gimli::DwTag; 3] = [
    dw::DW_TAG_member,
    dw::DW_TAG_inheritance,
    dw::DW_TAG_variant_part,
];

impl<'a> Types<'a> {
    pub fn records(&self) -> Records<'a> {
        let by_unit = self.definitions.par_chunk_by(|a, b| a[0].unit == b[0].unit);
        let mut records: Vec<_> = by_unit
            .flat_map_iter(|own| {
                let path_of = self.units.source_files(own[0][0].unit);
                own.iter()
                    .map(move |copies| self.record(copies[0], &path_of))
            })
            .collect();
        let mut is_done = vec![false; records.len()];
        for record in 0..records.len() {
            add_embedded_alignments(&mut records, &mut is_done, record, 4 * MAX_NESTING);
        }
        Records(records)
    }

    fn record(&self, at: DieRef, path_of: impl Fn(u64) -> Option<Vec<u8>>) -> Record<'a> {
        let (unit, index) = (at.unit, &self.indexes[at.unit as usize]);
        let site = self.record_site(at).expect("a definition is in its index");
        let die = self.units.get(at).unwrap_or_default();
        let size = bounded(die.size).unwrap_or(0);
        let children = self.units.children(at, &MEMBER_TAGS);
        let is_damaged = children.is_none() || bounded(die.size).is_none();
        let mut children = children.unwrap_or_default();
        children.retain(|child| !child.is_declaration);
        let is_variant = |child: &Die<'_>| child.tag() == dw::DW_TAG_variant_part;
        let kind = match children.iter().any(is_variant) {
            true => RecordKind::Variants,
            false => RecordKind::of(die.tag()).unwrap_or(RecordKind::Struct),
        };
        let member = |child: &Die<'a>| {
            // DWARF 2 has the defaults of a struct for members, and of a class for bases.
            let default = match (self.units.unit(unit).header.version(), child.tag()) {
                (2, dw::DW_TAG_inheritance) => Access::Private,
                (2, _) => Access::Public,
                _ => kind.default_access(),
            };
            self.member(unit, child, child.access.unwrap_or(default))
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
            file: die.file.and_then(path_of),
        }
    }

    /// The member, and whether its size is known.
    fn member(&self, unit: u32, die: &Die<'a>, access: Access) -> Option<(Member<'a>, bool)> {
        if die.has_computed_offset || die.tag() == dw::DW_TAG_variant_part {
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
            let older = || from_top(die.bit_offset?);
            first_bit = die.data_bit_offset.or_else(older).unwrap_or(first_bit);
            offset = bounded(Some(first_bit / 8))?;
            size = ((first_bit % 8) as u32 + width).div_ceil(8);
            MemberKind::BitField(width)
        } else if die.tag() == dw::DW_TAG_inheritance {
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
            let inner = &records[inner as usize];
            let (alignment, is_incomplete) = (inner.alignment, inner.is_incomplete);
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
    let alignments = record.members.iter().map(|member| member.alignment);
    let natural = alignments.max().unwrap_or(1);
    record.is_aligned_explicitly &= record.alignment > natural;
    let whole = record.members.iter().filter(|it| !it.is_bit_field());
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
