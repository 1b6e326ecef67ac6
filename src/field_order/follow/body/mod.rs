//! A family's lowered code, ordered for data flow, with liveness, loops and weights.

mod liveness;
mod loops;

use std::ops::Range;

use super::program::Program;
use crate::arch::{Abi, Lowered, Reg};

#[derive(Debug, Clone, Default)]
pub(super) struct Block {
    pub ops: Range<usize>,
    /// Its successors, in `Body::edges`.
    pub edges: Range<usize>,
    /// A function of the family starts here.
    pub is_entry: bool,
    /// Control may go from its end to code outside the graph, other than by returning.
    pub leaves: bool,
    /// How many edges lead to it.
    pub predecessors: u32,
    /// How often it runs.
    pub weight: u64,
    /// The head of its innermost loop, plus one; 0 outside loops.
    pub region: u32,
    /// A bit for each register that is read before it is written.
    pub live: u64,
    /// The same without those that could only be arguments or results.
    pub read: u64,
    /// Its position in `Body::order`.
    pub rank: u32,
}

#[derive(Default)]
pub(super) struct Body {
    /// In the order of addresses, as are the blocks.
    pub ops: Vec<Lowered>,
    pub blocks: Vec<Block>,
    pub edges: Vec<u32>,
    /// Reverse postorder from the entries, then the same for what they do not reach.
    pub order: Vec<u32>,
    /// How many blocks the entries reach.
    pub reached: u32,
    /// The stretches of `order` that hold loops.
    pub cyclic: Vec<Range<u32>>,
    pub code: Vec<Range<u64>>,
    /// The address that names the family.
    pub function: u64,
    /// A bit for each register that may give the caller a pointer.
    pub returned: u64,
}

impl Body {
    /// The blocks come with their operations, edges and flags; the rest is worked out here.
    pub fn complete(&mut self, program: &Program<'_>, has_weights: bool) {
        self.edges
            .iter()
            .for_each(|&next| self.blocks[next as usize].predecessors += 1);
        self.sort();
        self.find_cyclic_stretches();
        loops::find(self, has_weights);
        liveness::find(self, program);
    }

    pub fn successors(&self, block: &Block) -> &[u32] {
        &self.edges[block.edges.clone()]
    }

    pub fn block(&self, index: u32) -> &Block {
        &self.blocks[index as usize]
    }

    /// The successors that take the block's state. Code that no entry reaches knows nothing,
    /// and would only spoil what is known elsewhere.
    pub fn followers(&self, block: &Block) -> impl Iterator<Item = &Block> {
        let is_reached = block.rank < self.reached;
        let successors = self.successors(block).iter().map(|&next| self.block(next));
        successors.filter(move |next| (next.rank < self.reached) == is_reached)
    }

    fn find_cyclic_stretches(&mut self) {
        let mut stretches: Vec<Range<u32>> = Vec::new();
        for block in self.order.iter().map(|&index| self.block(index)) {
            let first = self.followers(block).map(|next| next.rank).min();
            if let Some(mut start) = first.filter(|&first| first <= block.rank) {
                while let Some(earlier) = stretches.pop_if(|earlier| earlier.end > start) {
                    start = start.min(earlier.start);
                }
                stretches.push(start..block.rank + 1);
            }
        }
        self.cyclic = stretches;
    }

    fn sort(&mut self) {
        let mut is_seen = vec![false; self.blocks.len()];
        let mut stack = Vec::new();
        let successors = |block: u32| self.edges[self.blocks[block as usize].edges.clone()].iter();
        self.order.clear();
        for entries_only in [true, false] {
            let start = self.order.len();
            for root in 0..self.blocks.len() {
                if (self.blocks[root].is_entry || !entries_only)
                    && !std::mem::replace(&mut is_seen[root], true)
                {
                    stack.push((root as u32, successors(root as u32)));
                }
                while let Some((block, rest)) = stack.last_mut() {
                    match rest.rfind(|&&next| !std::mem::replace(&mut is_seen[next as usize], true))
                    {
                        Some(&next) => stack.push((next, successors(next))),
                        None => {
                            self.order.push(*block);
                            stack.pop();
                        }
                    }
                }
            }
            self.order[start..].reverse();
            if entries_only {
                self.reached = self.order.len() as u32;
            }
        }
        for (rank, &block) in (0..).zip(&self.order) {
            self.blocks[block as usize].rank = rank;
        }
    }
}

pub(super) fn bit(register: Reg) -> u64 {
    1 << register.0
}

pub(super) fn results(abi: &Abi) -> u64 {
    bit(abi.result) | bit(abi.second_result)
}

pub(super) fn registers(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}
