//! A family's lowered code, ordered for data flow, with liveness, loops and weights.

use std::ops::Range;

use petgraph::unionfind::UnionFind;

use crate::arch::{Abi, Lowered, Memory, Op, Reg, Source};

/// Without a profile, a loop is taken to run this many times, as a power of two.
const TRIP_COUNT_BITS: u32 = 4;
const MAX_LOOP_DEPTH: u32 = 4;

#[derive(Debug, Clone, Default)]
pub(super) struct Block {
    pub ops: Range<usize>,
    pub successors: Vec<u32>,
    /// A function of the family starts here.
    pub is_entry: bool,
    /// Control may go from its end to code outside the graph, other than by returning.
    pub leaves: bool,
    /// How often it runs.
    pub weight: u64,
    /// The head of its innermost loop, plus one; 0 outside loops.
    pub region: u32,
    /// A bit for each register that is read before it is written.
    pub live: u64,
    /// Its position in `Body::order`.
    pub rank: u32,
}

pub(super) struct Body {
    /// In the order of addresses, as are the blocks.
    pub ops: Vec<Lowered>,
    pub blocks: Vec<Block>,
    /// Reverse postorder from the entries, then the same for what they do not reach.
    pub order: Vec<u32>,
    /// How many blocks the entries reach.
    pub reached: u32,
    pub code: Vec<Range<u64>>,
}

impl Body {
    /// The blocks come with their operations, edges and flags; the rest is worked out here.
    pub fn new(
        ops: Vec<Lowered>,
        blocks: Vec<Block>,
        code: Vec<Range<u64>>,
        abi: &Abi,
        has_weights: bool,
    ) -> Self {
        let mut body = Self {
            ops,
            blocks,
            order: Vec::new(),
            reached: 0,
            code,
        };
        body.sort();
        body.find_loops(has_weights);
        body.find_live_registers(abi);
        body
    }

    pub fn block(&self, index: u32) -> &Block {
        &self.blocks[index as usize]
    }

    /// The successors that take the block's state. Code that no entry reaches knows nothing,
    /// and would only spoil what is known elsewhere.
    pub fn followers<'b>(&'b self, block: &'b Block) -> impl Iterator<Item = u32> + 'b {
        let is_reached = |block: &Block| block.rank < self.reached;
        block
            .successors
            .iter()
            .copied()
            .filter(move |&next| is_reached(self.block(next)) == is_reached(block))
    }

