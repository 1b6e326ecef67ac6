//! Finds the constants that a family reads from among the code, and so shows to be data.

use super::dataflow::{Tracker, Walk, track};
use super::{FamilyCode, LoweredBlocks, Reference, ReferenceKind};
use crate::analysis::cfg::BlockId;
use crate::analysis::context::BinaryContext;
use crate::arch::{Op, Source};
use crate::support::sorted::distinct;

/// The addresses in sections of code that live code reads at, or reads from with an index; in order.
pub(super) fn inline_reads(context: &BinaryContext<'_>, code: &FamilyCode<'_>) -> Vec<u64> {
    let (program, cfg) = (context.program(), code.cfg());
    let is_inline = |it: &&Reference| {
        !it.kind.is_transfer()
            && program.scanner.ranges.code.contains(&it.target)
            && program.functions.starting_at(it.target).is_none()
            && !cfg.is_reachable(it.target)
            && cfg.is_reachable(it.from)
    };
    let (reads, taken): (Vec<&Reference>, Vec<_>) = (code.references().iter().filter(is_inline))
        .partition(|it| it.kind == ReferenceKind::Access);
    let tables = code.jump_tables().iter().map(|table| table.address);
    let mut found: Vec<u64> = reads.iter().map(|it| it.target).chain(tables).collect();
    if !taken.is_empty() {
        let sites = taken
            .iter()
            .filter_map(|it| Some((code.instruction_at(it.from)?.address, it.target)));
        let mut pointers = Pointers {
            body: LoweredBlocks::of(program, cfg),
            sites: sites.collect(),
            read: &mut found,
        };
        // A flow that is given up has still shown what it found.
        _ = track(context, cfg, &mut pointers);
    }
    distinct(found)
}

struct Pointers<'p> {
    body: LoweredBlocks,
    /// Each instruction that takes such an address, with the address; in order.
    sites: Vec<(u64, u64)>,
    read: &'p mut Vec<u64>,
}

impl Tracker for Pointers<'_> {
    /// The address that the register is, or is derived from; or zero.
    type Value = u64;

    fn join(&mut self, a: u64, b: u64) -> u64 {
        a.max(b)
    }

    fn run(&mut self, block: BlockId, walk: &mut Walk<'_, u64>) -> Option<()> {
        for &lowered in self.body.operations(block) {
            let inputs = lowered.op.operands().into_iter().flatten();
            let derived = inputs.map(|it| walk.get(it)).max().unwrap_or(0);
            let site = self.sites.binary_search_by_key(&lowered.address, |it| it.0);
            let value = match lowered.op {
                Op::Load { .. } if derived != 0 => {
                    self.read.push(derived);
                    0
                }
                Op::Move {
                    from: Source::Const(_),
                    ..
                }
                | Op::Add { .. }
                | Op::AddressOf { .. } => site.map_or(derived, |at| self.sites[at].1),
                op => walk.copied(op),
            };
            walk.apply(lowered, value);
        }
        Some(())
    }
}
