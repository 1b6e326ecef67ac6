//! Where pointers go, across the whole program and whatever their types.
//!
//! A helper's callers must not seem to share their data. So a search that has entered a function
//! does not leave it for another caller.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::field_order::observations::{Effect, Length, Node, Observations, Pointer};
use crate::support::graph::csr::Csr;
use crate::support::graph::order::flood;

pub(super) struct FlowGraph {
    ids: FxHashMap<(Node, Side), u32>,
    nodes: Vec<Node>,
    /// Each with the offset that an untyped pointer has moved by.
    pub successors: Csr<(u32, Option<i32>)>,
    predecessors: Csr,
    /// The typed pointers that are passed to each node, and what is done with the node's own.
    pub arrivals: Csr<(Pointer, Length)>,
    pub uses: Csr<Effect>,
}

/// What is sent out of the program has nothing to do with what comes in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Within,
    Incoming,
}

impl FlowGraph {
    /// The parameters of the `exported` functions come from outside.
    pub fn new<'e>(families: &[Observations], exported: impl Iterator<Item = &'e u64>) -> Self {
        let (mut ids, mut nodes) = (FxHashMap::default(), Vec::new());
        let mut id = |node: Node, side| {
            let side = if node.is_end() { side } else { Side::Within };
            *ids.entry((node, side)).or_insert_with(|| {
                nodes.push(node);
                nodes.len() as u32 - 1
            })
        };
        let (mut edges, mut arrivals, mut uses) = (Vec::new(), Vec::new(), Vec::new());
        for &effect in families.iter().flat_map(|family| &family.effects) {
            match effect {
                Effect::Flows(from, to, offset) => {
                    edges.push((id(from, Side::Incoming), (id(to, Side::Within), offset)))
                }
                Effect::Passed(pointer, length, node) => {
                    arrivals.push((id(node, Side::Within), (pointer, length)))
                }
                Effect::Copied(.., node)
                | Effect::Viewed(node, ..)
                | Effect::Read(node, ..)
                | Effect::AtomicThrough(node, _) => {
                    uses.push((id(node, Side::Incoming), effect));
                }
                // The rest name no node.
                _ => {}
            }
        }
        let outside = id(Node::Outside, Side::Incoming);
        let exported: FxHashSet<_> = exported.map(|&address| address as u32).collect();
        for (parameter, node) in (0..).zip(&nodes) {
            if matches!(node, Node::Parameter(function, _) if exported.contains(function)) {
                edges.push((outside, (parameter, None)));
            }
        }
        let reversed = edges.iter().map(|&(from, (to, _))| (to, from));
        Self {
            successors: Csr::grouped(nodes.len(), edges.iter().copied()),
            predecessors: Csr::grouped(nodes.len(), reversed),
            arrivals: Csr::grouped(nodes.len(), arrivals.iter().copied()),
            uses: Csr::grouped(nodes.len(), uses.iter().copied()),
            ids,
            nodes,
        }
    }

    pub fn node(&self, id: u32) -> Node {
        self.nodes[id as usize]
    }

    pub fn matching(&self, wanted: impl Fn(Node) -> bool) -> impl Iterator<Item = u32> {
        (0..self.nodes.len() as u32).filter(move |&id| wanted(self.node(id)))
    }

    /// By node: whether what it points to may be sent to `end`, or to a node that `is_shared` with
    /// it, and whether it may point to bytes that have been there.
    pub fn reach(&self, end: Node, is_shared: impl Fn(Node) -> bool) -> Vec<(bool, bool)> {
        let is_return = |from, to| matches!((from, to), (Node::Returned(_), Node::Result(_)));
        let is_own = |node| matches!(node, Node::Result(_) | Node::Returned(_) | Node::Local(..));
        let side = |side| self.ids.get(&(end, side)).copied();
        let back = |to| self.predecessors.of(to).iter().copied();
        let forth = |from| self.successors.of(from).iter().map(|&(to, _)| to);
        let sinks = self.matching(is_shared).chain(side(Side::Within));
        let used = self.closure(sinks, back, |to, from| !is_return(from, to));
        let sources = members(&used).chain(side(Side::Incoming));
        let returned = self.closure(sources, forth, |_, to| !to.is_parameter());
        let is_sent = self.closure(members(&used), back, |to, _| is_own(to));
        let is_received = self.closure(members(&returned), forth, |from, to| !is_return(from, to));
        is_sent.into_iter().zip(is_received).collect()
    }

    /// No path leads through the world outside.
    fn closure<I: Iterator<Item = u32>>(
        &self,
        roots: impl Iterator<Item = u32>,
        neighbours: impl Fn(u32) -> I,
        may_step: impl Fn(Node, Node) -> bool + Copy,
    ) -> Vec<bool> {
        let mut is_reached = vec![false; self.nodes.len()];
        let is_open = move |from, to: Node| !to.is_end() && may_step(from, to);
        let next = |id| neighbours(id).filter(move |&next| is_open(self.node(id), self.node(next)));
        roots.for_each(|root| flood(&mut is_reached, root, next));
        is_reached
    }
}

fn members(set: &[bool]) -> impl Iterator<Item = u32> {
    (0..set.len() as u32).filter(|&id| set[id as usize])
}
