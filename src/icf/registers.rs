//! Follows what registers hold through a family's graph.

use std::collections::BTreeSet;

use crate::analysis::cfg::{AnalysisInputs, BlockId, Cfg, EdgeKind};
use crate::arch::{Lowered, Op, Reg};

/// The flow is given up after this many steps per operation. Real code needs two or three.
const MAX_STEPS: usize = 32;

pub(super) type Registers<V> = [V; Reg::COUNT];

/// One question about registers.
pub(super) trait Tracker {
    /// The default is a value of no interest.
    type Value: Copy + Default + Eq;

    /// The value where two paths with different ones meet.
    fn join(&mut self, a: Self::Value, b: Self::Value) -> Self::Value;

    /// Runs the operation at `position` of `block`, and gives its result. `None` gives up.
    fn step(
        &mut self,
        block: BlockId,
        position: usize,
        held: &mut Registers<Self::Value>,
    ) -> Option<Self::Value>;
}

/// The operations of a family's reachable blocks.
pub(super) struct Body<'b> {
    facts: AnalysisInputs<'b>,
    pub cfg: &'b Cfg<'b>,
    operations: Vec<Lowered>,
    /// By block, and one more: where its operations start.
    starts: Vec<usize>,
}

impl<'b> Body<'b> {
    pub fn lower(facts: AnalysisInputs<'b>, cfg: &'b Cfg<'b>) -> Self {
        let program = facts.program;
        let (mut operations, mut starts) = (Vec::new(), vec![0]);
        for block in cfg.blocks() {
            if block.is_reachable {
                let code = program.image.bytes(block.address, block.size.into());
                (program.decoder()).lower(code, block.address, &mut operations);
            }
            starts.push(operations.len());
        }
        Self {
            facts,
            cfg,
            operations,
            starts,
        }
    }

    pub fn operations(&self, id: BlockId) -> &[Lowered] {
        &self.operations[self.starts[id.index()]..self.starts[id.index() + 1]]
    }

    /// Runs `tracker` until nothing changes. `None` if it gives up, or takes too long.
    pub fn track<T: Tracker>(&self, tracker: &mut T) -> Option<()> {
        let cfg = self.cfg;
        let mut run = Run {
            body: self,
            tracker,
            entering: vec![None; cfg.blocks().len()],
            pending: BTreeSet::new(),
            steps_left: MAX_STEPS * (self.operations.len() + cfg.blocks().len()),
        };
        let unknown = [T::Value::default(); Reg::COUNT];
        for member in cfg.members() {
            if !self.facts.relations.kind(member.id).is_fragment() {
                run.enter(cfg.block_at(member.address)?, &unknown);
            }
        }
        run.settle()?;
        // What is left is entered from other functions.
        for id in cfg.block_ids().filter(|&id| cfg[id].is_reachable) {
            if run.entering[id.index()].is_none() {
                run.enter(id, &unknown);
                run.settle()?;
            }
        }
        Some(())
    }
}

struct Run<'r, T: Tracker> {
    body: &'r Body<'r>,
    tracker: &'r mut T,
    /// By block; `None` until a path reaches it.
    entering: Vec<Option<Registers<T::Value>>>,
    pending: BTreeSet<BlockId>,
    steps_left: usize,
}

impl<T: Tracker> Run<'_, T> {
    fn settle(&mut self) -> Option<()> {
        let abi = self.body.facts.program.decoder().abi();
        while let Some(id) = self.pending.pop_first() {
            let operations = self.body.operations(id);
            self.steps_left = self.steps_left.checked_sub(operations.len())?;
            let mut held = self.entering[id.index()]?;
            for (position, lowered) in operations.iter().enumerate() {
                let value = self.tracker.step(id, position, &mut held)?;
                if let Some(register) = lowered.op.result() {
                    held[register.index()] = value;
                } else if let Op::Call(_) = lowered.op {
                    for register in (0..Reg::COUNT as u8).map(Reg) {
                        if !abi.preserves(register) {
                            held[register.index()] = T::Value::default();
                        }
                    }
                    self.follow(id, &held, |kind| kind == EdgeKind::Pad)?;
                }
            }
            self.follow(id, &held, |kind| kind != EdgeKind::Pad)?;
        }
        Some(())
    }

    fn follow(
        &mut self,
        id: BlockId,
        held: &Registers<T::Value>,
        wanted: fn(EdgeKind) -> bool,
    ) -> Option<()> {
        for edge in self.body.cfg.successors(id) {
            self.steps_left = self.steps_left.checked_sub(1)?;
            if wanted(edge.kind) {
                self.enter(edge.to, held);
            }
        }
        Some(())
    }

    fn enter(&mut self, id: BlockId, held: &Registers<T::Value>) {
        let known = &mut self.entering[id.index()];
        let mut joined = known.unwrap_or(*held);
        for (value, &other) in joined.iter_mut().zip(held) {
            if *value != other {
                *value = self.tracker.join(*value, other);
            }
        }
        if known.replace(joined) != Some(joined) {
            self.pending.insert(id);
        }
    }
}
