//! Finds where the old graph's exceptions are thrown in the new one, and where they land.
//!
//! Clean-up code is all alike, so a landing pad is known by the call that leads to it.

use rustc_hash::FxHashMap;

use super::Matcher;
use super::calls::MAX_COMPARED;
use crate::profile::stale::Builds;
use crate::profile::stale::graph::{Node, NodeId};
use crate::profile::stale::model::Call;
use crate::support::graph::order::flood;
use crate::support::ids::Id;

/// A call that threw stands for at most this many unpaired calls of the same function.
const MAX_COPIES: usize = 4;

/// Exceptions that are expected in the new graph.
#[derive(Clone, Copy)]
pub struct Throw {
    /// The node with the call, if that is known.
    pub from: Option<NodeId>,
    /// `None` if they leave the function at once.
    pub pad: Option<NodeId>,
    pub count: f64,
    /// Whether `from` is the partner of the node that threw, and not just a call of the same function.
    pub is_paired: bool,
    /// The pad at which they landed in the old graph.
    old_pad: Option<NodeId>,
}

impl Matcher<'_> {
    /// A throw for each old call that threw and that has a counterpart.
    pub(super) fn place_throws(&self, builds: &Builds) -> Vec<Throw> {
        let (old, new) = (self.views.old.graph, self.views.new.graph);
        let key = |side: usize, call: &Call| {
            let pair = call
                .callee
                .and_then(|callee| builds.pairing.pair_of(side, callee));
            pair.map_or((false, call.name), |pair| (true, pair.0))
        };
        let mut sites: Option<FxHashMap<_, Vec<_>>> = None;
        let mut throws = Vec::new();
        for node in old.ids() {
            let calls = old.calls(node);
            for (position, &(_, call)) in
                calls.iter().enumerate().filter(|(_, it)| it.1.unwound > 0)
            {
                let wanted = key(0, call);
                let earlier = calls[..position]
                    .iter()
                    .filter(|it| key(0, it.1) == wanted)
                    .count();
                let partner = self.new_of[node];
                let partners = partner.map_or(&[][..], |it| new.calls(it));
                let same = partners
                    .iter()
                    .filter(|it| key(1, it.1) == wanted)
                    .take(earlier + 1)
                    .last();
                let mut places = Vec::from_iter(partner.zip(same.map(|it| it.1)));
                if places.is_empty() {
                    let sites = sites.get_or_insert_with(|| self.unexplained_calls(key));
                    places.extend(sites.get(&wanted).into_iter().flatten().take(MAX_COPIES));
                }
                if places.is_empty() {
                    let with_pad = partners
                        .iter()
                        .rfind(|it| it.1.pad.is_some() == call.pad.is_some());
                    places.extend(partner.zip(with_pad.map(|it| it.1)));
                }
                let count = call.unwound as f64 * old.instance_of(node).share / places.len() as f64;
                throws.extend(places.into_iter().map(|(from, new_call)| Throw {
                    from: Some(from),
                    is_paired: Some(from) == partner,
                    pad: new.pad_of(from, new_call),
                    count,
                    old_pad: old.pad_of(node, call),
                }));
            }
        }
        throws
    }

    /// The new calls that may run and that no partner makes, by their keys.
    fn unexplained_calls<K: std::hash::Hash + Eq>(
        &self,
        key: impl Fn(usize, &Call) -> K,
    ) -> FxHashMap<K, Vec<(NodeId, &Call)>> {
        let (old, new) = (self.views.old.graph, self.views.new.graph);
        let mut sites: FxHashMap<K, Vec<_>> = FxHashMap::default();
        for node in new.ids().filter(|&node| !self.is_idle[node]) {
            let partner = self.old_of[node];
            let partners = partner.map_or(&[][..], |it| old.calls(it));
            for &(_, call) in new.calls(node) {
                if partners
                    .iter()
                    .take(MAX_COMPARED)
                    .all(|it| key(0, it.1) != key(1, call))
                {
                    sites.entry(key(1, call)).or_default().push((node, call));
                }
            }
        }
        sites
    }

    /// Pairs the pads of `throws`, and wakes the code behind them. If that leaves entries of the
    /// old graph unexplained, all code that only such entries reach may run.
    pub(super) fn enter_pads(&mut self, throws: &[Throw]) {
        let (old, new) = (&self.views.old, &self.views.new);
        let mut is_woken: Vec<bool> = new.is_exceptional.iter().map(|is| !is).collect();
        for throw in throws {
            let Some(pad) = throw.pad else { continue };
            flood(&mut is_woken, pad, |node| new.graph.successors(node));
            let pair = throw.old_pad.map(|it| (old.through[it], new.through[pad]));
            if let Some((a, b)) = pair.filter(|&(a, b)| self.are_free(a, b)) {
                self.pair(a, b);
            }
        }
        let wakes_all = !self.unexplained_entries(throws).is_empty();
        for node in new.graph.ids() {
            if new.is_exceptional[node] && (wakes_all || is_woken[node]) {
                self.is_idle[node] = false;
            }
        }
    }

    /// The side entries of the old graph that `throws` do not account for, with their counts.
    fn unexplained_entries(&self, throws: &[Throw]) -> Vec<(NodeId, f64)> {
        let mut landed: FxHashMap<NodeId, f64> = FxHashMap::default();
        for throw in throws {
            if let Some(pad) = throw.old_pad {
                *landed.entry(pad).or_default() += throw.count;
            }
        }
        let rest = |(node, it): (NodeId, &Node)| {
            Some((node, it.entered? - landed.get(&node).unwrap_or(&0.0)))
                .filter(|rest| rest.1 >= 0.5)
        };
        NodeId::zip(&self.views.old.graph.nodes)
            .skip(1)
            .filter_map(rest)
            .collect()
    }

    /// Adds a throw from nowhere for each of those entries whose code was found.
    pub(super) fn add_side_entries(&self, throws: &mut Vec<Throw>) {
        let (old, new) = (&self.views.old, &self.views.new);
        let is_entry = |node: &NodeId| new.graph.nodes[*node].entered.is_some();
        let entries = new.graph.ids().skip(1).filter(is_entry);
        let leading_to: FxHashMap<NodeId, NodeId> =
            entries.map(|node| (new.through[node], node)).collect();
        for (entry, count) in self.unexplained_entries(throws) {
            let partner = self.new_of[old.through[entry]];
            throws.extend(
                partner
                    .and_then(|it| leading_to.get(&it))
                    .map(|&pad| Throw {
                        from: None,
                        is_paired: true,
                        pad: Some(pad),
                        count,
                        old_pad: Some(entry),
                    }),
            );
        }
    }
}
