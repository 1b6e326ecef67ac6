//! Walks back through a family's graph, lowering only the blocks that it meets.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

use goblin::elf::section_header::SHF_WRITE;
use rustc_hash::{FxHashMap, FxHashSet};

use super::trace::{Place, Trace};
use crate::analysis::cfg::{BlockId, Cfg, Exit, ResolvedTargets};
use crate::analysis::scan::Program;
use crate::arch::{Lowered, Op, Source};
use crate::support::graph::csr::Csr;

/// Beyond this many times the size of the graph, searches give up, so that no input makes them quadratic.
const VISITS_PER_BLOCK: usize = 64;

#[derive(Clone)]
struct Summary {
    ops: Range<u32>,
    /// One bit for each register that the block may write.
    writes: u64,
    has_stores: bool,
}

pub(super) struct Slicer<'s, 'c> {
    pub program: &'s Program<'c>,
    pub cfg: &'s Cfg<'c>,
    pub trace: Trace,
    resolved: &'s ResolvedTargets,
    predecessors: Option<Csr<BlockId>>,
    ops: Vec<Lowered>,
    summaries: FxHashMap<BlockId, Summary>,
    /// The constant in a place at the start of a block.
    constants: FxHashMap<(BlockId, Place), Option<u64>>,
    visits_left: usize,
}

impl<'s, 'c> Slicer<'s, 'c> {
    pub fn new(program: &'s Program<'c>, cfg: &'s Cfg<'c>, resolved: &'s ResolvedTargets) -> Self {
        let (predecessors, ops, summaries, constants) = Default::default();
        let (trace, visits_left) = (
            Trace::new(program.decoder().abi()),
            VISITS_PER_BLOCK * (cfg.blocks().len() + 64),
        );
        Self {
            program,
            cfg,
            trace,
            resolved,
            predecessors,
            ops,
            summaries,
            constants,
            visits_left,
        }
    }

    /// Without the padding that only seems to fall into the block.
    pub fn predecessors(&mut self, id: BlockId) -> Vec<BlockId> {
        let cfg = self.cfg;
        let all = self
            .predecessors
            .get_or_insert_with(|| cfg.predecessors(self.resolved));
        let is_padding = |from: BlockId| {
            cfg[from].exit == Exit::FallThrough && all.of(from.0).is_empty() && cfg.is_padding(from)
        };
        all.of(id.0)
            .iter()
            .copied()
            .filter(|&from| !is_padding(from))
            .collect()
    }

    /// Runs `path`, which lists the last block first. Gives the number of operations.
    pub fn run(&mut self, path: &[BlockId]) -> usize {
        self.trace.restart();
        let mut count = 0;
        for (position, &id) in path.iter().enumerate().rev() {
            let (ops, block) = (self.summary(id).ops, &self.cfg[id]);
            let is_taken = position
                .checked_sub(1)
                .map(|next| self.cfg[path[next]].address != block.end());
            self.ops[ops.start as usize..ops.end as usize]
                .iter()
                .for_each(|lowered| self.trace.step(lowered.op, is_taken));
            count += ops.len();
        }
        count
    }

    /// Whether the last change that the block makes to the stack pointer gives up space.
    pub fn pops_frame(&mut self, id: BlockId) -> bool {
        let (ops, stack) = (self.summary(id).ops, self.trace.abi.stack_pointer);
        let mut backwards = self.ops[ops.start as usize..ops.end as usize]
            .iter()
            .rev()
            .map(|lowered| lowered.op);
        match backwards.find(|op| op.result() == Some(stack) || matches!(op, Op::Call(_))) {
            Some(Op::AddressOf { memory, .. }) => memory.displacement > 0,
            Some(Op::Add {
                right: Source::Const(amount),
                ..
            }) => amount as i64 > 0,
            _ => false,
        }
    }

