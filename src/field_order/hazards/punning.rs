//! The members that code reaches without their names: through another type, or as a range of bytes.

use rustc_hash::FxHashSet;

use super::declared::is_foreign;
use super::{FlowGraph, Hazards, runs_past};
use crate::binary::dwarf::{MAX_ALTERNATIVES, Member, Record, RecordId, RecordKind};
use crate::field_order::observations::{Effect, Length, Observations, Pointer};

impl Hazards<'_> {
    pub(super) fn find_punning(&mut self, families: &[Observations], graph: &FlowGraph) {
        for &effect in families.iter().flat_map(|family| &family.effects) {
            match effect {
                Effect::Atomic(pointer) => self.note_atomic(pointer),
                Effect::Cast(pointer, record) => self.cast(pointer, record),
                Effect::Punned(record, size) => self.keep(record, size.into()),
                Effect::Range(pointer, length) => self.keep_together(pointer, length),
                Effect::Walked(pointer, stride) => self.walk(pointer, stride),
                // The rest are in the graph, or about exposure.
                _ => {}
            }
        }
        self.follow_arguments(graph);
        let records = self.records;
        for union in records.matching(|it| it.kind == RecordKind::Union) {
            self.overlay(&records[union]);
        }
    }

    /// Takes each typed pointer to what is done with it once it has lost its type.
    fn follow_arguments(&mut self, graph: &FlowGraph) {
        let (mut seen, mut pending) = (FxHashSet::default(), Vec::new());
        for holder in graph.matching(|node| node.is_holder()) {
            let arrivals = graph.arrivals.of(holder).iter();
            pending.extend(arrivals.map(|&it| (holder, it, 0i32, true)));
        }
        while let Some((node, arrival @ (pointer, length), moved, was_direct)) = pending.pop() {
            // A container holds objects of many types, and gives each back as what it is.
            let is_direct = was_direct && graph.node(node).is_parameter();
            if !seen.insert((node, arrival, is_direct)) {
                continue;
            }
            let size = self.records[pointer.record].size;
            let at = |offset: i32| {
                let distance = moved.checked_add(offset)?;
                let offset = pointer.offset.checked_add_signed(distance)?;
                (offset < size).then_some(Pointer { offset, ..pointer })
            };
            let mut apply = |effect| {
                match effect {
                    Effect::Read(_, start, size) => {
                        let distance = at(start as i32)?.offset.saturating_sub(pointer.offset);
                        self.misread(pointer, distance, size, length);
                    }
                    Effect::AtomicThrough(_, offset) => self.note_atomic(at(offset as i32)?),
                    Effect::Viewed(_, offset, record) if is_direct => {
                        self.cast(at(offset?)?, record)
                    }
                    _ => {}
                }
                Some(())
            };
            graph
                .uses
                .of(node)
                .iter()
                .for_each(|&effect| _ = apply(effect));
            pending.extend(graph.successors.of(node).iter().filter_map(|&(next, by)| {
                let moved = moved.checked_add(by.filter(|_| graph.node(next).is_holder())?)?;
                Some((next, arrival, moved, is_direct))
            }));
        }
    }

    /// Code reads `size` bytes, `distance` after where `pointer` points, without a type.
    fn misread(&mut self, pointer: Pointer, distance: u32, size: Option<u32>, length: Length) {
        let (Length::Exactly(length) | Length::Perhaps(length)) = length;
        for (at, member) in self.levels(pointer) {
            let is_array = member.is_array();
            let reach = match (size, at.offset) {
                (Some(size), _) => distance.saturating_add(size),
                (None, 0) if is_array && (1..=member.size).contains(&length) => member.size,
                (None, 1..) if is_array || member.embedded().is_some() => 0,
                (None, _) => self.records[at.record].size,
            };
            if at.offset == 0 {
                return self.keep(at.record, reach);
            } else if runs_past(at, reach, member) {
                return self.keep_together(at, reach);
            }
        }
    }

    /// The bytes at `pointer` are taken for an `other`.
    fn cast(&mut self, pointer: Pointer, other: RecordId) {
        let (records, extent) = (self.records, self.records[other].extent());
        let is_union = |id| records[id].kind == RecordKind::Union;
        let is_related = |(at, _): (Pointer, _)| {
            at.offset == 0 && records.holds(other, 0, at.record) || is_union(at.record)
        };
        let is_nested = records.holds(pointer.record, pointer.offset, other);
        if is_nested || is_union(other) || self.levels(pointer).any(is_related) {
            return;
        }
        let Some((innermost, member)) = self.levels(pointer).last() else {
            return;
        };
        let is_storage = member.is_array() && innermost.offset + extent <= member.end();
        let coincides = |member: &Member<'_>| {
            let found = records[innermost.record].member_at(innermost.offset + member.offset);
            found.is_some_and(|(own, within)| within == 0 && own.size == member.size)
        };
        match self.levels(pointer).find(|(at, _)| at.offset == 0) {
            _ if is_storage || member.is_open_array() && innermost.offset > 0 => {}
            Some((whole, _)) => {
                let shared = extent.min(records[whole.record].extent());
                self.keep(whole.record, shared);
                self.keep(other, shared);
            }
            None if records[other].members.iter().all(coincides) => {
                self.keep_together(innermost, extent);
                self.keep(other, extent);
            }
            None => {}
        }
    }

    /// The alternatives of a union may be read through each other.
    fn overlay(&mut self, union: &Record<'_>) {
        let members = &union.members[..union.members.len().min(MAX_ALTERNATIVES)];
        for member in members {
            let Some(record) = member.embedded() else {
                continue;
            };
            let others = members.iter().filter(|other| !std::ptr::eq(*other, member));
            let shared = others.map(|other| match other.embedded() {
                Some(other) if other == record => 0,
                Some(other) => self.records[record].common_prefix(&self.records[other]),
                // Neither a free list's link nor the filler of an `optional` is live with it.
                None if other.shape.is_some() || is_foreign(union) => 0,
                None => other.size,
            });
            self.keep(record, shared.max().unwrap_or(0));
        }
    }

    /// A loop that steps by less than a record, outside any array, takes members for elements.
    fn walk(&mut self, pointer: Pointer, stride: u32) {
        let is_regular = |(at, member): (Pointer, &Member<'_>)| {
            let record = &self.records[at.record];
            record.kind == RecordKind::Union
                || stride.is_multiple_of(record.size)
                || member.is_array()
        };
        // An index may be biased by one either way.
        let starts = [0, stride, stride.wrapping_neg()].map(|by| pointer.offset.wrapping_add(by));
        let starts = starts.map(|at| Pointer::new(pointer.record, at));
        let mut levels = starts.iter().flat_map(|&at| self.levels(at));
        if !levels.any(is_regular) {
            self.keep(pointer.record, u32::MAX);
        }
    }

    /// The source may have found the end of the range by the offset of the next member, or by the size.
    fn keep_together(&mut self, pointer: Pointer, length: u32) {
        let spans = |&(at, member): &(Pointer, &Member<'_>)| runs_past(at, length, member);
        let Some((at, _)) = self.levels(pointer).find(spans) else {
            return;
        };
        let mut members = self.records[at.record].members.iter();
        let next = members.find(|it| it.offset >= at.offset.saturating_add(length));
        let constraints = self.of(at.record);
        match (at.offset, next.map(|next| next.offset + 1)) {
            (0, end) => constraints.kept_bytes = constraints.kept_bytes.max(end.unwrap_or(0)),
            (start, end) => constraints.ranges.push(start..end.unwrap_or(u32::MAX)),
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
