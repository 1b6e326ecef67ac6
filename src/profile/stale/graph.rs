//! One control-flow graph over a function and the callees grafted into it.
//!
//! A call does not end a block, so a grafted callee goes in front of the block that calls it: that
//! block's branch still comes last, as it does in inlined code.

use super::inlining::Instance;
use super::model::{Block, Call, End};
use crate::support::graph::csr::Csr;
use crate::support::graph::order::ReversePostorder;
use crate::support::ids::{Id, id};
use crate::support::sorted::{distinct, run_of};

id! {
    /// A position in [`Graph::nodes`].
    NodeId
}

id! {
    /// A position in [`Graph::edges`].
    EdgeId
}

/// The first node of every graph.
pub const ENTRY: NodeId = NodeId(0);

pub struct Graph<'a> {
    pub instances: Vec<Instance<'a>>,
    /// Where each instance's parts start.
    pub bases: Vec<Base>,
    /// The first is the entry.
    pub nodes: Vec<Node<'a>>,
    pub edges: Vec<Edge>,
    /// The nodes that the entries lead to, each before its successors but for loops.
    pub order: Vec<NodeId>,
    /// How many of those the first entry leads to. Only exceptions and other side entries reach the rest.
    pub ordinary: usize,
    calls: Csr<(usize, &'a Call)>,
    heads: Vec<NodeId>,
    successors: Csr<EdgeId>,
    predecessors: Csr<EdgeId>,
}

/// An instance has a node through which it is entered, followed by one for each of its blocks.
#[derive(Clone, Copy)]
pub struct Base {
    pub entry_node: NodeId,
    pub first_edge: usize,
}

impl Base {
    pub fn node(self, block: u32) -> NodeId {
        NodeId(self.entry_node.0 + 1 + block)
    }
}

#[derive(Default)]
pub struct Node<'a> {
    /// `None` for an instance's entry node.
    pub block: Option<&'a Block>,
    pub instance: usize,
    pub count: f64,
    /// How often it is entered from outside, as a landing pad is; `None` where it cannot be.
    pub entered: Option<f64>,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: NodeId,
    pub to: NodeId,
    pub count: f64,
}

impl<'a> Graph<'a> {
    pub fn new(instances: Vec<Instance<'a>>) -> Self {
        let mut nodes =
            Vec::with_capacity(instances.iter().map(|it| 1 + it.body.blocks.len()).sum());
        let mut bases = Vec::new();
        let mut first_edge = 0;
        for (index, instance) in instances.iter().enumerate() {
            bases.push(Base {
                entry_node: NodeId::new(nodes.len()),
                first_edge,
            });
            first_edge += instance.body.edges.len();
            add_nodes(&mut nodes, index, instance);
        }
        let copies = (instances.iter().zip(0..)).filter_map(|(it, index)| Some((it.site?, index)));
        let copies = distinct(copies);
        let (edges, heads) = connect(&instances, &bases, &copies, &nodes);
        let mut calls = Vec::new();
        for (index, (instance, base)) in instances.iter().zip(&bases).enumerate() {
            let is_open =
                |call: &(usize, _)| run_of(&copies, |it| it.0, (index, call.0)).is_empty();
            let open = instance.body.calls.iter().enumerate().filter(is_open);
            calls.extend(open.map(|call| (base.node(call.1.block), call)));
        }
        let mut graph = Self {
            order: Vec::new(),
            ordinary: 0,
            calls: Csr::grouped(nodes.len(), calls.iter().copied()),
            heads,
            successors: Csr::positions(nodes.len(), edges.iter().map(|edge| edge.from)),
            predecessors: Csr::positions(nodes.len(), edges.iter().map(|edge| edge.to)),
            instances,
            bases,
            nodes,
            edges,
        };
        let mut order = ReversePostorder::new(graph.nodes.len());
        order.extend([ENTRY], |node| graph.successors(node));
        let ordinary = order.nodes.len();
        for root in graph
            .ids()
            .filter(|&node| graph.nodes[node].entered.is_some())
        {
            order.extend([root], |node| graph.successors(node));
        }
        (graph.order, graph.ordinary) = (order.nodes, ordinary);
        graph
    }

