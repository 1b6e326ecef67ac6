//! The types whose layout something outside the program knows.

use super::declared::starts;
use super::{FlowGraph, Hazards, runs_past};
use crate::binary::dwarf::{DebugInfo, Member, RecordId};
use crate::binary::elf::Image;
use crate::field_order::Refusal;
use crate::field_order::observations::{Effect, Length, Node, Observations, Pointer};
use crate::support::sorted::distinct;

/// A global in any other section is there to be found by the linker or a tool.
const ORDINARY_SECTIONS: [&str; 8] = [
    ".data", ".bss", ".rodata", ".ldata", ".lbss", ".lrodata", ".tdata", ".tbss",
];

/// Too many types have the sizes up to this.
const MAX_COMMON_SIZE: u32 = 16;

impl Hazards<'_> {
    pub(super) fn refuse_exposed(
        &mut self,
        image: &Image<'_>,
        debug: &DebugInfo<'_>,
        exports: &[u64],
        graph: &FlowGraph,
    ) {
        // A file has the bytes alone; other code can follow their pointers too.
        let any = |member: &Member<'_>| Some(member.shape?.record);
        let in_files = self.tied_to(graph, Node::Io, |_| false);
        self.refuse_with(in_files, Member::embedded, Refusal::Io);

        let mut exported = Vec::new();
        for &address in exports {
            exported.extend(debug.signatures_at(address).flat_map(|it| &it.records));
            let object = debug.global_at(address);
            exported.extend(object.and_then(|(.., it)| Some(it.shape?.record)));
        }
        self.refuse_with(exported.clone(), any, Refusal::Exported);

        let is_special = |address| {
            let section = image.section_at(address);
            section.is_some_and(|section| !starts(section.name, &ORDINARY_SECTIONS))
        };
        let placed = debug.globals.iter().filter_map(|&(address, object)| {
            object.shape?.by_value().filter(|_| is_special(address))
        });
        self.refuse_with(placed, Member::embedded, Refusal::OwnSection);

        // What an untyped member points to, as in an `iovec`, goes wherever its record does.
        let mut roots = exported;
        roots.extend(debug.prototypes.values().flat_map(|it| &it.records));
        let mut is_known = Vec::new();
        loop {
            let is_now_known = self.refuse_with(roots.clone(), any, Refusal::Outside);
            if is_now_known == std::mem::replace(&mut is_known, is_now_known.clone()) {
                return;
            }
            let is_shared =
                |node| matches!(node, Node::Field(field) if is_known[field.record.0 as usize]);
            let tied = self.tied_to(graph, Node::Outside, is_shared);
            roots.extend(tied.into_iter().filter(|it| !is_known[it.0 as usize]));
        }
    }

    /// DWARF loses temporaries and thread-locals; their size in a call still gives them away.
    pub(super) fn refuse_by_size(&mut self, families: &[Observations]) {
        let effects = families.iter().flat_map(|family| &family.effects);
        let sizes = distinct(effects.filter_map(|effect| match *effect {
            Effect::Transferred(size) if size > MAX_COMMON_SIZE => Some(size),
            _ => None,
        }));
        let records = self.records;
        let sized = records.matching(|record| sizes.binary_search(&record.size).is_ok());
        self.refuse_with(sized, Member::embedded, Refusal::Io);
    }

    fn tied_to(
        &self,
        graph: &FlowGraph,
        end: Node,
        is_shared: impl Fn(Node) -> bool,
    ) -> Vec<RecordId> {
        let (reach, mut found) = (graph.reach(end, is_shared), Vec::new());
        for (id, (is_sent, is_received)) in (0..).zip(reach) {
            let arrivals = graph.arrivals.of(id).iter().take_while(|_| is_sent);
            found.extend(arrivals.filter_map(|&(pointer, length)| self.revealed(pointer, length)));
            found.extend(graph.uses.of(id).iter().filter_map(|effect| match *effect {
                Effect::Copied(at, length, _) if is_sent || is_received => {
                    self.revealed(at, length)
                }
                Effect::Viewed(.., record) if is_received => Some(record),
                _ => None,
            }));
        }
        found
    }

    /// The outermost record whose order shows in the bytes behind a pointer; `None` if they are
    /// one plain member. A pointer to a first member cannot be told from one to the whole.
    fn revealed(&self, pointer: Pointer, length: Length) -> Option<RecordId> {
        let shows = |(at, member): &(Pointer, &Member<'_>)| {
            let passes = |length| runs_past(*at, length, member);
            match length {
                Length::Exactly(length) => passes(length),
                Length::Perhaps(length) => {
                    at.offset == 0 || length <= self.records[at.record].size && passes(length)
                }
            }
        };
        Some(self.levels(pointer).find(shows)?.0.record)
    }
}
