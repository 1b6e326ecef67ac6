//! Links the touches of an allocation that run close together.
//!
//! Each block continues the path of its hottest predecessor, so the paths form a tree.

use super::body::{Block, Body};
use crate::layout::usage::{Link, Usage};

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

    /// Notes a touch, by its position and that of its usage.
    pub fn add(&mut self, usage: u32, touch: u32) {
        self.steps.push(Step {
            usage,
            touch,
            before: self.now,
        });
        self.now.last = Some(self.steps.len() as u32 - 1);
    }

    /// Ends an access, which may have made several touches or none.
    pub fn tick(&mut self) {
        self.now.time += 1;
    }

    pub fn link(&self, usages: &mut [Usage]) {
        let previous = |step: &Step| Some(&self.steps[step.before.last? as usize]);
        for step in &self.steps {
            let usage = &mut usages[step.usage as usize];
            let touch = usage.touches[step.touch as usize];
            if touch.weight == 0 || !usage.needs_links() {
                continue;
            }
            let distance = |other: &Step| step.before.time - other.before.time;
            let near = std::iter::successors(previous(step), |&other| previous(other))
                .take_while(|other| distance(other) < Usage::WINDOW);
            for other in near.filter(|other| other.usage == step.usage) {
                let before = usage.touches[other.touch as usize];
                if before.offset != touch.offset {
                    let nearness = u64::from(Usage::WINDOW - distance(other));
                    let weight = touch.weight.min(before.weight).saturating_mul(nearness);
                    usage.links.push(Link {
                        ends: [other.touch, step.touch],
                        weight,
                    });
                } else if before.weight >= touch.weight {
                    // What came before is linked to this offset already.
                    break;
                }
            }
        }
    }
}
