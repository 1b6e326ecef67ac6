//! Finds the calls that one side makes and the other does not, which it may have inlined.

use rustc_hash::FxHashMap;

use super::Matcher;
use crate::profile::stale::Builds;
use crate::profile::stale::{graph::NodeId, model::FunctionIndex};
use crate::support::ids::Id;

/// How many of a partner's calls are looked through.
pub(super) const MAX_COMPARED: usize = 64;

impl Matcher<'_> {
    /// For each side, the instance and position of such calls that may run.
    pub(super) fn one_sided_calls(&self, builds: &Builds) -> [Vec<(usize, usize)>; 2] {
        let graphs = [self.views.old.graph, self.views.new.graph];
        let partners = [&self.new_of, &self.old_of];
        let name = |side: usize, callee: FunctionIndex| builds.source_names[side][callee];
        let pair = |side: usize, callee: FunctionIndex| builds.pairing.pair_of(side, callee);
        let mut unexplained: FxHashMap<FunctionIndex, [Vec<(usize, usize)>; 2]> =
            FxHashMap::default();
        for side in 0..2 {
            for (id, node) in NodeId::zip(&graphs[side].nodes) {
                let runs = if side == 0 {
                    node.count > 0.0
                } else {
                    !self.is_idle[id]
                };
                let theirs = partners[side][id].map_or(&[][..], |it| graphs[1 - side].calls(it));
                for &(position, call) in graphs[side].calls(id).iter().filter(|_| runs) {
                    let Some((callee, key)) =
                        call.callee.and_then(|it| Some((it, pair(side, it)?)))
                    else {
                        continue;
                    };
                    let mut theirs = theirs
                        .iter()
                        .take(MAX_COMPARED)
                        .filter_map(|it| it.1.callee);
                    if !theirs.any(|it| {
                        pair(1 - side, it) == Some(key) || name(1 - side, it) == name(side, callee)
                    }) {
                        unexplained.entry(key).or_default()[side].push((node.instance, position));
                    }
                }
            }
        }
        let mut calls = [Vec::new(), Vec::new()];
        for sites in unexplained.into_values() {
            // Where both sides have some left, the blocks were only split or paired otherwise.
            for side in (0..2).filter(|&side| sites[side].len() > 2 * sites[1 - side].len()) {
                calls[side].extend(&sites[side]);
            }
        }
        calls.iter_mut().for_each(|calls| calls.sort_unstable());
        calls
    }
}
