//! Signs that a jump to a pointer stays in its function, and so is no tail call.

use crate::analysis::cfg::{BlockId, Cfg, Exit, ResolvedTargets};
use crate::analysis::scan::Program;
use crate::arch::{InstructionKind, Op};
use crate::support::sorted::distinct;

/// Whether the family has a label that only an indirect jump can be meant for, and that none of
/// its tables explains.
pub(super) fn has_unexplained_label(
    program: &Program<'_>,
    cfg: &Cfg<'_>,
    resolved: &ResolvedTargets,
) -> bool {
    takes_address_of_label(cfg, resolved) || has_orphan_block(program, cfg)
}

fn takes_address_of_label(cfg: &Cfg<'_>, resolved: &ResolvedTargets) -> bool {
    let explained = distinct(
        resolved
            .tables
            .iter()
            .flat_map(|table| [table.origin, table.base()]),
    );
    let is_label = |target| {
        let Some(id) = cfg.block_at(target).filter(|&id| cfg[id].is_reachable) else {
            return false;
        };
        let is_start = cfg
            .member_containing(target)
            .is_some_and(|it| it.address == target);
        !is_start && cfg[id].exit != Exit::Data && explained.binary_search(&target).is_err()
    };
    let mut records = cfg
        .members()
        .iter()
        .flat_map(|member| member.scan.records.iter());
    records.any(|it| {
        matches!(
            it.kind,
            InstructionKind::Address | InstructionKind::Constant
        ) && is_label(it.target)
    })
}

/// Code that does something, though nothing branches or falls to it. What follows a call that
/// never returns is no such code: the compiler may not have known.
fn has_orphan_block(program: &Program<'_>, cfg: &Cfg<'_>) -> bool {
    let dead = || cfg.block_ids().filter(|&id| !cfg[id].is_reachable);
    let entered = distinct(
        dead()
            .flat_map(|id| cfg.own_edges(id).filter(move |_| !cfg.is_padding(id)))
            .map(|edge| edge.to),
    );
    let is_cut_off = |id: BlockId| {
        let mut before = (0..id.0).rev().map(BlockId);
        let before = before.find(|&earlier| !cfg.is_padding(earlier));
        before.is_some_and(|it| matches!(cfg[it].exit, Exit::Jump | Exit::Indirect | Exit::Return))
    };
    let has_effect = |id: BlockId| {
        let (block, mut ops) = (&cfg[id], Vec::new());
        let code = program.image.bytes(block.address, block.size.into());
        program.decoder().lower(code, block.address, &mut ops);
        ops.iter().any(|it| it.op != Op::ClobberFlags)
    };
    let is_code = |id: BlockId| {
        !matches!(cfg[id].exit, Exit::Data | Exit::Undecodable | Exit::Trap) && !cfg.is_padding(id)
    };
    // The parts of an inline retpoline are no longer entered once it counts as one instruction.
    !cfg.members()
        .iter()
        .any(|member| program.holds_retpoline(member.id))
        && dead().any(|id| {
            is_code(id) && entered.binary_search(&id).is_err() && is_cut_off(id) && has_effect(id)
        })
}
