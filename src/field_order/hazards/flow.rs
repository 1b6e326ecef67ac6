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

/// By node.
pub(super) struct Reach {
    /// Whether what it points to may be handed to the end that was asked for.
    pub is_sent: Vec<bool>,
    /// Whether it may point to bytes that this end has had.
    pub is_received: Vec<bool>,
}

impl FlowGraph {
    /// The parameters of the `exported` functions come from outside.
    pub fn new<'e>(families: &[Observations], exported: impl Iterator<Item = &'e u64>) -> Self {
        let (mut ids, mut nodes) = (FxHashMap::default(), Vec::new());
        let mut id = |node, side| {
            let side = if matches!(node, Node::Io | Node::Outside) {
                side
            } else {
                Side::Within
            };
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
                Fact::Atomic(_) | Fact::Cast(..) | Fact::Range(..) | Fact::Walked(..) => {}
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

    pub fn is_parameter(&self, node: u32) -> bool {
        matches!(self.nodes[node as usize], Node::Parameter(..))
    }

    /// What is tied to `end`, or to a node that `is_shared` with it.
    pub fn reach(&self, end: Node, is_shared: impl Fn(Node) -> bool) -> Reach {
        let node = |id: u32| self.nodes[id as usize];
        let is_return = |from| matches!(node(from), Node::Returned(_));
        let is_end = |id| matches!(node(id), Node::Io | Node::Outside);
        let back = |to| {
            self.predecessors
                .of(to)
                .iter()
                .copied()
                .filter(move |&from| !is_end(from))
        };
        let forth = |from| {
            self.successors
                .of(from)
                .iter()
                .map(|&(to, _)| to)
                .filter(move |&to| !is_end(to))
        };
        let side = |side| self.ids.get(&(end, side)).copied();
        let shared = self
            .nodes()
            .filter(|&(_, node)| is_shared(node))
            .map(|(id, _)| id);
        let used = self.closure(shared.chain(side(Side::Within)), |to| {
            back(to).filter(|&from| !is_return(from))
        });
        let is_own = |id| {
            matches!(
                node(id),
                Node::Result(_) | Node::Returned(_) | Node::Local(..)
            )
        };
        let is_sent = self.closure(marked(&used), |to| back(to).filter(move |_| is_own(to)));
        let arrivals = marked(&used).chain(side(Side::Incoming));
        let returned = self.closure(arrivals, |from| {
            forth(from).filter(|&to| !self.is_parameter(to))
        });
        let is_received = self.closure(marked(&returned), |from| {
            forth(from).filter(move |_| !is_return(from))
        });
        Reach {
            is_sent,
            is_received,
        }
    }

    fn closure<I: Iterator<Item = u32>>(
        &self,
        roots: impl Iterator<Item = u32>,
        next: impl Fn(u32) -> I,
    ) -> Vec<bool> {
        let mut is_reached = vec![false; self.nodes.len()];
        roots.for_each(|root| flood(&mut is_reached, root, &next));
        is_reached
    }
}

fn marked(marks: &[bool]) -> impl Iterator<Item = u32> {
    (0..)
        .zip(marks)
        .filter_map(|(id, &is_marked)| is_marked.then_some(id))
}
