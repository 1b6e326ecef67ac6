//! Builds a family's graph from its leaders: cut the blocks, link them, find what is reachable.
//!
//! Each step is a flat loop over one array. Mispredicted branches, not memory, set the cost.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{
    AnalysisInputs, Block, BlockId, Cfg, Edge, EdgeKind, Exit, Member, NO_BLOCK, ResolvedTargets,
};
use crate::analysis::functions::FunctionId;
use crate::arch::{InstructionKind, Record};
use crate::support::bits;
use crate::support::sorted::distinct;

impl<'c> Cfg<'c> {
    /// Replaces the graph with that of `family`, reusing the buffers.
    pub(crate) fn build(
        &mut self,
        inputs: AnalysisInputs<'c>,
        family: &[FunctionId],
        resolved: &ResolvedTargets,
    ) {
        self.mark(inputs, family, resolved);
        self.link(resolved);
    }

    /// The first half of `build`, which finds where blocks start and every odd reference.
    pub(crate) fn mark(
        &mut self,
        inputs: AnalysisInputs<'c>,
        family: &[FunctionId],
        resolved: &ResolvedTargets,
    ) {
        self.program = Some(inputs.program);
        self.gather_members(inputs, family, resolved);
        self.mark_members(inputs, &resolved.entries);
        self.mark_tables(inputs, resolved);
    }

    /// After `mark`: the number of blocks, if nothing in the family depends on what is reachable.
    pub(crate) fn plain_block_count(&self) -> Option<u32> {
        let leaders = &self.leaders;
        let is_plain = !leaders.has_odd_exits
            && leaders.outward.is_empty()
            && leaders.misaligned_targets.is_empty();
        is_plain.then(|| leaders.bits.iter().map(|word| word.count_ones()).sum())
    }

    /// The second half of `build`.
    pub(crate) fn link(&mut self, resolved: &ResolvedTargets) {
        self.cut_blocks();
        let mut blocks = std::mem::take(&mut self.blocks);
        self.link_branches(&mut blocks);
        self.blocks = blocks;
        self.link_others(resolved);
        self.find_reachable();
    }

    fn gather_members(
        &mut self,
        inputs: AnalysisInputs<'c>,
        family: &[FunctionId],
        resolved: &ResolvedTargets,
    ) {
        self.members.clear();
        let sync_points: Vec<u64> = resolved
            .sync_points
            .iter()
            .map(|point| point.target)
            .collect();
        let mut first_word = 0;
        for &id in family {
            let (program, extent) = (inputs.program, &inputs.program.functions[id]);
            let later =
                &sync_points[sync_points.partition_point(|&point| point < extent.address)..];
            let is_resynced = later.first().is_some_and(|&point| extent.contains(point));
            let scan = if is_resynced {
                program.rescan(id, later)
            } else {
                program.scan_of(id)
            };
            self.members.push(Member {
                id,
                address: extent.address,
                size: extent.size,
                scan,
                first_word,
            });
            first_word += bits::words_for(extent.size as usize);
        }
    }

    fn cut_blocks(&mut self) {
        self.blocks.clear();
        self.ranks.clear();
        for (member, position) in self.members.iter().zip(0..) {
            let (first, mut address) = (self.blocks.len(), member.address);
            for mut word in self.leaders.bits[member.first_word..][..member.scan.boundaries.len()]
                .iter()
                .copied()
            {
                self.ranks.push(self.blocks.len() as u32);
                while word != 0 {
                    self.blocks.push(Block {
                        address: address + u64::from(word.trailing_zeros()),
                        size: 0,
                        function: member.id,
                        exit: Exit::FallThrough,
                        is_reachable: false,
                        falls_through: true,
                        has_more_edges: false,
                        member: position,
                        taken: NO_BLOCK,
                    });
                    word &= word - 1;
                }
                address += 64;
            }
            let mut end = member.end();
            for block in self.blocks[first..].iter_mut().rev() {
                (block.size, end) = ((end - block.address) as u32, block.address);
            }
        }
    }

    /// Each record sets the exit of its block, so that the last one stands.
    fn link_branches(&self, blocks: &mut [Block]) {
        for (position, member) in self.members.iter().enumerate() {
            let (records, boundaries): (&[Record], &[u64]) =
                (&member.scan.records, &member.scan.boundaries);
            let first_bit = member.bit(member.address);
            for record in records {
                let offset = record.target.wrapping_sub(member.address);
                let is_local =
                    matches!(record.kind, InstructionKind::Branch | InstructionKind::Jump)
                        & (offset < member.size.into());
                let target = select_unpredictable(is_local, offset as usize, 0);
                let block = &mut blocks[self
                    .block_of_bit(first_bit + record.offset as usize)
                    .index()];
                block.taken = select_unpredictable(
                    is_local & bits::get(boundaries, target),
                    self.block_of_bit(first_bit + target),
                    NO_BLOCK,
                );
                (block.exit, block.falls_through) =
                    (exit_of(record.kind), record.kind.falls_through());
            }
            let last = &mut blocks[self.block_of_bit(member.bit(member.end() - 1)).index()];
            // The compiler knew that a call at the very end does not come back.
            if records
                .last()
                .is_some_and(|record| record.kind.is_call() && record.end() == member.size)
            {
                (last.exit, last.falls_through) = (Exit::NoReturnCall, false);
            }
            last.falls_through &= self
                .members
                .get(position + 1)
                .is_some_and(|next| next.address == member.end());
        }
        for &call in &self.leaders.dead_ends {
            let block = &mut blocks[self.block_of_bit(call).index()];
            (block.exit, block.falls_through) = (Exit::NoReturnCall, false);
        }
        for &(branch, target) in &self.leaders.far_branches {
            blocks[self.block_of_bit(branch).index()].taken = self.block_of_bit(target);
        }
    }

