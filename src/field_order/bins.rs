//! Splits a type into bins, and says which of them keep their place.

use std::ops::Range;

use super::hazards::Constraints;
use super::{Bin, Pin};
use crate::binary::dwarf::{MAX_NESTING, Member, MemberKind, Record, RecordKind, Records};
use crate::symbols::names::printable;

/// A bin for each member. Members that share bytes, and runs of bit-fields, share one.
pub(super) fn of_record(
    records: &Records<'_>,
    record: &Record<'_>,
    constraints: &Constraints,
) -> Vec<Bin> {
    let mut bins: Vec<Bin> = Vec::new();
    for (position, member) in record.members.iter().enumerate() {
        let embedded = member.embedded().map(|inner| &records[inner]);
        let name = name_of(member, embedded);
        let size = occupied(record, position, embedded);
        let overlaps = |range: &Range<u32>| range.start < member.end() && member.offset < range.end;
        let pin = match member.kind {
            MemberKind::VtablePointer => Some(Pin::VtablePointer),
            MemberKind::Base => Some(Pin::Base),
            _ if member.offset < constraints.kept_bytes => Some(Pin::CommonPrefix),
            _ if record.is_rust() => None,
            MemberKind::Plain if position == 0 && embedded.is_some_and(may_be_base) => {
                Some(Pin::Base)
            }
            _ if position + 1 == record.members.len() && ends_open(records, record) => {
                Some(Pin::FlexibleArray)
            }
            _ if constraints.ranges.iter().any(overlaps) => Some(Pin::Range),
            MemberKind::Plain | MemberKind::Array(_) | MemberKind::BitField(_) => None,
        };
        match bins.last_mut() {
            Some(last)
                if member.offset < last.end() || member.is_bit_field() && last.is_bit_fields =>
            {
                last.name.extend([",", &name]);
                last.size = last.size.max(member.offset + size - last.offset);
                last.alignment = last.alignment.max(member.alignment);
                last.pin = last.pin.or(pin);
                last.members.end += 1;
            }
            _ => bins.push(Bin {
                name,
                offset: member.offset,
                new_offset: member.offset,
                size,
                alignment: member.alignment,
                pin,
                is_bit_fields: member.is_bit_field(),
                members: position..position + 1,
                ..Bin::default()
            }),
        }
    }
    // Whatever comes before a bin that keeps its offset keeps its own.
    let (mut later, mut next) = (None, record.size);
    for bin in bins.iter_mut().rev() {
        later = bin.pin.filter(|pin| pin.keeps_offset()).or(later);
        bin.pin = later.or(bin.pin);
        (bin.hole, next) = (next.saturating_sub(bin.end()), bin.offset);
    }
    bins
}

fn name_of(member: &Member<'_>, embedded: Option<&Record<'_>>) -> String {
    let base = (member.kind == MemberKind::Base).then(|| {
        embedded
            .and_then(|base| base.name.as_deref())
            .unwrap_or(b"(base)")
    });
    let keyword = embedded.map_or("member", |inner| inner.kind.keyword());
    match member.name.or(base) {
        Some(name) => printable(name).into_owned(),
        None => format!("(anonymous {keyword})"),
    }
}

/// A base lends its tail padding, or all of itself if it is empty, to what follows.
fn occupied(record: &Record<'_>, position: usize, embedded: Option<&Record<'_>>) -> u32 {
    let member = &record.members[position];
    let is_later =
        |next: &&Member<'_>| next.kind != MemberKind::Base || next.offset > member.offset;
    match record.members[position + 1..].iter().find(is_later) {
        _ if member.kind != MemberKind::Base => member.size,
        _ if embedded.is_some_and(|base| base.members.is_empty()) => 0,
        Some(next) => member.size.min(next.offset - member.offset),
        None => member.size,
    }
}

/// Whether a first member of this type may be how the program writes a base class.
fn may_be_base(record: &Record<'_>) -> bool {
    let name = record.name.as_ref();
    record.kind != RecordKind::Union && name.is_some_and(|name| !name.starts_with(b"std::"))
}

fn ends_open(records: &Records<'_>, record: &Record<'_>) -> bool {
    let last_within = |record: &&Record<'_>| {
        let last = record.members.last()?;
        Some(&records[last.embedded().filter(|_| last.kind == MemberKind::Plain)?])
    };
    std::iter::successors(Some(record), last_within)
        .take(MAX_NESTING)
        .any(|record| record.open_tail().is_some())
}
