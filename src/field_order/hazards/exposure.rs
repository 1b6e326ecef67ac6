//! The types whose layout something outside the program knows.

use super::{FlowGraph, Hazards};
use crate::binary::dwarf::{DebugInfo, Member, RecordId};
use crate::binary::elf::Image;
use crate::field_order::Refusal;
use crate::field_order::facts::{Fact, Length, Node, Pointer};

/// A global in any other section is there to be found by the linker or a tool.
const ORDINARY_SECTIONS: [&str; 8] = [
    ".data", ".bss", ".rodata", ".ldata", ".lbss", ".lrodata", ".tdata", ".tbss",
];

impl Hazards<'_> {
    pub(super) fn refuse_exposed(
        &mut self,
        image: &Image<'_>,
        debug: &DebugInfo<'_>,
        exports: &[u64],
        graph: &FlowGraph,
    ) {
        // A file has the bytes alone; other code can follow their pointers too.
        let (embedded, any) = (
            |member: &Member<'_>| member.embedded(),
            |member: &Member<'_>| Some(member.shape?.record),
        );
        self.refuse_with(
            self.tied_to(graph, Node::Io, |_| false),
            embedded,
            Refusal::Io,
        );

        let signatures = exports
            .iter()
            .flat_map(|&address| debug.signatures_at(address));
        let objects = exports
            .iter()
            .filter_map(|&address| Some(debug.global_at(address)?.2.shape?.record));
        let exported: Vec<_> = signatures
            .flat_map(|signature| signature.records.clone())
            .chain(objects)
            .collect();
        self.refuse_with(exported.clone(), any, Refusal::Exported);

        let is_special = |address| {
            image.section_at(address).is_some_and(|section| {
                !ORDINARY_SECTIONS
                    .iter()
                    .any(|name| section.name.starts_with(name.as_bytes()))
            })
        };
        let placed = debug.globals.iter().filter_map(|&(address, object)| {
            object.shape?.by_value().filter(|_| is_special(address))
        });
        self.refuse_with(placed, embedded, Refusal::OwnSection);

        // What an untyped member points to, as in an `iovec`, goes wherever its record does.
        let declared = debug
            .prototypes
            .values()
            .flat_map(|signature| signature.records.clone());
        let mut roots: Vec<_> = declared.chain(exported).collect();
        let mut is_known = Vec::new();
        loop {
            let is_now_known = self.refuse_with(roots.clone(), any, Refusal::Outside);
            if is_now_known == std::mem::replace(&mut is_known, is_now_known.clone()) {
                return;
            }
            let is_shared =
                |node| matches!(node, Node::Field(field) if is_known[field.record.0 as usize]);
            let tied = self.tied_to(graph, Node::Outside, is_shared);
            roots.extend(
                tied.into_iter()
                    .filter(|record| !is_known[record.0 as usize]),
            );
        }
    }

    fn tied_to(
        &self,
        graph: &FlowGraph,
        end: Node,
        is_shared: impl Fn(Node) -> bool,
    ) -> Vec<RecordId> {
        let reach = graph.reach(end, is_shared);
        let mut found = Vec::new();
        for (id, _) in graph.nodes() {
            let (is_sent, is_received) =
                (reach.is_sent[id as usize], reach.is_received[id as usize]);
            let arrivals = graph.arrivals.of(id).iter().take_while(|_| is_sent);
            found.extend(arrivals.filter_map(|&(pointer, length)| self.revealed(pointer, length)));
            let facts = graph
                .uses
                .of(id)
                .iter()
                .take_while(|_| is_sent || is_received);
            found.extend(facts.filter_map(|fact| match *fact {
                Fact::Copied(pointer, length, _) => self.revealed(pointer, length),
                Fact::Viewed(.., record) if is_received => Some(record),
                _ => None,
            }));
        }
        found
    }

    /// The outermost record whose order shows in the bytes behind a pointer; `None` if they are
    /// one plain member. A pointer to a first member cannot be told from one to the whole.
    fn revealed(&self, pointer: Pointer, length: Length) -> Option<RecordId> {
        let shows = |&(id, offset): &(RecordId, u32)| {
            let record = &self.records[id];
            let Some((member, within)) = record.member_at(offset) else {
                return true;
            };
            let passes = |length: u32| {
                within.saturating_add(length) > member.size && !member.is_open_array()
            };
            match length {
                Length::Exactly(length) => passes(length),
                Length::Perhaps(length) => offset == 0 || length <= record.size && passes(length),
            }
        };
        Some(
            self.records
                .nesting(pointer.record, pointer.offset)
                .find(shows)?
                .0,
        )
    }
}
