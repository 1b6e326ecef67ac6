//! Builds a family's graph: mark where blocks start, link them, then find what is reachable.

use super::{Block, BlockId, Cfg, Edge, EdgeKind, Exit, Facts, Hints, Member};
use crate::arch::{Flow, Record};
use crate::bits;
use crate::elf::CallSite;
use crate::functions::FunctionId;
use crate::sorted::{distinct, run_of};

impl<'c> Cfg<'c> {
    /// Replaces the graph with that of `family`, reusing the buffers.
    pub(crate) fn build(&mut self, facts: Facts<'c>, family: &[FunctionId], hints: &Hints) {
        self.reset(facts, family, hints);
        let buffers = std::mem::take(&mut self.marks);
        self.marks = buffers.refill(self, facts, hints);
        let mut count = 0;
        self.ranks.extend(self.marks.leaders.iter().map(|word| {
            count += word.count_ones();
            count - word.count_ones()
        }));
        let (mut blocks, mut edges) = (
            std::mem::take(&mut self.blocks),
            std::mem::take(&mut self.edges),
        );
        for position in 0..self.members.len() {
            self.link_member(facts, position, hints, &mut blocks, &mut edges);
        }
        (self.blocks, self.edges) = (blocks, edges);
        self.link_tables(facts, hints);
        self.find_reachable();
    }

    fn reset(&mut self, facts: Facts<'c>, family: &[FunctionId], hints: &Hints) {
        self.members.clear();
        self.blocks.clear();
        self.edges.clear();
        self.table_edges.clear();
        self.dispatches.clear();
        self.ranks.clear();
        self.call_sites.clear();
        let sync_points: Vec<u64> = hints.sync_points.iter().map(|point| point.target).collect();
        let mut words = 0;
        for &id in family {
            let (program, extent) = (facts.program, &facts.program.functions[id]);
            let later =
                &sync_points[sync_points.partition_point(|&point| point < extent.address)..];
            let is_resynced = later.first().is_some_and(|&point| extent.contains(point));
            let scan = if is_resynced {
                program.rescan(id, later)
            } else {
                program.scan_of(id)
            };
            let first_site = self.call_sites.len();
            self.call_sites
                .extend(program.call_sites(id).filter(|site| site.pad.is_some()));
            let call_sites = first_site..self.call_sites.len();
            self.members.push(Member {
                id,
                address: extent.address,
                size: extent.size,
                scan,
                first_word: words,
                call_sites,
            });
            words += bits::words_for(extent.size as usize);
        }
    }

    /// The bit of the instruction that a transfer to `target` starts, or else whether it is inside the family.
    #[inline]
    pub(super) fn locate(
        &self,
        facts: Facts<'_>,
        near: &Member<'_>,
        target: u64,
    ) -> Result<usize, bool> {
        let member = if near.contains(target) {
            near
        } else {
            self.member_containing(target).ok_or(false)?
        };
        if member.scan.is_boundary(target - member.address) {
            return Ok(member.bit(target));
        }
        let start = member.instruction_at(target);
        let skipped = facts.program.image.bytes(start, target - start);
        if facts.program.decoder().is_prefix(skipped) {
            Ok(member.bit(start))
        } else {
            Err(true)
        }
    }

    #[inline]
    fn edge(
        &self,
        facts: Facts<'_>,
        near: &Member<'_>,
        target: u64,
        kind: EdgeKind,
    ) -> Option<Edge> {
        Some(Edge {
            to: self.block_of_bit(self.locate(facts, near, target).ok()?),
            kind,
        })
    }

    fn link_member(
        &self,
        facts: Facts<'_>,
        position: usize,
        hints: &Hints,
        blocks: &mut Vec<Block>,
        edges: &mut Vec<Edge>,
    ) {
        let member = &self.members[position];
        let records: &[Record] = &member.scan.records;
        let leaders = &self.marks.leaders[member.first_word..][..member.scan.boundaries.len()];
        let mut call_sites = &self.call_sites[member.call_sites.clone()];
        let (mut start, mut next_record) = (0, 0);
        while start < member.size {
            let end = bits::next(leaders, start as usize + 1).map_or(member.size, |end| end as u32);
            let (first_record, first_edge) = (next_record, edges.len());
            while records
                .get(next_record)
                .is_some_and(|record| record.offset < end)
            {
                next_record += 1;
            }
            let own = &records[first_record..next_record];
            let last = own
                .last()
                .filter(|last| last.end() == end || last.flow == Flow::Data);
            let exit = last.map_or(Exit::FallThrough, |last| self.exit(member, last, end));
            match (exit, last) {
                (Exit::Branch | Exit::Jump, Some(last)) => {
                    edges.extend(self.edge(facts, member, last.target, EdgeKind::Taken))
                }
                (Exit::Indirect, Some(last)) => {
                    let fixed = run_of(
                        &hints.fixed_jumps,
                        |jump| jump.0,
                        member.address + u64::from(last.offset),
                    );
                    edges.extend(
                        fixed
                            .iter()
                            .filter_map(|jump| self.edge(facts, member, jump.1, EdgeKind::Table)),
                    );
                }
                _ => {}
            }
            let has_next = end < member.size
                || self
                    .members
                    .get(position + 1)
                    .is_some_and(|next| next.address == member.end());
            if matches!(exit, Exit::FallThrough | Exit::Branch) && has_next {
                edges.push(Edge {
                    to: BlockId(blocks.len() as u32 + 1),
                    kind: EdgeKind::FallThrough,
                });
            }
            if !call_sites.is_empty() || self.marks.has_local_calls {
                self.link_calls(facts, member, own, &mut call_sites, edges);
            }
            blocks.push(Block {
                address: member.address + u64::from(start),
                size: end - start,
                function: member.id,
                exit,
                is_reachable: false,
                member: position as u32,
                records: first_record as u32..next_record as u32,
                edges: first_edge as u32..edges.len() as u32,
            });
            start = end;
        }
    }

