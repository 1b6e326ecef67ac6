//! A family's lowered code, ordered for data flow, with liveness, loops and weights.

mod liveness;
mod loops;
mod lowering;

use std::ops::Range;

use crate::analysis::cfg::Cfg;
use crate::analysis::context::BinaryContext;
use crate::arch::{Abi, Lowered, Reg, Source};
use crate::code::LoweredBlocks;
use crate::support::graph::csr::Csr;
use crate::support::graph::order::ReversePostorder;

#[derive(Debug, Clone, Default)]
pub(super) struct Block<'l> {
    pub ops: &'l [Lowered],
    /// The function of the family that starts here.
    pub entry: Option<u64>,
    /// Where control may go from its end, outside the family.
    pub tail_call: Option<Source>,
    pub is_landing_pad: bool,
    /// How many edges lead to it.
    pub predecessors: u32,
    /// How often it runs.
    pub weight: u64,
    /// The head of its innermost loop, plus one; 0 outside loops.
    pub region: u32,
    /// A bit for each register that is read before it is written.
    pub live: u64,
    /// Its position in `Body::order`.
    pub rank: u32,
}

pub(super) struct Body<'l> {
    /// In the order of their addresses.
    pub blocks: Vec<Block<'l>>,
    pub successors: Csr,
    /// Reverse postorder from the entries, then the same for what they do not reach.
    pub order: Vec<u32>,
    /// How many blocks the entries reach.
    pub reached: u32,
    /// The stretches of `order` that hold loops.
    pub cyclic: Vec<Range<u32>>,
}

impl<'l> Body<'l> {
    /// `counts` is by block of `cfg`, or empty if none ran; without it, loop depth gives the weights.
    pub fn new(
        context: &BinaryContext<'_>,
        cfg: &Cfg<'_>,
        lowered: &'l LoweredBlocks,
        counts: Option<&[u64]>,
    ) -> Self {
        let (mut blocks, successors) = lowering::split(context, cfg, lowered, counts);
        for &next in successors.all() {
            blocks[next as usize].predecessors += 1;
        }
        let (mut order, all) = (ReversePostorder::new(blocks.len()), 0..blocks.len() as u32);
        let next = |block| successors.of(block).iter().rev().copied();
        let is_entry = |&block: &u32| blocks[block as usize].entry.is_some();
        order.extend(all.clone().filter(is_entry), next);
        let reached = order.nodes.len() as u32;
        order.extend(all, next);
        for (rank, &block) in (0..).zip(&order.nodes) {
            blocks[block as usize].rank = rank;
        }
        let mut body = Self {
            blocks,
            successors,
            order: order.nodes,
            reached,
            cyclic: Vec::new(),
        };
        body.find_cyclic_stretches();
        loops::find(&mut body, counts.is_some());
        liveness::find(&mut body, context.program().decoder().abi());
        body
    }

    pub fn ranked(&self, rank: u32) -> &Block<'l> {
        &self.blocks[self.order[rank as usize] as usize]
    }

    /// The successors that take the state of the block of this rank. Code that no entry reaches
    /// knows nothing, and would only spoil what is known elsewhere.
    pub fn followers(&self, rank: u32) -> impl Iterator<Item = &Block<'l>> + Clone {
        let successors = self.successors.of(self.order[rank as usize]).iter();
        successors
            .map(|&next| &self.blocks[next as usize])
            .filter(move |next| (next.rank < self.reached) == (rank < self.reached))
    }

    fn find_cyclic_stretches(&mut self) {
        for rank in 0..self.order.len() as u32 {
            let first = self.followers(rank).map(|next| next.rank).min();
            if let Some(mut start) = first.filter(|&first| first <= rank) {
                while let Some(earlier) = self.cyclic.pop_if(|earlier| earlier.end > start) {
                    start = start.min(earlier.start);
                }
                self.cyclic.push(start..rank + 1);
            }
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
