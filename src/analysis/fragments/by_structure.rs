//! Fragments and parents among functions that have no names.
//!
//! A fragment gives itself away: nothing calls it, its FDE often starts with a frame already
//! built, and it is entered by branches or in the middle. Compilers emit its FDE right after its
//! parent's, which settles most cases. Where BOLT or a linker has upset that order, the links must
//! point one way only.

use super::links::{Link, LinkKind, Links};
use super::{Draft, Evidence, OrphanKind};
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::support::sorted::distinct;
use crate::symbols::names::FunctionKind;

/// A fragment that only its siblings are linked with has to wait for them.
const PASSES: usize = 4;

pub(super) fn may_be_fragment(program: &Program<'_>, is_live: &[bool], id: FunctionId) -> bool {
    let extent = &program.functions[id];
    !extent.is_named() && extent.fde.is_some() && is_live[id.index()] && !program.is_called(id)
}

pub(super) fn resolve(program: &Program<'_>, links: &Links, is_live: &[bool], draft: &mut Draft) {
    let functions = &program.functions;
    let mut in_order: Vec<FunctionId> = functions
        .ids()
        .filter(|&id| functions[id].fde.is_some())
        .collect();
    in_order.sort_by_key(|&id| functions[id].fde);
    let is_bolt_output = program.image.is_bolt_output();
    let mut loose = Vec::new();
    for (position, &id) in in_order.iter().enumerate() {
        if !may_be_fragment(program, is_live, id) || links.is_called[id.index()] {
            continue;
        }
        let is_moved = is_bolt_output && functions[id].declared_kind != FunctionKind::Original;
        let candidate = FragmentCandidate::new(program, links, id, is_moved);
        if candidate.starts_in_frame && is_signal_frame(program, id) {
            continue;
        }
        let is_displaced = || {
            program
                .fde(id)
                .is_some_and(|fde| program.unwind.is_displaced(fde))
        };
        let previous = position
            .checked_sub(1)
            .filter(|_| !(is_moved || candidate.starts_in_frame && is_displaced()))
            .map(|before| in_order[before]);
        let run = previous.map(|previous| {
            let main = draft.main_of(previous);
            // Other code may lie between two FDEs just because lld sorts them by their CIE. A
            // fragment's place is out of line with the FDEs around it, or among other fragments.
            let follows = |before: FunctionId| before.index() + 1 == id.index();
            let is_among_fragments = || {
                id.index()
                    .checked_sub(1)
                    .is_some_and(|before| draft.kinds[before].is_fragment())
            };
            let is_out_of_line =
                id < main || in_order.get(position + 1).is_some_and(|&next| next < id);
            (
                main,
                !follows(main) && !follows(previous) && (is_out_of_line || is_among_fragments()),
            )
        });
        let adoptable = match run {
            Some((main, is_apart)) if candidate.continues(main, is_apart, draft) => {
                candidate.attach(main, Evidence::UnwindOrder, draft);
                continue;
            }
            _ if candidate.starts_in_frame => Some(OrphanKind::InFrame),
            _ if candidate.is_in_split_section && !links.is_address_taken[id.index()] => {
                Some(OrphanKind::InSplitSection)
            }
            _ => run.map(|(main, is_apart)| OrphanKind::After { main, is_apart }),
        };
        draft.adoptable.extend(adoptable.map(|why| (id, why)));
        if candidate.starts_in_frame || !links.is_address_taken[id.index()] {
            loose.push(candidate);
        }
    }
    for pass in 1..=PASSES {
        loose.retain(|candidate| {
            let parent = candidate.only_linked_parent(draft, pass == PASSES);
            parent
                .inspect(|&parent| candidate.attach(parent, Evidence::Structure, draft))
                .is_none()
        });
    }
    add_sharers(program, links, draft);
}

/// The code that a signal handler returns to starts in the frame that the kernel built.
fn is_signal_frame(program: &Program<'_>, id: FunctionId) -> bool {
    let entry = program.fde(id).and_then(|fde| program.unwind.describe(fde));
    entry.is_some_and(|entry| entry.augmentation.contains(&b'S'))
}

/// An unnamed function that nothing calls.
struct FragmentCandidate<'s> {
    id: FunctionId,
    program: &'s Program<'s>,
    links: &'s Links,
    starts_in_frame: bool,
    /// What it is if it is a fragment.
    kind: FunctionKind,
    /// In a section where BOLT puts fragments, and also whole functions that never ran.
    is_in_split_section: bool,
}

impl<'s> FragmentCandidate<'s> {
    fn new(
        program: &'s Program<'s>,
        links: &'s Links,
        id: FunctionId,
        is_moved_by_bolt: bool,
    ) -> Self {
        let section = program
            .image
            .section_at(program.functions[id].address)
            .map_or(&[][..], |section| section.name);
        let is_warm = section == b".text.warm";
        Self {
            id,
            program,
            links,
            starts_in_frame: program
                .fde(id)
                .is_some_and(|fde| program.unwind.starts_in_frame(fde)),
            kind: if is_warm {
                FunctionKind::Warm
            } else {
                FunctionKind::Cold
            },
            is_in_split_section: is_moved_by_bolt
                && (is_warm || section.starts_with(b".text.cold")),
        }
    }

    /// Whether `source` jumps here right after dropping its frame, as only a tail call does.
    fn follows_epilogue(&self, source: FunctionId) -> bool {
        let (program, start) = (self.program, self.program.functions[self.id].address);
        let changes = program.frame_changes(source);
        let (base, scan) = (program.functions[source].address, program.scan_of(source));
        let mut block_start = base;
        scan.records
            .iter()
            .filter(|record| record.kind.ends_block())
            .any(|record| {
                let after = std::mem::replace(&mut block_start, base + u64::from(record.end()));
                let before =
                    changes.partition_point(|&change| change <= base + u64::from(record.offset));
                record.target == start
                    && changes[..before]
                        .last()
                        .is_some_and(|&change| change > after)
            })
    }