    #[inline]
    fn exit(&self, member: &Member<'_>, last: &Record, end: u32) -> Exit {
        let is_dead_end = || {
            self.marks
                .dead_ends
                .binary_search(&(member.address + u64::from(last.offset)))
                .is_ok()
        };
        match last.flow {
            Flow::Branch => Exit::Branch,
            Flow::Jump | Flow::JumpSlot => Exit::Jump,
            Flow::JumpIndirect => Exit::Indirect,
            Flow::Return => Exit::Return,
            Flow::Trap => Exit::Trap,
            Flow::Undecodable => Exit::Undecodable,
            Flow::Data => Exit::Data,
            // The compiler knew that a call at the very end does not come back.
            flow if flow.is_call() && (end == member.size || is_dead_end()) => Exit::NoReturnCall,
            _ => Exit::FallThrough,
        }
    }

    /// Adds the edges that leave from the calls among `records`, and advances `call_sites` past them.
    fn link_calls(
        &self,
        facts: Facts<'_>,
        member: &Member<'_>,
        records: &[Record],
        call_sites: &mut &[CallSite],
        edges: &mut Vec<Edge>,
    ) {
        let first = edges.len();
        for call in records.iter().filter(|record| record.flow.is_call()) {
            // The unwinder looks up the byte before the return address.
            let address = member.address + u64::from(call.end()) - 1;
            while let [site, rest @ ..] = call_sites
                && site.end <= address
            {
                *call_sites = rest;
            }
            let pad = call_sites
                .first()
                .filter(|site| site.start <= address)
                .and_then(|site| site.pad);
            edges.extend(pad.and_then(|pad| self.edge(facts, member, pad, EdgeKind::Pad)));
            if call.flow == Flow::Call && self.is_interior(call.target) {
                edges.extend(self.edge(facts, member, call.target, EdgeKind::LocalCall));
            }
        }
        if edges.len() > first + 1 {
            let added = distinct(edges.drain(first..));
            edges.extend(added);
        }
    }

    #[inline]
    fn is_interior(&self, address: u64) -> bool {
        self.member_containing(address)
            .is_some_and(|member| member.address != address)
    }

    fn link_tables(&mut self, facts: Facts<'_>, hints: &Hints) {
        for (table, position) in hints.tables.iter().zip(0..) {
            let edges =
                distinct(table.targets.iter().filter_map(|&target| {
                    self.edge(facts, &self.members[0], target, EdgeKind::Table)
                }));
            let first = self.edges.len() as u32;
            self.edges.extend(edges);
            self.table_edges.push(first..self.edges.len() as u32);
            let blocks: Vec<_> = table
                .jumps
                .iter()
                .filter_map(|&jump| self.block_containing(jump))
                .collect();
            self.dispatches
                .extend(blocks.into_iter().map(|block| (block, position)));
        }
        self.dispatches.sort_unstable();
    }

    fn find_reachable(&mut self) {
        let mut stack = std::mem::take(&mut self.stack);
        stack.extend(
            self.marks
                .roots
                .iter()
                .filter_map(|&root| self.block_containing(root)),
        );
        let mut is_table_done = vec![false; self.table_edges.len()];
        while let Some(id) = stack.pop() {
            if std::mem::replace(&mut self.blocks[id.index()].is_reachable, true) {
                continue;
            }
            stack.extend(self.edges_in(&self[id].edges).iter().map(|edge| edge.to));
            for &(_, table) in self.tables_of(id) {
                if !std::mem::replace(&mut is_table_done[table as usize], true) {
                    stack.extend(
                        self.edges_in(&self.table_edges[table as usize])
                            .iter()
                            .map(|edge| edge.to),
                    );
                }
            }
        }
        self.stack = stack;
    }
}
