//! Parents of named fragments by their branches: among namesakes, or with no name to go by.

use super::by_name::{ByName, Open};
use super::links::{LinkKind, Links};
use super::{Draft, Evidence, Unattached};
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::support::sorted::distinct;
use crate::symbols::names::{self, FunctionKind};

/// A fragment that only its siblings enter has to wait for them.
const PASSES: usize = 3;
const MAX_CANDIDATES_LISTED: usize = 8;

pub(super) fn resolve(program: &Program<'_>, names: &ByName<'_>, links: &Links, draft: &mut Draft) {
    let mut pending: Vec<&[Open<'_>]> = names
        .open
        .chunk_by(|a, b| a.fragment == b.fragment)
        .collect();
    for _ in 0..PASSES {
        pending.retain(|open| {
            let chosen =
                Neighbours::of(program, links, draft, open[0].fragment).choose(names, open);
            chosen
                .iter()
                .for_each(|&parent| draft.attach(open[0].fragment, parent, Evidence::Branches));
            chosen.is_empty()
        });
    }
    for open in pending {
        let fragment = open[0].fragment;
        for global in open.iter().filter_map(|name| name.fallback) {
            draft.attach(fragment, global, Evidence::GlobalName);
        }
        if !draft.parents_of(fragment).is_empty() {
            continue;
        }
        let namesakes = &names.namesakes[open[0].parent_name].all;
        let is_called = links.is_called[fragment.index()]
            || links
                .entering(fragment)
                .iter()
                .any(|link| link.kind == LinkKind::Call);
        if namesakes.is_empty() && is_called {
            // An ordinary function that happens to be called `cache.warm`.
            draft.kinds[fragment.index()] = FunctionKind::Main;
            continue;
        }
        let entering = Neighbours::of(program, links, draft, fragment).entering;
        let candidates = if namesakes.is_empty() {
            &entering
        } else {
            namesakes
        };
        let listed = candidates
            .iter()
            .copied()
            .take(MAX_CANDIDATES_LISTED)
            .collect();
        draft.unattached.push(Unattached {
            fragment,
            candidates: listed,
            candidate_count: candidates.len(),
        });
    }
}

/// gold keeps one name when it folds identical fragments, so the other parents have none. A
/// fragment that never goes back to its parent is the only kind that can have been folded.
pub(super) fn add_folded_parents(program: &Program<'_>, links: &Links, draft: &mut Draft) {
    for fragment in program.functions.ids() {
        if draft.parents_of(fragment).is_empty() || links.returns_of(fragment).next().is_some() {
            continue;
        }
        for link in links.entering(fragment).iter().filter(|link| link.at_start) {
            let is_next_door = link.kind != LinkKind::Jump
                && program.functions[link.from].end() == program.functions[fragment].address;
            if !is_next_door && !draft.classes.are_equivalent(link.from, fragment) {
                draft.attach(fragment, link.from, Evidence::Folding);
            }
        }
    }
}

/// The functions that a fragment is linked with. A sibling stands for its parents too.
struct Neighbours {
    entering: Vec<FunctionId>,
    returned_to: Vec<FunctionId>,
    /// The fragments among them, which are parents only by name.
    fragments: Vec<FunctionId>,
}

impl Neighbours {
    fn of(program: &Program<'_>, links: &Links, draft: &Draft, fragment: FunctionId) -> Self {
        let functions = &program.functions;
        // Only `foo.cold.N` may be an outlined function, which its parent calls.
        let may_be_called = functions
            .symbols(fragment)
            .iter()
            .any(|s| names::strip_number(s.name).is_some());
        let entering = links.entering(fragment).iter().filter(|link| {
            let is_next_door = link.at_start
                && link.kind == LinkKind::Branch
                && functions[link.from].end() == functions[fragment].address;
            !is_next_door && (link.kind.is_transfer() || may_be_called)
        });
        let with_parents = |ids: &mut dyn Iterator<Item = FunctionId>| {
            let all = ids.flat_map(|id| {
                draft
                    .parents_of(id)
                    .iter()
                    .map(|link| link.parent)
                    .chain([id])
            });
            distinct(
                all.filter(|&id| id != fragment && !draft.classes.are_equivalent(id, fragment)),
            )
        };
        let entering = with_parents(&mut entering.map(|link| link.from));
        let returned_to = with_parents(&mut links.returns_of(fragment));
        let is_fragment = |id: &FunctionId| functions[*id].declared_kind.is_fragment();
        let fragments = distinct(
            entering
                .iter()
                .chain(&returned_to)
                .copied()
                .filter(is_fragment),
        );
        Self {
            entering,
            returned_to,
            fragments,
        }
    }

    /// At most one parent for each open name.
    fn choose(&self, names: &ByName<'_>, open: &[Open<'_>]) -> Vec<FunctionId> {
        let namesakes = distinct(open.iter().map(|name| name.parent_name));
        let namesakes: Vec<_> = namesakes
            .iter()
            .map(|name| &names.namesakes[name].all)
            .filter(|all| !all.is_empty())
            .collect();
        let is_namesake =
            |id: &FunctionId| namesakes.iter().any(|all| all.binary_search(id).is_ok());
        let is_main = |id: &FunctionId| self.fragments.binary_search(id).is_err();
        let both: Vec<_> = self
            .entering
            .iter()
            .copied()
            .filter(|id| self.returned_to.binary_search(id).is_ok())
            .collect();
        let pick = |ids: &[FunctionId], fits: &dyn Fn(&FunctionId) -> bool| {
            let fitting: Vec<_> = ids.iter().copied().filter(fits).collect();
            (1..=open.len()).contains(&fitting.len()).then_some(fitting)
        };
        let strongest = |fits: &dyn Fn(&FunctionId) -> bool| {
            [&both, &self.returned_to, &self.entering]
                .into_iter()
                .find_map(|ids| pick(ids, fits))
        };
        // One-way evidence is too weak to pass over functions that do bear the name.
        let otherwise = || {
            if namesakes.is_empty() {
                strongest(&is_main)
            } else {
                pick(&both, &is_main)
            }
        };
        strongest(&is_namesake)
            .or_else(otherwise)
            .unwrap_or_default()
    }
}