    fn attach(&self, parent: FunctionId, evidence: Evidence, draft: &mut Draft) {
        draft.kinds[self.id.index()] = self.kind;
        draft.attach(self.id, parent, evidence);
    }

    fn entering(&self) -> impl Iterator<Item = &Link> {
        self.links.entering(self.id).iter()
    }

    /// Whether it belongs to `main`, whose FDEs come just before its own. It `is_apart` if its
    /// code, unlike its FDE, does not follow theirs.
    fn continues(&self, main: FunctionId, is_apart: bool, draft: &Draft) -> bool {
        let is_ours = |id: FunctionId| draft.main_of(id) == main;
        let ours = || self.entering().filter(|link| is_ours(link.from));
        let returns = self.links.returns_of(self.id).any(is_ours);
        let is_address_taken = self.links.is_address_taken[self.id.index()];
        if !returns && self.makes_round_trip_with_other(&is_ours) {
            return false;
        }
        if self.starts_in_frame {
            let inner = self.entering().filter(|link| link.is_inner());
            let is_bound_elsewhere = (inner.map(|link| link.from))
                .chain(self.links.returns_of(self.id))
                .any(|other| !is_ours(other) && self.links.is_called[other.index()]);
            return returns
                || ours().next().is_some()
                || !is_bound_elsewhere
                    && !is_address_taken
                    && (is_apart || self.entering().next().is_some());
        }
        let is_bound =
            returns || ours().any(|link| link.is_inner() || link.kind == LinkKind::Table);
        if !is_apart {
            // Hand-written neighbours share tails, but are not entered at both ends.
            let is_entered =
                |link: &Link| link.at_start || matches!(link.kind, LinkKind::Pad | LinkKind::Table);
            return is_bound && !is_address_taken && ours().any(is_entered);
        }
        let is_tail_call = |link: &Link| {
            link.kind == LinkKind::Jump && (!is_ours(link.from) || self.follows_epilogue(link.from))
        };
        is_bound
            || !is_address_taken
                && (ours().any(|link| link.kind == LinkKind::Branch)
                    || ours().next().is_some() && !self.entering().any(is_tail_call))
    }

    /// Whether a called function enters it at the start and is returned to, which outweighs any order.
    fn makes_round_trip_with_other(&self, is_ours: &dyn Fn(FunctionId) -> bool) -> bool {
        let returned_to = distinct(self.links.returns_of(self.id));
        self.entering().any(|link| {
            link.at_start
                && self.links.is_called[link.from.index()]
                && !is_ours(link.from)
                && returned_to.binary_search(&link.from).is_ok()
        })
    }

    /// The one function that the links point to. Until the last pass, other candidates that may
    /// yet turn out to be fragments are no parents.
    fn only_linked_parent(&self, draft: &Draft, is_last_pass: bool) -> Option<FunctionId> {
        let mains = |ids: &mut dyn Iterator<Item = FunctionId>| {
            let is_settled = |id: &FunctionId| match draft.adoptable.get(id) {
                Some(OrphanKind::InFrame) => false,
                Some(OrphanKind::InSplitSection) => is_last_pass,
                _ => true,
            };
            distinct(
                ids.map(|id| draft.main_of(id))
                    .filter(|&id| id != self.id && is_settled(&id)),
            )
        };
        let sources = |wanted: &dyn Fn(&Link) -> bool| {
            mains(
                &mut self
                    .entering()
                    .filter(|link| wanted(link))
                    .map(|link| link.from),
            )
        };
        let at_start = sources(&|link| link.at_start || link.kind == LinkKind::Pad);
        let inner = self.entering().filter(|link| link.is_inner());
        let bound = mains(
            &mut inner
                .map(|link| link.from)
                .chain(self.links.returns_of(self.id)),
        );
        let both: Vec<_> = bound
            .iter()
            .copied()
            .filter(|id| at_start.binary_search(id).is_ok())
            .collect();
        let candidates = if self.starts_in_frame {
            [both, bound, at_start]
                .into_iter()
                .find(|ids| !ids.is_empty())?
        } else if both.is_empty() && self.is_in_split_section && at_start.len() == 1 {
            sources(&|link| link.kind != LinkKind::Jump || self.kind == FunctionKind::Warm)
        } else {
            both
        };
        (candidates.len() == 1).then(|| candidates[0])
    }
}

/// A linker folds identical fragments. One that goes back to no parent, and that a second
/// function enters in the middle, is shared; at the start, that could be an empty fragment.
fn add_sharers(program: &Program<'_>, links: &Links, draft: &mut Draft) {
    for id in program
        .functions
        .ids()
        .filter(|&id| !program.functions[id].is_named())
    {
        if draft.parents_of(id).is_empty() || links.returns_of(id).next().is_some() {
            continue;
        }
        let sources = |at_start| {
            distinct(
                links
                    .entering(id)
                    .iter()
                    .filter(|link| link.at_start == at_start)
                    .map(|link| draft.main_of(link.from)),
            )
        };
        let (at_start, inside) = (sources(true), sources(false));
        for sharer in inside
            .into_iter()
            .filter(|source| at_start.binary_search(source).is_ok())
        {
            if !draft.classes.are_equivalent(sharer, id) {
                draft.attach(id, sharer, Evidence::Structure);
            }
        }
    }
}
