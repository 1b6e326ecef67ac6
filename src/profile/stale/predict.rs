//! Guesses where a branch goes when no old block stands for it.
//!
//! The old profile is the teacher: it shows how often this program takes an edge with a given
//! comparison, target or direction. The most specific clues count most.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::model::{Block, Body, End, Function};
use crate::support::graph::csr::Csr;
use crate::support::graph::order::flood;

/// In the order of [`Shape::clues`].
const CLUE_WEIGHTS: [f32; 6] = [16.0, 3.0, 2.0, 2.0, 1.0, 1.0];

pub struct Predictor {
    /// For each clue, the sum of its edges' probabilities and their number.
    seen: FxHashMap<u64, (f32, f32)>,
}

impl Predictor {
    pub fn new(old: &[Function]) -> Self {
        let bodies = || old.iter().filter_map(|function| function.body.as_ref());
        let taken = bodies()
            .flat_map(|body| &body.edges)
            .filter(|edge| edge.count > 0);
        let mut seen: FxHashMap<u64, (f32, f32)> =
            FxHashMap::with_capacity_and_hasher(taken.count(), FxBuildHasher);
        for body in bodies() {
            let shape = Shape::new(body);
            for edges in body
                .edges
                .chunk_by(|a, b| a.from == b.from)
                .filter(|edges| edges.len() > 1)
            {
                let total: f32 = edges.iter().map(|edge| edge.count as f32).sum();
                for (slot, edge) in edges.iter().enumerate().filter(|_| total > 0.0) {
                    for clue in shape.clues(edge.from, slot, edge.to) {
                        let (sum, times) = seen.entry(clue).or_default();
                        (*sum, *times) = (*sum + edge.count as f32 / total, *times + 1.0);
                    }
                }
            }
        }
        Self { seen }
    }

    /// The probability of each of the body's edges, given that its source runs.
    pub fn probabilities(&self, body: &Body) -> Vec<f64> {
        let (shape, returns) = (Shape::new(body), leads_to_return(body));
        let mut all = Vec::with_capacity(body.edges.len());
        for edges in body.edges.chunk_by(|a, b| a.from == b.from) {
            let start = all.len();
            all.extend(edges.iter().enumerate().map(|(slot, edge)| {
                if edges.len() == 1 {
                    return 1.0;
                }
                let (mut sum, mut weights) = (0.05 / edges.len() as f32, 0.05);
                for (clue, weight) in shape
                    .clues(edge.from, slot, edge.to)
                    .iter()
                    .zip(CLUE_WEIGHTS)
                {
                    if let Some(&(total, times)) = self.seen.get(clue) {
                        sum += weight * total / (times + 1.0);
                        weights += weight * times / (times + 1.0);
                    }
                }
                let doomed = returns[edge.from as usize] && !returns[edge.to as usize];
                f64::from(sum / weights).powi(2) * if doomed { 1e-4 } else { 1.0 }
            }));
            let total: f64 = all[start..].iter().sum();
            all[start..].iter_mut().for_each(|odds| *odds /= total);
        }
        all
    }
}

/// Whether a return can be reached from each block.
fn leads_to_return(body: &Body) -> Vec<bool> {
    let predecessors = Csr::positions(body.blocks.len(), body.edges.iter().map(|edge| edge.to));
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

struct Shape<'a> {
    blocks: &'a [Block],
    /// A hash of each block's features and callees.
    contents: Vec<u64>,
}

impl<'a> Shape<'a> {
    fn new(body: &'a Body) -> Self {
        Self {
            blocks: &body.blocks,
            contents: body
                .blocks
                .iter()
                .map(|block| {
                    block
                        .features
                        .iter()
                        .fold(block.call, |sum, &feature| sum.wrapping_add(feature.into()))
                })
                .collect(),
        }
    }

    #[inline]
    fn clues(&self, from: u32, slot: usize, to: u32) -> [u64; CLUE_WEIGHTS.len()] {
        let (source, target) = (&self.blocks[from as usize], &self.blocks[to as usize]);
        let (from_content, to_content) = (self.contents[from as usize], self.contents[to as usize]);
        let way = u64::from(to == from + 1)
            | u64::from(to <= from) << 1
            | u64::from(source.end == End::Switch) << 2;
        let side = if source.end == End::Oriented {
            slot as u64
        } else {
            2 + way
        };
        let test = u64::from(source.test) << 8 | side;
        let parts = [
            [from_content, to_content ^ side],
            [from_content, side],
            [test, to_content],
            [to_content, way >> 2],
            [test, way],
            [target.call, way],
        ];
        std::array::from_fn(|kind| FxBuildHasher.hash_one((kind, parts[kind][0], parts[kind][1])))
    }
}
