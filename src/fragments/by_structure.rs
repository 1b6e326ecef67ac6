//! Fragments and parents among functions that have no names.
//!
//! A fragment gives itself away: nothing calls it, its FDE often starts with a frame already
//! built, and it is entered by branches or in the middle. Compilers emit its FDE right after its
//! parent's, which settles most cases. BOLT does not, so there the links must point one way only.

use super::links::{Link, LinkKind, Links};
use super::{Adoptable, Draft, Evidence};
use crate::functions::FunctionId;
use crate::names::FunctionKind;
use crate::scan::Program;
use crate::sorted::distinct;

/// A fragment that only its siblings are linked with has to wait for them.
const PASSES: usize = 4;

pub(super) fn may_be_fragment(program: &Program<'_>, is_live: &[bool], id: FunctionId) -> bool {
    let extent = &program.functions[id];
    !extent.is_named() && extent.fde.is_some() && is_live[id.index()]
}

pub(super) fn resolve(program: &Program<'_>, links: &Links, is_live: &[bool], draft: &mut Draft) {
    let mut in_order: Vec<FunctionId> = program
        .functions
        .ids()
        .filter(|&id| program.functions[id].fde.is_some())
        .collect();
    in_order.sort_by_key(|&id| program.functions[id].fde);
    let is_bolt_output = program.image.is_bolt_output();
    let mut loose = Vec::new();
    // The last main part in FDE order, and the function before this one.
    let mut run: Option<(FunctionId, FunctionId)> = None;
    for id in in_order {
        if may_be_fragment(program, is_live, id) && !links.is_called[id.index()] {
            let section = program
                .image
                .section_at(program.functions[id].address)
                .map_or(&[][..], |section| section.name);
            let is_moved =
                is_bolt_output && program.functions[id].declared_kind != FunctionKind::Original;
            let suspect = Suspect {
                id,
                links,
                starts_in_frame: program
                    .fde(id)
                    .is_some_and(|fde| program.unwind.starts_in_frame(fde)),
                kind: if section == b".text.warm" {
                    FunctionKind::Warm
                } else {
                    FunctionKind::Cold
                },
                is_in_split_section: is_moved
                    && (section == b".text.warm" || section.starts_with(b".text.cold")),
            };
            let run = run.filter(|_| !is_moved);
            let is_apart = run.is_some_and(|(main, last)| {
                ![main, last]
                    .iter()
                    .any(|before| before.index() + 1 == id.index())
            });
            if let Some((main, _)) = run
                && suspect.continues(main, is_apart, draft)
            {
                suspect.attach(main, Evidence::UnwindOrder, draft);
            } else {
                if suspect.starts_in_frame {
                    draft.adoptable.insert(id, Adoptable::InFrame);
                } else if suspect.is_in_split_section && !links.is_address_taken[id.index()] {
                    draft.adoptable.insert(id, Adoptable::InSplitSection);
                } else if let Some((main, _)) = run
                    && is_apart
                {
                    draft.adoptable.insert(id, Adoptable::After(main));
                }
                loose.push(suspect);
            }
        }
        run = Some((draft.main_of(id), id));
    }
    for pass in 1..=PASSES {
        loose.retain(|suspect| {
            let parent = suspect.only_linked_parent(draft, pass == PASSES);
            parent
                .inspect(|&parent| suspect.attach(parent, Evidence::Structure, draft))
                .is_none()
        });
    }
    add_sharers(program, links, draft);
}

/// An unnamed function that nothing calls.
struct Suspect<'s> {
    id: FunctionId,
    links: &'s Links,
    starts_in_frame: bool,
    /// What it is if it is a fragment.
    kind: FunctionKind,
    /// In a section where BOLT puts fragments, and also whole functions that never ran.
    is_in_split_section: bool,
}

impl Suspect<'_> {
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
        if self.starts_in_frame {
            let returns_elsewhere = self
                .links
                .returns_of(self.id)
                .any(|to| !is_ours(to) && self.links.is_called[to.index()]);
            return returns
                || ours().next().is_some()
                || !returns_elsewhere
                    && !is_address_taken
                    && (is_apart || self.entering().next().is_some());
        }
        let is_inner =
            |link: &Link| !link.at_start || matches!(link.kind, LinkKind::Pad | LinkKind::Table);
        let is_bound = returns || ours().any(is_inner);
        if !is_apart {
            // Hand-written neighbours share tails, but are not entered at both ends.
            return is_bound
                && !is_address_taken
                && ours().any(|link| link.at_start || link.kind == LinkKind::Pad);
        }
        let is_tail_called = self
            .entering()
            .any(|link| link.kind == LinkKind::Jump && link.at_start && !is_ours(link.from));
        is_bound
            || !is_address_taken
                && ours().any(|link| link.kind == LinkKind::Branch || !is_tail_called)
    }

    /// The one function that the links point to. Until the last pass, other suspects that may
    /// yet turn out to be fragments are no candidates.
    fn only_linked_parent(&self, draft: &Draft, is_last_pass: bool) -> Option<FunctionId> {
        let mains = |ids: &mut dyn Iterator<Item = FunctionId>| {
            let is_settled = |id: &FunctionId| match draft.adoptable.get(id) {
                Some(Adoptable::InFrame) => false,
                Some(Adoptable::InSplitSection) => is_last_pass,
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
        let inner = self
            .entering()
            .filter(|link| !link.at_start || link.kind == LinkKind::Pad);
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
        } else if self.links.is_address_taken[self.id.index()] {
            return None;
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
