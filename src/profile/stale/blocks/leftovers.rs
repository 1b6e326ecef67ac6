//! Estimates the counts of unpaired blocks from the old code that no pair accounts for.
//!
//! When a new check splits a block, only one half can be its pair. The other half still holds
//! instructions that ran as often as the old block did, and that are now found nowhere else.
//! Likewise, a new direct call stands for the old calls through a pointer to the same function.

use smallvec::SmallVec;

use super::Matcher;
use super::score::MAX_PAIRWISE_DEGREE;
use super::view::View;
use crate::profile::stale::graph::NodeId;

/// Estimates within this ratio of each other agree.
const AGREEMENT: f64 = 1.3;
/// The weight of agreeing features that makes an estimate half as sure as it can be.
const LEFTOVER_WEIGHT: f32 = 8.0;

#[derive(Clone, Copy, Default)]
struct Leftover {
    /// How often the old blocks that have the feature to spare ran, in all.
    count: f64,
    old_blocks: f32,
    new_blocks: f32,
}

/// For each unpaired new node, a count and a confidence from 0 to 1, if its features say anything.
/// The list is empty if there is no such node.
pub(super) fn estimates(matcher: &Matcher) -> Vec<Option<(f64, f32)>> {
    let views = matcher.views;
    if !views
        .new
        .non_forwarding()
        .any(|node| matcher.is_wanting(node))
    {
        return Vec::new();
    }
    let mut leftovers = vec![Leftover::default(); views.weights.len()];
    let mut add_old = |feature: u32, count: f64| {
        leftovers[feature as usize].count += count;
        leftovers[feature as usize].old_blocks += 1.0;
    };
    unexplained(&views.old, &matcher.new_of, &views.new)
        .for_each(|(node, feature)| add_old(feature, views.old.graph.nodes[node].count));
    views
        .hidden_calls
        .iter()
        .for_each(|&(feature, count)| add_old(feature, count));
    unexplained(&views.new, &matcher.old_of, &views.old)
        .for_each(|(_, feature)| leftovers[feature as usize].new_blocks += 1.0);

    let estimate = |node: NodeId| {
        if !matcher.is_wanting(node) {
            return None;
        }
        let beside = views
            .new
            .neighbours()
            .map(|lists| lists.of(node))
            .into_iter()
            .filter(|nodes| nodes.len() <= MAX_PAIRWISE_DEGREE)
            .flatten();
        let beside: SmallVec<[_; 2 * MAX_PAIRWISE_DEGREE]> = beside
            .filter_map(|&new| Some((matcher.old_of[new]?, new)))
            .collect();
        let vote = |&feature: &u32| {
            let (left, weight) = (leftovers[feature as usize], views.weights[feature as usize]);
            let has = |view: &View, node| view.features.of(node).binary_search(&feature).is_ok();
            if let Some(&(old, _)) = beside
                .iter()
                .find(|&&(old, new)| has(&views.old, old) && !has(&views.new, new))
            {
                return Some((views.old.graph.nodes[old].count, weight));
            }
            // If none of the old blocks ran, it does not matter which one is meant.
            let choices = if left.count == 0.0 {
                (left.new_blocks / left.old_blocks).max(1.0)
            } else {
                left.old_blocks * left.new_blocks
            };
            (left.old_blocks > 0.0 && left.new_blocks > 0.0)
                .then(|| (left.count / f64::from(left.new_blocks), weight / choices))
        };
        let mut votes: SmallVec<[(f64, f32); 16]> = views
            .new
            .features
            .of(node)
            .iter()
            .filter_map(vote)
            .collect();
        votes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let total: f32 = votes.iter().map(|vote| vote.1).sum();
        let mut below = 0.0;
        let median = votes
            .iter()
            .find(|vote| {
                below += vote.1;
                below >= total / 2.0
            })?
            .0;
        let agreeing = votes
            .iter()
            .filter(|vote| (median / AGREEMENT..=median * AGREEMENT).contains(&vote.0));
        let agreeing: f32 = agreeing.map(|vote| vote.1).sum();
        Some((median, agreeing / (views.new.mass[node] + LEFTOVER_WEIGHT)))
    };
    views.new.graph.ids().map(estimate).collect()
}

/// Each node of `view` with each feature that its partner lacks.
fn unexplained<'a>(
    view: &'a View,
    partners: &'a [Option<NodeId>],
    other: &'a View,
) -> impl Iterator<Item = (NodeId, u32)> {
    let differs = |&node: &NodeId| {
        partners[node].is_none_or(|partner| other.contents[partner] != view.contents[node])
    };
    view.non_forwarding().filter(differs).flat_map(move |node| {
        let theirs = partners[node].map_or(&[][..], |partner| other.features.of(partner));
        let ours = view
            .features
            .of(node)
            .chunk_by(u32::eq)
            .map(|equal| equal[0]);
        ours.filter(|feature| theirs.binary_search(feature).is_err())
            .map(move |feature| (node, feature))
    })
}
