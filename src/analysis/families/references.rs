//! Sorts a finished graph's odd references into the harmless and those that the checks must see.

use super::family::{FamilyInfo, is_live};
use crate::analysis::cfg::{AnalysisInputs, BlockId, Cfg, EdgeKind, Exit, Reference};
use crate::analysis::fragments::{Link, LinkKind};
use crate::analysis::jump_tables::{Target, Targets};
use crate::support::sorted::distinct;

pub(super) fn collect<'c>(inputs: AnalysisInputs<'c>, cfg: &Cfg<'c>, info: &mut FamilyInfo) {
    let targets = Targets { inputs, cfg };
    // A table is live if any of its jumps is; its references name only the first.
    let tables = info.resolved.tables.iter();
    let live_tables = distinct(
        tables
            .filter(|table| table.jumps.iter().any(|&jump| cfg.is_reachable(jump)))
            .map(|table| table.jumps[0]),
    );
    let is_live = |reference: &Reference| {
        is_live(cfg, reference) || live_tables.binary_search(&reference.site).is_ok()
    };
    for &reference in cfg.outward() {
        let is_kept = match (reference.kind, targets.classify(reference.target)) {
            (LinkKind::Table, Target::Adoptable(to, _)) => {
                let at_start = inputs.program.functions[to].address == reference.target;
                let from = cfg
                    .member_containing(reference.site)
                    .map(|member| member.id);
                info.adoptions.extend(from.map(|from| Link {
                    from,
                    to,
                    kind: LinkKind::Table,
                    at_start,
                }));
                false
            }
            // The function's end is a guess, so the entry may well be one of its labels.
            (LinkKind::Table, Target::Invalid)
                if !inputs.program.functions.is_declared_at(reference.site) =>
            {
                info.unresolved
                    .extend(is_live(&reference).then_some(reference.site));
                false
            }
            (LinkKind::Table, target) => target.escapes() || target == Target::MaybeEmpty,
            _ => !is_unreachable_case(targets, &reference),
        };
        if is_kept && is_live(&reference) {
            info.outward.push(reference);
        }
    }
    let runs = |address| {
        cfg.block_containing(address)
            .is_some_and(|id| cfg[id].is_reachable && cfg[id].exit != Exit::Data)
    };
    info.overlaps.extend(
        cfg.misaligned_targets()
            .iter()
            .filter(|reference| is_live(reference) && runs(reference.target)),
    );
    for id in cfg.block_ids().filter(|&id| cfg[id].is_reachable) {
        let points = &info.resolved.sync_points;
        match (
            cfg[id].exit,
            points.binary_search_by_key(&cfg[id].end(), |point| point.target),
        ) {
            // The instruction that made way for a sync point has turned out to be live after all.
            (Exit::Data, Ok(point)) => info.overlaps.push(points[point]),
            (Exit::Undecodable | Exit::Data, _) => info.undecodable.push(cfg.last_instruction(id)),
            _ => {}
        }
    }
}

/// Compilers send the cases that cannot happen to the end of a member, or to an empty fragment.
fn is_unreachable_case(targets: Targets<'_, '_>, reference: &Reference) -> bool {
    let Targets { inputs, cfg } = targets;
    let Some(member) = cfg.member_ending_at(reference.target) else {
        return targets.is_own_empty_fragment(reference.target);
    };
    let Some(block) = cfg.block_containing(reference.site) else {
        return false;
    };
    let guard = match reference.kind {
        LinkKind::Address | LinkKind::Constant => return true,
        // An empty pad is harmless, unless it is all that leads to the function next door.
        LinkKind::Pad => {
            return inputs
                .program
                .functions
                .starting_at(reference.target)
                .is_none();
        }
        LinkKind::Branch => Some(block),
        LinkKind::Jump if inputs.program.decoder().has_short_branches() => {
            guard_of_far_branch(cfg, block)
        }
        _ => None,
    };
    let dispatches = |id: BlockId| {
        cfg[id].exit == Exit::Indirect
            || cfg.successors(id).any(|edge| {
                matches!(edge.kind, EdgeKind::FallThrough | EdgeKind::Taken)
                    && cfg[edge.to].exit == Exit::Indirect
            })
    };
    guard.is_some_and(|guard| {
        inputs.relations.kind(member.id).is_fragment()
            || cfg.successors(guard).any(|edge| dispatches(edge.to))
    }) || targets.is_own_empty_fragment(reference.target)
}

/// A conditional branch cannot reach another section, so it skips a jump that does.
fn guard_of_far_branch(cfg: &Cfg<'_>, block: BlockId) -> Option<BlockId> {
    let before = BlockId(block.0.checked_sub(1)?);
    (cfg.last_instruction(block) == cfg[block].address && cfg[before].exit == Exit::Branch)
        .then_some(before)
}
