//! The members that code reaches without their names: through another type, or as a range of bytes.

use rustc_hash::FxHashSet;

use super::declared::is_foreign;
use super::{FlowGraph, Hazards};
use crate::binary::dwarf::{MAX_ALTERNATIVES, Member, MemberKind, Record, RecordId, RecordKind};
use crate::field_order::facts::{Fact, Length, Observations, Pointer};

impl Hazards<'_> {
    pub(super) fn find_punning(&mut self, families: &[Observations], graph: &FlowGraph) {
        for &fact in families.iter().flat_map(|family| &family.facts) {
            match fact {
                Fact::Atomic(pointer) => self.note_atomic(pointer),
                Fact::Cast(pointer, record) => self.cast(pointer, record),
                Fact::Range(pointer, length) => self.keep_together(pointer, length),
                Fact::Walked(pointer, stride) => self.walk(pointer, stride),
                Fact::Flows(..)
                | Fact::Passed(..)
                | Fact::Copied(..)
                | Fact::Viewed(..)
                | Fact::Read(..)
                | Fact::AtomicThrough(..) => {}
            }
        }
        self.follow_arguments(graph);
        for (_, union) in self
            .records
            .iter()
            .filter(|(_, record)| record.kind == RecordKind::Union)
        {
            self.overlay(union);
        }
    }

    /// Takes each typed argument to what the callee, and its callees, do with it.
    fn follow_arguments(&mut self, graph: &FlowGraph) {
        let (mut seen, mut pending) = (FxHashSet::default(), Vec::new());
        for (parameter, _) in graph.nodes().filter(|&(id, _)| graph.is_parameter(id)) {
            let arrivals = graph.arrivals.of(parameter).iter();
            pending.extend(arrivals.map(|&(pointer, length)| (parameter, pointer, length, 0i32)));
        }
        while let Some((node, pointer, length, moved)) = pending.pop() {
            if !seen.insert((node, pointer, length)) {
                continue;
            }
            let size = self.records[pointer.record].size;
            let at = |offset: i32| {
                let offset = pointer
                    .offset
                    .checked_add_signed(moved.checked_add(offset)?)?;
                (offset < size).then_some(Pointer { offset, ..pointer })
            };
            for &fact in graph.uses.of(node) {
                match fact {
                    Fact::Read(_, start, size) => {
                        if let Some(read) = at(start as i32) {
                            self.misread(
                                pointer,
                                read.offset.saturating_sub(pointer.offset),
                                size,
                                length,
                            );
                        }
                    }
                    Fact::AtomicThrough(_, offset) => at(offset as i32)
                        .into_iter()
                        .for_each(|at| self.note_atomic(at)),
                    Fact::Viewed(_, Some(offset), record) => {
                        at(offset).into_iter().for_each(|at| self.cast(at, record))
                    }
                    _ => {}
                }
            }
            let onward = graph
                .successors
                .of(node)
                .iter()
                .filter(|&&(next, _)| graph.is_parameter(next));
            pending.extend(
                onward.filter_map(|&(next, by)| {
                    Some((next, pointer, length, moved.checked_add(by?)?))
                }),
            );
        }
    }

    /// A callee reads `size` bytes, `distance` after where `pointer` points, without a type.
    fn misread(&mut self, pointer: Pointer, distance: u32, size: Option<u32>, length: Length) {
        let (Length::Exactly(length) | Length::Perhaps(length)) = length;
        for (id, offset) in self.records.nesting(pointer.record, pointer.offset) {
            let record = &self.records[id];
            let Some((member, within)) = record.member_at(offset) else {
                return;
            };
            let is_array = matches!(member.kind, MemberKind::Array(_));
            let reach = match size {
                Some(size) => distance.saturating_add(size),
                None if offset == 0 && is_array && (1..=member.size).contains(&length) => {
                    member.size
                }
                None if offset > 0 && (is_array || member.embedded().is_some()) => 0,
                None => record.size,
            };
            if offset == 0 {
                return self.keep(id, reach);
            } else if within.saturating_add(reach) > member.size && !member.is_open_array() {
                return self.keep_together(Pointer { record: id, offset }, reach);
            }
        }
    }

    /// The bytes at `pointer` are taken for an `other`.
    fn cast(&mut self, pointer: Pointer, other: RecordId) {
        let records = self.records;
        let levels = || records.nesting(pointer.record, pointer.offset);
        let is_related = |(id, offset)| {
            offset == 0 && records.holds(other, 0, id) || records[id].kind == RecordKind::Union
        };
        if records.holds(pointer.record, pointer.offset, other)
            || is_related((other, 1))
            || levels().any(is_related)
        {
            return;
        }
        let Some((innermost, offset)) = levels().last() else {
            return;
        };
        let extent = records[other].extent();
        let is_storage = records[innermost]
            .member_at(offset)
            .is_some_and(|(member, within)| {
                matches!(member.kind, MemberKind::Array(_)) && within + extent <= member.size
                    || member.is_open_array()
            });
        let coincides = |member: &Member<'_>| {
            let found = records[innermost].member_at(offset + member.offset);
            found.is_some_and(|(own, within)| within == 0 && own.size == member.size)
        };
        match levels().find(|&(_, offset)| offset == 0) {
            _ if is_storage => {}
            Some((id, _)) => {
                let shared = extent.min(records[id].extent());
                self.keep(id, shared);
                self.keep(other, shared);
            }
            None if records[other].members.iter().all(coincides) => {
                self.keep_together(
                    Pointer {
                        record: innermost,
                        offset,
                    },
                    extent,
                );
                self.keep(other, extent);
            }
            None => {}
        }
    }

    /// The alternatives of a union may be read through each other.
    fn overlay(&mut self, union: &Record<'_>) {
        let members = &union.members[..union.members.len().min(MAX_ALTERNATIVES)];
        for (member, record) in members
            .iter()
            .filter_map(|member| Some((member, member.embedded()?)))
        {
            let shared = members
                .iter()
                .filter(|other| !std::ptr::eq(*other, member))
                .map(|other| match other.embedded() {
                    Some(other) if other == record => 0,
                    Some(other) => self.records[record].common_prefix(&self.records[other]),
                    // A link of a free list is never live along with the object; nor is the filler of a library's optional.
                    None if other.shape.is_some() || is_foreign(union) => 0,
                    None => other.size,
                });
            self.keep(record, shared.max().unwrap_or(0));
        }
    }

    /// A loop that steps by less than a record, outside any array, takes members for elements.
    fn walk(&mut self, pointer: Pointer, stride: u32) {
        let records = self.records;
        let is_regular = |(id, offset): (RecordId, u32)| {
            let record = &records[id];
            let member = record.member_at(offset).map(|(member, _)| member.kind);
            record.kind == RecordKind::Union
                || stride.is_multiple_of(record.size)
                || matches!(member, Some(MemberKind::Array(_)))
        };
        // An index may be biased by one either way.
        let starts =
            [0, stride, stride.wrapping_neg()].map(|bias| pointer.offset.wrapping_add(bias));
        if !starts
            .into_iter()
            .any(|start| records.nesting(pointer.record, start).any(is_regular))
        {
            self.keep(pointer.record, u32::MAX);
        }
    }

    /// The source may have found the end of the range by the offset of the next member, or by the size.
    fn keep_together(&mut self, pointer: Pointer, length: u32) {
        for (id, offset) in self.records.nesting(pointer.record, pointer.offset) {
            let (record, end) = (&self.records[id], offset.saturating_add(length));
            let Some((member, _)) = record.member_at(offset) else {
                return;
            };
            if end <= member.end() || member.is_open_array() {
                continue;
            }
            let next = record.members.iter().find(|member| member.offset >= end);
            match (offset, next) {
                (0, None) => {}
                (0, Some(next)) => {
                    self.of(id).kept_bytes = self[id].kept_bytes.max(next.offset + 1)
                }
                (_, next) => self
                    .of(id)
                    .ranges
                    .push(offset..next.map_or(u32::MAX, |next| next.offset + 1)),
            }
            return;
        }
    }

    /// Nothing may move within the first `bytes`, at any depth.
    fn keep(&mut self, record: RecordId, bytes: u32) {
        let mut pending = vec![(record, bytes)];
        while let Some((id, bytes)) = pending.pop() {
            if bytes > self[id].kept_bytes {
                self.of(id).kept_bytes = bytes;
                let members = self.records[id].members.iter();
                pending.extend(members.filter_map(|member| {
                    Some((member.embedded()?, bytes.checked_sub(member.offset)?))
                }));
            }
        }
    }

    fn note_atomic(&mut self, pointer: Pointer) {
        for (id, offset) in self.records.nesting(pointer.record, pointer.offset) {
            self.of(id).atomics.push(offset);
        }
    }
}
