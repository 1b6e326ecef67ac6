//! How far the source lines of two blocks speak for or against their being a pair.

use crate::profile::stale::graph::Graph;
use crate::profile::stale::lines::LineMap;
use crate::profile::stale::model::Line;
use crate::support::graph::csr::Csr;

/// What two blocks' likeness gains if all of their lines are the same, and loses if none is.
const SAME_LINES_BONUS: f32 = 1.0;
const OTHER_LINES_PENALTY: f32 = 0.4;
/// What it gains if both end with a branch on the same line.
const SAME_BRANCH_BONUS: f32 = 0.7;

#[derive(Default)]
pub struct SourceLines {
    /// For each side, each node's lines in the new sources.
    lines: [Csr<Line>; 2],
    /// For each side, the line of each node's branch, or 0.
    branches: [Vec<Line>; 2],
}

impl SourceLines {
    pub fn new(map: &LineMap, old: &Graph, new: &Graph) -> Self {
        let mut all = Self::default();
        if ![old, new]
            .iter()
            .all(|graph| graph.instances[0].body.has_lines())
        {
            return all;
        }
        for (side, graph) in [old, new].into_iter().enumerate() {
            let moved = |line| if side == 0 { map.moved(line) } else { line };
            for (id, node) in (0..).zip(&graph.nodes) {
                let lines = node.block.iter().flat_map(|block| &block.lines);
                all.lines[side]
                    .push(lines.map(|&line| moved(line)))
                    .sort_unstable();
                let branching = node.block.filter(|_| graph.edges_from(id).len() > 1);
                all.branches[side].push(branching.map_or(0, |block| moved(block.last_line)));
            }
        }
        all
    }

    /// The line of a node's branch, on side 0 (old) or 1 (new).
    pub fn branch(&self, side: usize, node: u32) -> Option<Line> {
        self.branches[side]
            .get(node as usize)
            .copied()
            .filter(|&line| line != 0)
    }

    #[inline]
    pub fn likeness(&self, old: u32, new: u32) -> f32 {
        if self.branches[0].is_empty() {
            return 0.0;
        }
        let (ours, theirs) = (self.lines[0].of(old), self.lines[1].of(new));
        if ours.is_empty() || theirs.is_empty() {
            return 0.0;
        }
        let shared = ours
            .iter()
            .filter(|line| theirs.binary_search(line).is_ok())
            .count();
        let share = 2.0 * shared as f32 / (ours.len() + theirs.len()) as f32;
        let branch = self.branches[0][old as usize];
        let is_same_branch = branch != 0 && branch == self.branches[1][new as usize];
        SAME_LINES_BONUS * share - OTHER_LINES_PENALTY * f32::from(shared == 0)
            + SAME_BRANCH_BONUS * f32::from(is_same_branch)
    }
}
