//! Guesses where a branch goes when no old block stands for it.
//!
//! The old profile is the teacher: it shows how often this program takes an edge with a given
//! comparison, target or direction. The most specific clues count most.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::lines::LineMap;
use super::model::{Block, Body, Edge, End, Function, Line};
use crate::support::graph::csr::Csr;
use crate::support::graph::order::flood;

/// In the order of [`Shape::clues`]. Set by hand, on the tuning pairs of `docs/stale-profiles.md`.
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
            let shape = Shape::new(body);
            for edges in body
                .edges
                .chunk_by(|a, b| a.from == b.from)
                .filter(|edges| edges.len() > 1)
            {
                let total: f32 = edges.iter().map(|edge| edge.count as f32).sum();
                for (slot, edge) in edges.iter().enumerate().filter(|_| total > 0.0) {
                    for clue in shape.clues(edge, slot, |line| lines.moved(line)) {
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
                let (mut sum, mut weights) =
                    (EVEN_ODDS_WEIGHT / edges.len() as f32, EVEN_ODDS_WEIGHT);
                for (clue, weight) in shape.clues(edge, slot, |line| line).zip(CLUE_WEIGHTS) {
                    if let Some(&(total, times)) = self.seen.get(&clue) {
                        sum += weight * total / (times + 1.0);
                        weights += weight * times / (times + 1.0);
                    }
                }
                let doomed = returns[edge.from as usize] && !returns[edge.to as usize];
                f64::from(sum / weights).powi(2) * if doomed { DOOMED_ODDS } else { 1.0 }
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
    fn clues(
        &self,
        &Edge { from, to, .. }: &Edge,
        slot: usize,
        moved: impl Fn(Line) -> Line,
    ) -> impl Iterator<Item = u64> {
        let (source, target) = (&self.blocks[from as usize], &self.blocks[to as usize]);
        let (from_content, to_content) = (self.contents[from as usize], self.contents[to as usize]);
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
}