    /// The calls that were not grafted, with their positions in the instance's body.
    #[inline]
    pub fn calls(&self, node: NodeId) -> &[(usize, &'a Call)] {
        self.calls.of(node)
    }

    #[inline]
    pub fn edges_from(&self, node: NodeId) -> &[EdgeId] {
        self.successors.of(node)
    }

    #[inline]
    pub fn edges_to(&self, node: NodeId) -> &[EdgeId] {
        self.predecessors.of(node)
    }

    #[inline]
    pub fn successors(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.edges_from(node)
            .iter()
            .map(|&edge| self.edges[edge].to)
    }

    pub fn instance_of(&self, node: NodeId) -> &Instance<'a> {
        &self.instances[self.nodes[node].instance]
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + Clone + use<> {
        NodeId::all(self.nodes.len())
    }

    /// Where an exception from one of a node's calls lands: in its own instance, or in a caller's.
    pub fn pad_of(&self, node: NodeId, call: &Call) -> Option<NodeId> {
        let (mut instance, mut pad) = (self.nodes[node].instance, call.pad);
        while pad.is_none() {
            let (parent, position) = self.instances[instance].site?;
            (instance, pad) = (parent, self.instances[parent].body.calls[position].pad);
        }
        pad.map(|pad| self.bases[instance].node(pad))
    }

    /// How often a node's calls threw.
    pub fn unwound(&self, node: NodeId) -> f64 {
        let sum: f64 = self
            .calls(node)
            .iter()
            .map(|call| call.1.unwound as f64)
            .sum();
        sum * self.instance_of(node).share
    }

    /// How often a node that has successors ran without going on to one.
    pub fn missing(&self, node: NodeId) -> f64 {
        let edges = self
            .edges_from(node)
            .iter()
            .map(|&edge| self.edges[edge].count);
        let outflow = edges.reduce(|a, b| a + b);
        outflow.map_or(0.0, |outflow| (self.nodes[node].count - outflow).max(0.0))
    }

    /// Whether anything entered it other than by its first entry.
    pub fn has_side_entries(&self) -> bool {
        self.nodes[1..].iter().any(|node| node.entered > Some(0.0))
    }

    /// Where control goes when it is bound for a node: there, or to the first callee in front of it.
    pub fn head(&self, node: NodeId) -> NodeId {
        self.heads[node]
    }

    /// Whether a node ends in a trap, or in a call that never returns.
    pub fn is_dead_end(&self, node: NodeId) -> bool {
        self.edges_from(node).is_empty() && self.end(node) != End::Return
    }

    pub fn end(&self, node: NodeId) -> End {
        self.nodes[node].block.map_or(End::Plain, |block| block.end)
    }
}

fn add_nodes<'a>(nodes: &mut Vec<Node<'a>>, index: usize, instance: &Instance<'a>) {
    let Instance {
        body, share, site, ..
    } = *instance;
    let count = body.entries() * share;
    nodes.push(Node {
        instance: index,
        count,
        entered: site.is_none().then_some(count),
        ..Node::default()
    });
    let first = nodes.len();
    nodes.extend(
        body.blocks
            .iter()
            .zip(body.block_counts())
            .map(|(block, count)| Node {
                block: Some(block),
                instance: index,
                count: count * share,
                entered: block.entered.map(|count| count as f64 * share),
            }),
    );
    nodes[first].entered = None;
}

/// The bodies' own edges, in order, and then those into and out of each instance; and each node's head.
fn connect(
    instances: &[Instance],
    bases: &[Base],
    copies: &[((usize, usize), usize)],
    nodes: &[Node],
) -> (Vec<Edge>, Vec<NodeId>) {
    // Where control goes when it is bound for a node, and when an instance returns.
    let mut head: Vec<NodeId> = NodeId::all(nodes.len()).collect();
    let mut resume = vec![None; instances.len()];
    let mut tail_callee = vec![None; nodes.len()];
    for &((parent, position), instance) in copies.iter().rev() {
        let call = &instances[parent].body.calls[position];
        let node = bases[parent].node(call.block);
        if call.tail {
            tail_callee[node] = Some(bases[instance].entry_node);
        } else {
            resume[instance] = Some(std::mem::replace(
                &mut head[node],
                bases[instance].entry_node,
            ));
        }
    }

    let mut edges = Vec::with_capacity(instances.iter().map(|it| it.body.edges.len() + 3).sum());
    for (instance, base) in instances.iter().zip(bases) {
        edges.extend(instance.body.edges.iter().map(|edge| Edge {
            from: base.node(edge.from),
            to: head[base.node(edge.to)],
            count: edge.count as f64 * instance.share,
        }));
    }
    for (index, (instance, base)) in instances.iter().zip(bases).enumerate() {
        if let Some((parent, _)) = instance.site {
            resume[index] = resume[index].or(resume[parent]);
        }
        let mut leave = |from: NodeId, to: NodeId| {
            edges.push(Edge {
                from,
                to,
                count: nodes[from].count,
            })
        };
        leave(base.entry_node, head[base.node(0)]);
        for (node, block) in (0..).map(|it| base.node(it)).zip(&instance.body.blocks) {
            if let Some(to) =
                tail_callee[node].or(resume[index].filter(|_| block.end == End::Return))
            {
                leave(node, to);
            }
        }
    }
    (edges, head)
}
