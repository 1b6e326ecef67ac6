//! Finds where the binary shows that the order of members matters.
//!
//! A type may be out of bounds as a whole (`exposure`, `declared`), or only in the members that
//! code reaches without their names (`punning`). In doubt, the order matters.

mod declared;
mod exposure;
mod flow;
mod punning;

use std::ops::{Index, Range};

use super::Refusal;
use super::observations::{Observations, Pointer};
use crate::binary::dwarf::{DebugInfo, Member, RecordId, Records};
use crate::binary::elf::Image;
use crate::support::graph::order::flood;
use crate::support::sorted::distinct;
use flow::FlowGraph;

/// What a new order of one type must respect.
#[derive(Debug, Clone, Default)]
pub(super) struct Constraints {
    pub refusal: Option<Refusal>,
    /// The members that start within so many bytes keep their offsets.
    pub kept_bytes: u32,
    /// The members that have a byte in one of these stay together. One past the end stays last.
    pub ranges: Vec<Range<u32>>,
    /// The offsets that are accessed atomically.
    atomics: Vec<u32>,
}

pub(super) struct Hazards<'h> {
    records: &'h Records<'h>,
    by_record: Vec<Constraints>,
}

impl<'h> Hazards<'h> {
    pub fn find(image: &Image<'_>, debug: &'h DebugInfo<'_>, families: &[Observations]) -> Self {
        let records = &debug.records;
        let mut hazards = Self {
            records,
            by_record: vec![Constraints::default(); records.len()],
        };
        let exports = distinct(image.exports.iter().map(|symbol| symbol.address));
        let functions = exports.iter().filter(|&&address| image.is_code(address));
        let graph = FlowGraph::new(families, functions);
        hazards.find_punning(families, &graph);
        hazards.refuse_by_declaration();
        hazards.refuse_by_size(families);
        hazards.refuse_exposed(image, debug, &exports, &graph);
        for family in families.iter().filter(|family| family.is_partial) {
            for touch in &family.touches {
                hazards.refuse(touch.at.record, Refusal::UnreadCode);
            }
        }
        if !debug.gaps.is_empty() {
            for (id, _) in records.iter() {
                hazards.refuse(id, Refusal::UnreadDwarf);
            }
        }
        hazards
    }

    fn of(&mut self, record: RecordId) -> &mut Constraints {
        &mut self.by_record[record.0 as usize]
    }

    /// The records that hold the byte at `pointer`, from the outside in: each with the place in it,
    /// and the member there.
    fn levels(
        &self,
        pointer: Pointer,
    ) -> impl Iterator<Item = (Pointer, &'h Member<'h>)> + use<'h> {
        let records = self.records;
        let level = |(id, at)| Some((Pointer::new(id, at), records[id].member_at(at)?.0));
        let nesting = records.nesting(pointer.record, pointer.offset);
        nesting.map_while(level)
    }

    /// The first reason stands.
    fn refuse(&mut self, record: RecordId, refusal: Refusal) {
        self.of(record).refusal.get_or_insert(refusal);
    }

    /// Refuses the `roots`, and the records that `inner` finds in their members, over and over.
    /// Gives all of those.
    fn refuse_with(
        &mut self,
        roots: impl IntoIterator<Item = RecordId>,
        inner: fn(&Member<'h>) -> Option<RecordId>,
        refusal: Refusal,
    ) -> Vec<bool> {
        let (records, mut is_reached) = (self.records, vec![false; self.records.len()]);
        let members = |id| records[RecordId(id)].members.iter();
        let next = |id| members(id).filter_map(inner).map(|inner| inner.0);
        for root in roots {
            flood(&mut is_reached, root.0, next);
        }
        let reached = records.iter().filter(|(id, _)| is_reached[id.0 as usize]);
        reached.for_each(|(id, _)| self.refuse(id, refusal));
        is_reached
    }
}

/// Whether `length` bytes from `at` go beyond the `member` that is there.
fn runs_past(at: Pointer, length: u32, member: &Member<'_>) -> bool {
    at.offset.saturating_add(length) > member.end() && !member.is_open_array()
}

impl Index<RecordId> for Hazards<'_> {
    type Output = Constraints;

    fn index(&self, record: RecordId) -> &Constraints {
        &self.by_record[record.0 as usize]
    }
}