    fn sort(&mut self) {
        let mut is_seen = vec![false; self.blocks.len()];
        let mut stack = Vec::new();
        for entries_only in [true, false] {
            let start = self.order.len();
            for root in 0..self.blocks.len() {
                if (self.blocks[root].is_entry || !entries_only)
                    && !std::mem::replace(&mut is_seen[root], true)
                {
                    stack.push((root as u32, self.blocks[root].successors.iter()));
                }
                while let Some((block, rest)) = stack.last_mut() {
                    match rest.rfind(|&&next| !std::mem::replace(&mut is_seen[next as usize], true))
                    {
                        Some(&next) => {
                            stack.push((next, self.blocks[next as usize].successors.iter()))
                        }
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

    /// Collapses loops from the inside out. Everything here goes by rank.
    fn find_loops(&mut self, has_weights: bool) {
        let this = &*self;
        let ranked = self.blocks.iter().flat_map(|from| {
            this.followers(from)
                .map(move |to| (this.block(to).rank, from.rank))
        });
        let mut edges: Vec<(u32, u32)> = ranked.collect();
        let count = self.blocks.len();
        let (mut parents, mut is_head) = (vec![None; count], vec![false; count]);
        if edges.iter().any(|&(to, from)| to <= from) {
            edges.sort_unstable();
            let predecessors = |rank: u32| {
                let into = &edges[edges.partition_point(|edge| edge.0 < rank)..];
                into.iter()
                    .take_while(move |edge| edge.0 == rank)
                    .map(|edge| edge.1)
            };
            let mut sets = UnionFind::<u32>::new(count);
            let mut outermost: Vec<u32> = (0..count as u32).collect();
            let mut pending = Vec::new();
            for head in (0..count as u32).rev() {
                pending.extend(predecessors(head).filter(|&from| from >= head));
                is_head[head as usize] = !pending.is_empty();
                while let Some(rank) = pending.pop() {
                    let inner = outermost[sets.find_mut(rank) as usize];
                    if inner > head {
                        parents[inner as usize] = Some(head);
                        sets.union(inner, head);
                        outermost[sets.find_mut(head) as usize] = head;
                        pending.extend(predecessors(inner));
                    }
                }
            }
        }
        let mut depths = vec![0; count];
        for rank in 0..count {
            depths[rank] =
                parents[rank].map_or(0, |head| depths[head as usize]) + u32::from(is_head[rank]);
            let block = &mut self.blocks[self.order[rank] as usize];
            if !has_weights {
                block.weight = 1 << (TRIP_COUNT_BITS * depths[rank].min(MAX_LOOP_DEPTH));
            }
            block.region = if is_head[rank] {
                Some(rank as u32)
            } else {
                parents[rank]
            }
            .map_or(0, |head| head + 1);
        }
    }

    fn find_live_registers(&mut self, abi: &Abi) {
        let arguments = abi
            .arguments
            .iter()
            .fold(0, |mask, &register| mask | bit(register));
        let mut written = vec![0; self.blocks.len()];
        for (block, written) in self.blocks.iter_mut().zip(&mut written) {
            block.live = if block.leaves { arguments } else { 0 };
            for Lowered { op, .. } in self.ops[block.ops.clone()].iter().rev() {
                let (defined, implied) = match op {
                    Op::Call(_) => (results(abi), arguments),
                    Op::Return => (0, results(abi)),
                    _ => (op.result().map_or(0, bit), 0),
                };
                *written |= defined;
                block.live = block.live & !defined | implied | operands(op);
            }
            block.live |= bit(abi.stack_pointer);
        }
        // Loops nest only so deep in compiled code; after that, everything is taken to be live.
        for _ in 0..32 {
            let mut has_changed = false;
            for &index in self.order.iter().rev() {
                let after = self
                    .block(index)
                    .successors
                    .iter()
                    .fold(0, |mask, &next| mask | self.block(next).live);
                let block = &mut self.blocks[index as usize];
                let live = block.live | after & !written[index as usize];
                has_changed |= std::mem::replace(&mut block.live, live) != live;
            }
            if !has_changed {
                return;
            }
        }
        self.blocks
            .iter_mut()
            .for_each(|block| block.live = bit(Reg::TEMP) - 1);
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

/// The registers whose values an operation passes on. A comparison passes on nothing.
fn operands(op: &Op) -> u64 {
    let source = |source| {
        if let Source::Reg(register) = source {
            bit(register)
        } else {
            0
        }
    };
    let address = |memory: Memory| memory.base.map_or(0, bit) | memory.index.map_or(0, bit);
    match *op {
        Op::Move { from, .. } | Op::Call(from) | Op::Jump(from) => source(from),
        Op::Add { left, right, .. }
        | Op::Select {
            then: left,
            otherwise: right,
            ..
        } => source(left) | source(right),
        Op::AddressOf { memory, .. } | Op::Load { memory, .. } => address(memory),
        Op::Store { memory, from, .. } => address(memory) | from.map_or(0, source),
        Op::ShiftLeft { from, .. }
        | Op::ShiftRight { from, .. }
        | Op::Mask { from, .. }
        | Op::Extend { from, .. }
        | Op::Use(from) => bit(from),
        Op::Compare { .. } | Op::Clobber(_) | Op::ClobberFlags | Op::Branch(_) | Op::Return => 0,
    }
}
