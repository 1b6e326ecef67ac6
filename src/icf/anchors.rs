//! Checks what a family does with the addresses of its own labels and jump tables.
//!
//! Those compare by position, which says nothing of what lies beside them: equal offsets from two
//! tables can reach different constants. So such an *anchor* may be copied and compared, but any
//! arithmetic on it, and any load through it, must end in a jump.

use rustc_hash::FxHashSet;

use crate::analysis::cfg::{BlockId, Cfg, EdgeKind};
use crate::analysis::context::BinaryContext;
use crate::arch::{Lowered, Op, Reg, Source};
use crate::code::LoweredBlocks;
use crate::code::dataflow::{Tracker, Walk, track};

/// How many operations and blocks may lie between the use of a table and its jump.
const MAX_OPERATIONS: usize = 256;
const MAX_BLOCKS: usize = 4;

/// `sites` are the instructions that name an anchor.
pub(super) fn only_serve_jumps(
    context: &BinaryContext<'_>,
    cfg: &Cfg<'_>,
    sites: &FxHashSet<u64>,
) -> bool {
    let body = LoweredBlocks::of(context.program(), cfg);
    track(context, cfg, &mut Anchors { cfg, body, sites }).is_some()
}

struct Anchors<'a> {
    cfg: &'a Cfg<'a>,
    body: LoweredBlocks,
    sites: &'a FxHashSet<u64>,
}

impl Tracker for Anchors<'_> {
    /// Whether it may be an anchor, or derived from one.
    type Value = bool;

    fn join(&mut self, a: bool, b: bool) -> bool {
        a || b
    }

    fn run(&mut self, block: BlockId, walk: &mut Walk<'_, bool>) -> Option<()> {
        for (position, &lowered) in self.body.operations(block).iter().enumerate() {
            let value = self.step(block, position, walk)?;
            walk.apply(lowered, value);
        }
        Some(())
    }
}

impl Anchors<'_> {
    /// The result of the operation at `position`.
    fn step(&self, block: BlockId, position: usize, walk: &mut Walk<'_, bool>) -> Option<bool> {
        let Lowered { address, op } = self.body.operations(block)[position];
        let reads = op
            .operands()
            .map(|register| register.is_some_and(|it| walk.get(it)));
        let (is_site, is_derived) = (self.sites.contains(&address), reads.contains(&true));
        let ends_in_jump = || self.feeds_jump(block, position, op.result()?);
        match op {
            Op::Load { .. } if is_site || is_derived => ends_in_jump().map(|()| false),
            Op::Add { .. } | Op::AddressOf { .. } if is_derived => ends_in_jump().map(|()| true),
            Op::Store { .. } if reads[0] || reads[1] => None,
            Op::Jump(Source::Reg(target)) => {
                walk.set(target, false);
                Some(false)
            }
            Op::Move { .. } | Op::Add { .. } | Op::AddressOf { .. } => Some(is_site || is_derived),
            _ => Some(is_derived),
        }
    }

    /// Whether the value that the operation at `position` puts in `start` decides the next jump.
    fn feeds_jump(&self, block: BlockId, position: usize, start: Reg) -> Option<()> {
        let only_successor = |&id: &BlockId| {
            let mut edges = (self.cfg.successors(id)).filter(|it| it.kind != EdgeKind::Pad);
            edges
                .next()
                .filter(|_| edges.next().is_none())
                .map(|it| it.to)
        };
        let later = std::iter::successors(only_successor(&block), only_successor);
        let later = later
            .take(MAX_BLOCKS)
            .flat_map(|id| self.body.operations(id));
        let path = self.body.operations(block)[position + 1..]
            .iter()
            .chain(later);
        let mut derived = [false; Reg::COUNT];
        derived[start.index()] = true;
        for &Lowered { op, .. } in path.take(MAX_OPERATIONS) {
            let mut inputs = op.operands().into_iter().flatten();
            let is_derived = inputs.any(|register| derived[register.index()]);
            if let Op::Jump(Source::Reg(_)) = op {
                return is_derived.then_some(());
            } else if let Some(result) = op.result() {
                derived[result.index()] = is_derived;
            }
        }
        None
    }
}
