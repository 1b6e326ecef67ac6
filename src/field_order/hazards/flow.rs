//! Where pointers go, across the whole program and whatever their types.
//!
//! A helper's callers must not seem to share their data. So a search that has entered a function
//! does not leave it for another caller.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::field_order::facts::{Fact, Length, Node, Observations, Pointer};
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
    pub uses: Csr<Fact>,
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
        let mut id = |node, side| {
            let is_end = matches!(node, Node::Io | Node::Outside);
            let side = if is_end { side } else { Side::Within };
            *ids.entry((node, side)).or_insert_with(|| {
                nodes.push(node);
                nodes.len() as u32 - 1
            })
        };
        let (mut edges, mut arrivals, mut uses) = (Vec::new(), Vec::new(), Vec::new());
        for &fact in families.iter().flat_map(|family| &family.facts) {
            match fact {
                Fact::Flows(from, to, offset) => {
                    edges.push((id(from, Side::Incoming), (id(to, Side::Within), offset)))
                }
                Fact::Passed(pointer, length, node) => {
                    arrivals.push((id(node, Side::Within), (pointer, length)))
                }
                Fact::Copied(.., node)
                | Fact::Viewed(node, ..)
                | Fact::Read(node, ..)
                | Fact::AtomicThrough(node, _) => {
                    uses.push((id(node, Side::Incoming), fact));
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
        Self {
            successors: Csr::grouped(nodes.len(), edges.iter().copied()),
            predecessors: Csr::grouped(
                nodes.len(),
                edges.iter().map(|&(from, (to, _))| (to, from)),
            ),
            arrivals: Csr::grouped(nodes.len(), arrivals.iter().copied()),
            uses: Csr::grouped(nodes.len(), uses.iter().copied()),
            ids,
            nodes,
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = (u32, Node)> {
        (0..).zip(self.nodes.iter().copied())
    }

    /// Whether the node is given pointers by code that knows their type.
    pub fn is_holder(&self, node: u32) -> bool {
        matches!(
            self.nodes[node as usize],
            Node::Parameter(..) | Node::Field(_) | Node::Global(_)
        )
    }

    pub fn is_parameter(&self, node: u32) -> bool {
        matches!(self.nodes[node as usize], Node::Parameter(..))
    }

    /// By node: whether what it points to may be sent to `end`, or to a node that `is_shared` with
    /// it, and whether it may point to bytes that have been there.
    pub fn reach(&self, end: Node, is_shared: impl Fn(Node) -> bool) -> Vec<(bool, bool)> {
        let node = |id: u32| self.nodes[id as usize];
        let is_return =
            |from, to| matches!((node(from), node(to)), (Node::Returned(_), Node::Result(_)));
        let is_own = |id| {
            matches!(
                node(id),
                Node::Result(_) | Node::Returned(_) | Node::Local(..)
            )
        };
        let side = |side| self.ids.get(&(end, side)).copied();
        let back = |to| self.predecessors.of(to).iter().copied();
        let forth = |from| self.successors.of(from).iter().map(|&(to, _)| to);
        let shared = self
            .nodes()
            .filter_map(|(id, node)| is_shared(node).then_some(id));
        let used = self.closure(shared.chain(side(Side::Within)), back, |to, from| {
            !is_return(from, to)
        });
        let sources = marked(&used).chain(side(Side::Incoming));
        let returned = self.closure(sources, forth, |_, to| !self.is_parameter(to));
        let is_sent = self.closure(marked(&used), back, |to, _| is_own(to));
        let is_received = self.closure(marked(&returned), forth, |from, to| !is_return(from, to));
        is_sent.into_iter().zip(is_received).collect()
    }

    /// No path leads through the world outside.
    fn closure<I: Iterator<Item = u32>>(
        &self,
        roots: impl Iterator<Item = u32>,
        neighbours: impl Fn(u32) -> I,
        may_step: impl Fn(u32, u32) -> bool + Copy,
    ) -> Vec<bool> {
        let mut is_reached = vec![false; self.nodes.len()];
        let is_inside = |id: u32| !matches!(self.nodes[id as usize], Node::Io | Node::Outside);
        let next = |id| neighbours(id).filter(move |&next| is_inside(next) && may_step(id, next));
        roots.for_each(|root| flood(&mut is_reached, root, next));
        is_reached
    }
}

fn marked(marks: &[bool]) -> impl Iterator<Item = u32> {
    (0..)
        .zip(marks)
        .filter_map(|(id, &is_marked)| is_marked.then_some(id))
}