    /// Adds the edges of pads, tables and the like.
    fn link_others(&mut self, resolved: &ResolvedTargets) {
        let mut edges = std::mem::take(&mut self.edges);
        edges.clear();
        let pads = (self.leaders.pads.iter()).map(|&(call, pad)| (call, pad, EdgeKind::Pad));
        let others = self.leaders.edges.iter().copied();
        edges.extend(pads.chain(others).map(|(from, to, kind)| {
            (
                self.block_of_bit(from),
                Edge {
                    to: self.block_of_bit(to),
                    kind,
                },
            )
        }));
        edges.sort();
        edges.dedup();
        self.edges = edges;
        let targets = |range: &Range<usize>| {
            distinct(
                self.leaders.table_targets[range.clone()]
                    .iter()
                    .map(|&bit| self.block_of_bit(bit)),
            )
        };
        self.table_targets = self.leaders.tables.iter().map(targets).collect();
        let jumps = resolved
            .tables
            .iter()
            .zip(0..)
            .flat_map(|(table, position)| table.jumps.iter().map(move |&jump| (jump, position)));
        self.dispatches = distinct(
            jumps.filter_map(|(jump, position)| Some((self.block_containing(jump)?, position))),
        );
        for id in self
            .edges
            .iter()
            .map(|edge| edge.0)
            .chain(self.dispatches.iter().map(|dispatch| dispatch.0))
        {
            self.blocks[id.index()].has_more_edges = true;
        }
    }

    /// One sweep in address order settles most blocks; only those behind it need a stack.
    fn find_reachable(&mut self) {
        let (mut reached, mut stack) = (
            std::mem::take(&mut self.reached),
            std::mem::take(&mut self.stack),
        );
        let count = self.blocks.len();
        reached.clear();
        // The spare slot takes the marks of edges that are not there.
        reached.resize(count + 1, false);
        self.leaders
            .roots
            .iter()
            .for_each(|&root| reached[self.block_of_bit(root).index()] = true);
        let mut is_table_done = vec![false; self.table_targets.len()];
        for position in 0..count {
            let mut from = position;
            loop {
                let (block, is_live) = (&self.blocks[from], reached[from]);
                let mut reach = |to: usize, is_edge: bool| {
                    if is_edge & (to <= position) & !reached[to] {
                        stack.push(to);
                    }
                    reached[to] |= is_edge;
                };
                reach(from + 1, is_live & block.falls_through);
                reach(block.taken.index().min(count), is_live);
                // Pads are roots, so of the other edges only those of indirect jumps and local calls matter.
                if is_live
                    & block.has_more_edges
                    & (self.leaders.has_local_calls | (block.exit == Exit::Indirect))
                {
                    let id = BlockId(from as u32);
                    self.more_edges(id)
                        .for_each(|edge| reach(edge.to.index(), true));
                    for table in self
                        .tables_of(id)
                        .filter(|&table| !std::mem::replace(&mut is_table_done[table], true))
                    {
                        self.table_targets[table]
                            .iter()
                            .for_each(|to| reach(to.index(), true));
                    }
                }
                let Some(behind) = stack.pop() else { break };
                from = behind;
            }
        }
        self.blocks
            .iter_mut()
            .zip(&reached)
            .for_each(|(block, &is_reachable)| block.is_reachable = is_reachable);
        (self.reached, self.stack) = (reached, stack);
    }
}

#[inline]
fn exit_of(flow: InstructionKind) -> Exit {
    match flow {
        InstructionKind::Call
        | InstructionKind::CallSlot
        | InstructionKind::CallIndirect
        | InstructionKind::Address
        | InstructionKind::Constant => Exit::FallThrough,
        InstructionKind::Branch => Exit::Branch,
        InstructionKind::Jump | InstructionKind::JumpSlot => Exit::Jump,
        InstructionKind::JumpIndirect => Exit::Indirect,
        InstructionKind::Return => Exit::Return,
        InstructionKind::Trap => Exit::Trap,
        InstructionKind::Undecodable => Exit::Undecodable,
        InstructionKind::Data => Exit::Data,
    }
}