    /// The nearest constant, other than the `rejected`, that `place` can hold at the start of a block.
    ///
    /// One is enough: a table's address is the same on every real path, and a path that says
    /// otherwise has passed a call that in truth never returns.
    pub fn constant(&mut self, start: BlockId, place: Place, rejected: &[u64]) -> Option<u64> {
        let mut found = None;
        let visited = self.search(start, place, |found_here| match found_here {
            Definition::Constant(value) if !rejected.contains(&value) => {
                found = Some(value);
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        });
        for (id, place, added) in visited {
            self.constants
                .insert((id, place), found.map(|value| value.wrapping_sub(added)));
        }
        found
    }

    /// Forgets the constants found so far, one of which was wrong.
    pub fn forget_constants(&mut self) {
        self.constants = FxHashMap::default();
    }

    /// The blocks that compute what `place` holds at `start`, each with where it leaves the value.
    pub fn definitions(&mut self, start: BlockId, place: Place) -> Vec<Definition> {
        let mut found = Vec::new();
        self.search(start, place, |definition| {
            found.push(definition);
            ControlFlow::Continue(())
        });
        found
    }

    /// Breadth first, following the value through moves, spills and added constants. Gives each
    /// block and place that it passed, with what is added to the value from there on.
    fn search(
        &mut self,
        start: BlockId,
        place: Place,
        mut report: impl FnMut(Definition) -> ControlFlow<()>,
    ) -> Vec<(BlockId, Place, u64)> {
        let mut visited = Vec::new();
        let mut seen = FxHashSet::from_iter([(start, place)]);
        let mut queue = VecDeque::from([(start, place, 0u64)]);
        while let Some((id, place, added)) = queue.pop_front() {
            visited.push((id, place, added));
            if let Some(&Some(value)) = self.constants.get(&(id, place))
                && report(Definition::Constant(value.wrapping_add(added))).is_break()
            {
                break;
            }
            for from in self.predecessors(id) {
                let Some(left) = self.visits_left.checked_sub(1) else {
                    return visited;
                };
                self.visits_left = left;
                let definition = match self.before(from, place) {
                    Some((Some(earlier), more)) => {
                        if seen.insert((from, earlier)) {
                            queue.push_back((from, earlier, added.wrapping_add(more)));
                        }
                        continue;
                    }
                    Some((None, value)) => Definition::Constant(value.wrapping_add(added)),
                    None if added == 0 => Definition::In(from, place),
                    None => continue,
                };
                if report(definition).is_break() {
                    return visited;
                }
            }
        }
        visited
    }

    /// What `place` holds after a block: what a place held before it, plus a constant.
    fn before(&mut self, id: BlockId, place: Place) -> Option<(Option<Place>, u64)> {
        let summary = self.summary(id);
        let (Place::Register(register) | Place::Slot(register, _)) = place;
        if summary.writes >> register.0 & 1 == 0
            && !(summary.has_stores && matches!(place, Place::Slot(..)))
        {
            return Some((Some(place), 0));
        }
        self.run(&[id]);
        let value = self.trace.read(place);
        let literal = self
            .trace
            .literal_address(value)
            .and_then(|slot| self.literal(slot));
        literal
            .map(|value| (None, value))
            .or_else(|| self.trace.offset_place(value))
    }

    /// The pointer in `slot`, if the program cannot change it.
    pub fn literal(&self, slot: u64) -> Option<u64> {
        let image = &self.program.image;
        image
            .section_at(slot)
            .filter(|section| !section.has(SHF_WRITE))?;
        image.pointer(slot)?.address()
    }

    fn summary(&mut self, id: BlockId) -> Summary {
        let summary = self.summaries.entry(id).or_insert_with(|| {
            let (block, first) = (&self.cfg[id], self.ops.len());
            self.program.decoder().lower(
                self.program.image.bytes(block.address, block.size.into()),
                block.address,
                &mut self.ops,
            );
            if block.exit == Exit::Indirect
                && let Some(last) = self.ops[first..].last_mut()
            {
                let retpoline = self
                    .program
                    .decoder()
                    .retpoline(&self.program.image, last.op);
                last.op = retpoline.unwrap_or(last.op);
            }
            let ops = self.ops[first..].iter().map(|lowered| lowered.op);
            let written = ops.clone().filter_map(|op| {
                if let Op::Call(_) = op {
                    Some(self.trace.abi.result)
                } else {
                    op.result()
                }
            });
            Summary {
                ops: first as u32..self.ops.len() as u32,
                writes: written.fold(0, |writes, register| writes | 1 << register.0),
                has_stores: ops.clone().any(|op| matches!(op, Op::Store { .. })),
            }
        });
        summary.clone()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Definition {
    Constant(u64),
    /// Computed in this block, and in this place at its end.
    In(BlockId, Place),
}
