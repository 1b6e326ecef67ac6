//! Splits an allocation into bins: by the members of its type, or by the ranges that are accessed.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::usage::Touch;
use super::{Bin, Pin};
use crate::binary::dwarf::{
    MAX_ALTERNATIVES, MAX_NESTING, Member, MemberKind, Record, RecordId, RecordKind, Records,
};
use crate::symbols::names::printable;

/// The bins of a type, each with the positions of its members.
pub(super) fn of_record(
    records: &Records<'_>,
    record: &Record<'_>,
    shared_prefix: usize,
) -> Vec<(Bin, Range<usize>)> {
    let mut bins: Vec<(Bin, Range<usize>)> = Vec::new();
    let is_bits = |member: &Member<'_>| matches!(member.kind, MemberKind::BitField(_));
    for (position, member) in record.members.iter().enumerate() {
        let embedded = member.embedded().map(|inner| &records[inner]);
        let name = match (member.name, member.kind, embedded) {
            (Some(name), ..) => printable(name).into_owned(),
            (None, MemberKind::Base, base) => base
                .and_then(|base| base.name.as_deref())
                .map_or("(base)".into(), printable)
                .into_owned(),
            (None, _, inner) => format!(
                "(anonymous {})",
                inner.map_or("member", |inner| inner.kind.keyword())
            ),
        };
        let size = occupied(record, position, embedded);
        let pin = match member.kind {
            MemberKind::VtablePointer => Some(Pin::VtablePointer),
            MemberKind::Base => Some(Pin::Base),
            _ if record.is_rust => None,
            _ if position < shared_prefix => Some(Pin::CommonPrefix),
            MemberKind::Plain if position == 0 && embedded.is_some_and(may_be_base) => {
                Some(Pin::Base)
            }
            _ if position + 1 == record.members.len() && ends_open(records, record) => {
                Some(Pin::FlexibleArray)
            }
            _ => None,
        };
        match bins.last_mut() {
            Some((last, members))
                if member.offset < last.offset + last.size
                    || is_bits(member) && is_bits(&record.members[position - 1]) =>
            {
                last.name.get_or_insert_default().extend([",", &name]);
                last.size = last.size.max(member.offset + size - last.offset);
                last.alignment = last.alignment.max(member.alignment);
                last.pin = last.pin.or(pin);
                members.end += 1;
            }
            _ => {
                let (offset, alignment) = (member.offset, member.alignment);
                bins.push((
                    Bin {
                        name: Some(name),
                        offset,
                        size,
                        alignment,
                        pin,
                        is_bit_fields: is_bits(member),
                        ..Bin::default()
                    },
                    position..position + 1,
                ));
            }
        }
    }
    // Whatever comes before a bin that keeps its offset keeps its own.
    let last_fixed = bins
        .iter()
        .rposition(|(bin, _)| bin.pin.is_some_and(|pin| pin != Pin::FlexibleArray));
    if let Some((bins, [(last, _), ..])) = last_fixed.map(|last| bins.split_at_mut(last)) {
        bins.iter_mut()
            .for_each(|(bin, _)| bin.pin = bin.pin.or(last.pin));
    }
    bins
}

/// A base lends its tail padding, or all of itself if it is empty, to what follows.
fn occupied(record: &Record<'_>, position: usize, embedded: Option<&Record<'_>>) -> u32 {
    let member = &record.members[position];
    match record.members.get(position + 1) {
        _ if member.kind != MemberKind::Base => member.size,
        _ if embedded.is_some_and(|base| base.members.is_empty()) => 0,
        Some(next) => member.size.min(next.offset - member.offset),
        None => member.size,
    }
}

/// Whether a first member of this type may be how the program writes a base class.
fn may_be_base(record: &Record<'_>) -> bool {
    record.kind != RecordKind::Union
        && record
            .name
            .as_ref()
            .is_some_and(|name| !name.starts_with(b"std::"))
}

fn ends_open(records: &Records<'_>, record: &Record<'_>) -> bool {
    let last_within = |record: &&Record<'_>| {
        let last = record
            .members
            .last()
            .filter(|last| last.kind == MemberKind::Plain)?;
        Some(&records[last.embedded()?])
    };
    std::iter::successors(Some(record), last_within)
        .take(MAX_NESTING)
        .any(|record| record.open_tail().is_some())
}

/// For each record, how many leading members code may reach through another type.
pub(super) fn shared_prefixes(
    records: &Records<'_>,
    casts: impl Iterator<Item = (RecordId, RecordId)>,
) -> FxHashMap<RecordId, usize> {
    let mut pairs: Vec<_> = casts.collect();
    for (_, union) in records
        .iter()
        .filter(|(_, record)| record.kind == RecordKind::Union)
    {
        let inner: Vec<_> = union
            .members
            .iter()
            .filter_map(Member::embedded)
            .take(MAX_ALTERNATIVES)
            .collect();
        pairs.extend(
            inner
                .iter()
                .enumerate()
                .flat_map(|(position, &a)| inner[..position].iter().map(move |&b| (a, b))),
        );
    }
    let mut prefixes = FxHashMap::default();
    for (a, b) in pairs.into_iter().filter(|(a, b)| a != b) {
        let common = records[a].common_prefix(&records[b]);
        for record in [a, b] {
            prefixes
                .entry(record)
                .and_modify(|longest: &mut usize| *longest = common.max(*longest))
                .or_insert(common);
        }
    }
    prefixes
}

/// The bins of an untyped allocation of `size` bytes. Overlapping accesses share one.
pub(super) fn of_touches<'t>(touches: impl Iterator<Item = &'t Touch>, size: u32) -> Vec<Bin> {
    let clipped = |touch: &Touch| {
        (
            touch.offset,
            size.saturating_sub(touch.offset).min(touch.size.into()),
        )
    };
    let mut ranges: Vec<_> = touches.map(clipped).filter(|&(_, size)| size > 0).collect();
    ranges.sort_unstable();
    let mut bins: Vec<Bin> = Vec::new();
    for (offset, size) in ranges {
        let alignment = 1 << (offset | size.next_power_of_two() | 64).trailing_zeros();
        match bins.last_mut() {
            Some(last) if offset < last.offset + last.size => {
                last.size = last.size.max(offset + size - last.offset);
                last.alignment = last.alignment.max(alignment);
            }
            _ => bins.push(Bin {
                offset,
                size,
                alignment,
                ..Bin::default()
            }),
        }
    }
    bins
}

/// The ranges between the bins of an untyped allocation.
pub(super) fn gaps(bins: &[Bin], size: u32) -> impl Iterator<Item = Range<u32>> {
    let ends = std::iter::once(0).chain(bins.iter().map(|bin| bin.offset + bin.size));
    let starts = bins.iter().map(|bin| bin.offset).chain([size]);
    ends.zip(starts)
        .map(|(end, start)| end..start)
        .filter(|gap| !gap.is_empty())
}
