//! Guesses where a branch goes when no old block stands for it.
//!
//! The old profile is the teacher: it shows how often this program takes an edge with a given
//! comparison, target or direction. The most specific clues count most.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::graph::{EdgeId, Graph, NodeId};
use super::lines::LineMap;
use super::model::{Block, Body, Edge, End, Function, Line};
use crate::support::graph::csr::Csr;
use crate::support::graph::order::flood;
use crate::support::ids::Id;
use crate::support::sorted::run_of;

/// In the order of [`clues`]. Set by hand, on the tuning pairs of `docs/stale-profiles.md`.
const CLUE_WEIGHTS: [f32; 7] = [16.0, 3.0, 2.0, 2.0, 1.0, 1.0, 16.0];
/// The weight of the guess that all ways are equally likely.
const EVEN_ODDS_WEIGHT: f32 = 0.05;
/// What is left of the odds of a way from which the function cannot return.
const DOOMED_ODDS: f64 = 1e-4;

pub struct Predictor {
    /// For each clue, the sum of its edges' probabilities and their number.
    seen: FxHashMap<u64, (f32, f32)>,
}

impl Predictor {
    pub fn new(old: &[Function], lines: &LineMap) -> Self {
        let bodies = || old.iter().filter_map(|function| function.body.as_ref());
        let taken = bodies()
            .flat_map(|body| &body.edges)
            .filter(|edge| edge.count > 0);
        let mut seen: FxHashMap<u64, (f32, f32)> =
            FxHashMap::with_capacity_and_hasher(taken.count(), FxBuildHasher);
        for body in bodies() {
            for edges in body
                .edges
                .chunk_by(|a, b| a.from == b.from)
                .filter(|edges| edges.len() > 1)
            {
                let total: f32 = edges.iter().map(|edge| edge.count as f32).sum();
                for (slot, edge) in edges.iter().enumerate().filter(|_| total > 0.0) {
                    for clue in clues(body, edge, slot, |line| lines.moved(line)) {
                        let (sum, times) = seen.entry(clue).or_default();
                        (*sum, *times) = (*sum + edge.count as f32 / total, *times + 1.0);
                    }
                }
            }
        }
        Self { seen }
    }

    /// The probability of each of a block's `edges`, given that it runs.
    fn predict(&self, body: &Body, returns: &[bool], edges: &[Edge], odds: &mut [f64]) {
        for (slot, (edge, odds)) in edges.iter().zip(&mut *odds).enumerate() {
            let (mut sum, mut weights) = (EVEN_ODDS_WEIGHT / edges.len() as f32, EVEN_ODDS_WEIGHT);
            for (clue, weight) in clues(body, edge, slot, |line| line).zip(CLUE_WEIGHTS) {
                if let Some(&(total, times)) = self.seen.get(&clue) {
                    sum += weight * total / (times + 1.0);
                    weights += weight * times / (times + 1.0);
                }
            }
            let doomed = returns[edge.from as usize] && !returns[edge.to as usize];
            *odds = f64::from(sum / weights).powi(2) * if doomed { DOOMED_ODDS } else { 1.0 };
        }
        let total: f64 = odds.iter().sum();
        odds.iter_mut().for_each(|odds| *odds /= total);
    }
}

/// The probability of each edge of a graph. Most branches have old odds or never run, so one is
/// predicted only when it is asked for.
pub struct Odds<'a> {
    graph: &'a Graph<'a>,
    predictor: &'a Predictor,
    by_edge: Vec<f64>,
    /// By node.
    is_known: Vec<bool>,
    /// By instance, what [`leads_to_return`] gives.
    returns: Vec<Option<Vec<bool>>>,
}

impl<'a> Odds<'a> {
    pub fn new(graph: &'a Graph<'a>, predictor: &'a Predictor) -> Self {
        Self {
            graph,
            predictor,
            by_edge: vec![1.0; graph.edges.len()],
            is_known: graph
                .ids()
                .map(|node| graph.edges_from(node).len() < 2)
                .collect(),
            returns: vec![None; graph.instances.len()],
        }
    }

    #[inline]
    pub fn of(&mut self, edge: EdgeId) -> f64 {
        let node = self.graph.edges[edge].from;
        if !std::mem::replace(&mut self.is_known[node], true) {
            self.predict(node);
        }
        self.by_edge[edge]
    }

    /// `count` times the probability of the edge.
    #[inline]
    pub fn share(&mut self, edge: EdgeId, count: f64) -> f64 {
        if count > 0.0 {
            count * self.of(edge)
        } else {
            0.0
        }
    }

    /// All edges of a node must be set, or one must have been asked for.
    pub fn set(&mut self, edge: EdgeId, odds: f64) {
        self.is_known[self.graph.edges[edge].from] = true;
        self.by_edge[edge] = odds;
    }

    fn predict(&mut self, node: NodeId) {
        let instance = self.graph.nodes[node].instance;
        let (body, base) = (
            self.graph.instances[instance].body,
            self.graph.bases[instance],
        );
        let edges = run_of(&body.edges, |edge| base.node(edge.from), node);
        let returns = self.returns[instance].get_or_insert_with(|| leads_to_return(body));
        let first = self.graph.edges_from(node)[0].index();
        (self.predictor).predict(
            body,
            returns,
            edges,
            &mut self.by_edge[first..][..edges.len()],
        );
    }
}

/// Whether a return can be reached from each block.
fn leads_to_return(body: &Body) -> Vec<bool> {
    let predecessors: Csr =
        Csr::positions(body.blocks.len(), body.edges.iter().map(|edge| edge.to));
    let sources = |block| {
        predecessors
            .of(block)
            .iter()
            .map(|&e| body.edges[e as usize].from)
    };
    let mut returns = vec![false; body.blocks.len()];
    for (index, block) in (0..).zip(&body.blocks) {
        if block.end == End::Return {
            flood(&mut returns, index, sources);
        }
    }
    returns
}

/// A hash of a block's features and callees.
fn content(block: &Block) -> u64 {
    let features = block.features.iter();
    features.fold(block.call, |sum, &feature| sum.wrapping_add(feature.into()))
}

#[inline]
fn clues(
    body: &Body,
    &Edge { from, to, .. }: &Edge,
    slot: usize,
    moved: impl Fn(Line) -> Line,
) -> impl Iterator<Item = u64> {
    let (source, target) = (&body.blocks[from as usize], &body.blocks[to as usize]);
    let (from_content, to_content) = (content(source), content(target));
    let way = u64::from(to == from + 1)
        | u64::from(to <= from) << 1
        | u64::from(matches!(source.end, End::Switch | End::Dispatch)) << 2;
    let side = if source.end == End::Oriented {
        slot as u64
    } else {
        2 + way
    };
    let test = u64::from(source.test) << 8 | side;
    let has_line = source.last_line != 0 && source.end == End::Oriented;
    let parts = [
        [from_content, to_content ^ side],
        [from_content, side],
        [test, to_content],
        [to_content, way >> 2],
        [test, way],
        [target.call, way],
        [
            test,
            if has_line {
                moved(source.last_line).into()
            } else {
                0
            },
        ],
    ];
    let parts = parts
        .into_iter()
        .enumerate()
        .take(CLUE_WEIGHTS.len() - usize::from(!has_line));
    parts.map(|(kind, [a, b])| FxBuildHasher.hash_one((kind, a, b)))
}
