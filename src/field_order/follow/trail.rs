//! Finds, for each touch of an allocation, the one that ran shortly before it.
//!
//! Each block continues the path of its hottest predecessor, so the paths form a tree.

use super::body::{Block, Body};
use crate::field_order::usage::Usage;

/// A touch on some path.
#[derive(Clone, Copy)]
struct Step {
    usage: u32,
    touch: u32,
    before: Position,
}

/// The last step of a path, and how many accesses the path has made.
#[derive(Clone, Copy, Default)]
struct Position {
    last: Option<u32>,
    time: u32,
}

pub(super) struct Trail {
    steps: Vec<Step>,
    now: Position,
    /// By block: where its hottest predecessor so far ended, with that one's weight.
    inherited: Vec<Option<(u64, Position)>>,
}

impl Trail {
    pub fn new(body: &Body) -> Self {
        Self {
            steps: Vec::with_capacity(body.ops.len() / 2),
            now: Position::default(),
            inherited: vec![None; body.blocks.len()],
        }
    }

    pub fn enter(&mut self, block: u32) {
        self.now = self.inherited[block as usize].unwrap_or_default().1;
    }

    pub fn leave(&mut self, block: &Block, successors: &[u32]) {
        for &next in successors {
            let best = &mut self.inherited[next as usize];
            if best.is_none_or(|(weight, _)| weight < block.weight) {
                *best = Some((block.weight, self.now));
            }
        }
    }

    pub fn touch_count(&self) -> usize {
        self.steps.len()
    }

    /// Notes a touch, by its position and that of its usage. Gives the usage's touch before it
    /// and the distance to that, as `Touch` has them.
    pub fn add(&mut self, usage: u32, touch: u32) -> (u32, u8) {
        let last = |position: Position| Some(self.steps[position.last? as usize]);
        let distance = |step: &Step| self.now.time - step.before.time;
        let previous = std::iter::successors(last(self.now), |step| last(step.before))
            .take_while(|step| distance(step) < Usage::WINDOW.into())
            .find(|step| step.usage == usage)
            .map_or((0, Usage::WINDOW), |step| {
                (step.touch, distance(&step) as u8)
            });
        self.steps.push(Step {
            usage,
            touch,
            before: self.now,
        });
        self.now.last = Some(self.steps.len() as u32 - 1);
        previous
    }

    /// Ends an access, which may have made several touches or none.
    pub fn tick(&mut self) {
        self.now.time += 1;
    }
}
