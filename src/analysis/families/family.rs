//! One family: build the graph, solve its indirect jumps, and build again until nothing is new.

use rustc_hash::{FxHashMap, FxHashSet};

use super::labels::has_unexplained_label;
use super::references;
use crate::analysis::cfg::{AnalysisInputs, Cfg, Exit, JumpTable, Reference, ResolvedTargets};
use crate::analysis::fragments::{Link, LinkKind};
use crate::analysis::functions::FunctionId;
use crate::analysis::jump_tables::{Resolution, Solver};
use crate::support::sorted::distinct;
use crate::symbols::names::FunctionKind;

/// A graph is rebuilt at least this often if need be, and a small one until its rounds add up
/// to this many bytes. Real code settles in two or three rounds.
const MIN_ROUNDS: u64 = 8;
const ROUND_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Outcome {
    pub blocks: u32,
    pub indirect_jumps: u32,
    pub info: Option<Box<FamilyInfo>>,
}

/// What is out of the ordinary in a family. Apart from what is resolved, only live code counts.
#[derive(Default)]
pub(crate) struct FamilyInfo {
    pub resolved: ResolvedTargets,
    /// The indirect jumps that are neither solved nor tail calls.
    pub unresolved: Vec<u64>,
    /// The places where execution would meet bytes that are no instruction.
    pub undecodable: Vec<u64>,
    /// References that leave the family, except to the start of an ordinary function.
    pub outward: Vec<Reference>,
    /// Transfers into the middle of an instruction that is itself reachable.
    pub overlaps: Vec<Reference>,
    /// Jumps through a table that leads into another function, with the table's address.
    pub borrowed_tables: Vec<(u64, u64)>,
    /// Table entries that may decide a parent.
    pub adoptions: Vec<Link>,
}

/// The indirect jumps that need no further look.
#[derive(Default)]
struct Settled {
    jumps: FxHashSet<u64>,
    /// Those that pass for tail calls only because no frame is known.
    bare_tail_calls: Vec<u64>,
}

/// An empty outcome unless `id` leads a family that can run.
pub(super) fn analyze<'c>(
    inputs: AnalysisInputs<'c>,
    cfg: &mut Cfg<'c>,
    id: FunctionId,
    entries: Vec<Reference>,
) -> Outcome {
    let family = inputs.relations.family(id);
    if family[0] != id
        || !inputs.relations.is_live(id)
        || inputs.relations.kind(id) == FunctionKind::Plt
    {
        return Outcome::default();
    }
    let mut info = FamilyInfo {
        resolved: ResolvedTargets {
            entries,
            ..ResolvedTargets::default()
        },
        ..FamilyInfo::default()
    };
    cfg.mark(inputs, &family, &info.resolved);
    if let Some(blocks) = cfg
        .plain_block_count()
        .filter(|_| info.resolved.entries.is_empty())
    {
        return Outcome {
            blocks,
            ..Outcome::default()
        };
    }
    cfg.link(&info.resolved);
    let bytes: u64 = cfg
        .members()
        .iter()
        .map(|member| u64::from(member.size))
        .sum();
    let mut settled = Settled::default();
    for round in 0..MIN_ROUNDS.max(ROUND_BYTES / bytes) {
        let is_resynced = add_sync_points(cfg, &mut info.resolved);
        if !is_resynced && !solve_jumps(inputs, cfg, &mut info, &mut settled) {
            break;
        }
        match (round, is_resynced) {
            // The first tables only add to what is marked.
            (0, false) => cfg.mark_tables(inputs, &info.resolved),
            _ => cfg.mark(inputs, &family, &info.resolved),
        }
        cfg.link(&info.resolved);
    }
    if !settled.bare_tail_calls.is_empty()
        && has_unexplained_label(inputs.program, cfg, &info.resolved)
    {
        info.unresolved.extend(settled.bare_tail_calls);
    }
    info.unresolved.retain(|&jump| cfg.is_reachable(jump));
    info.borrowed_tables
        .retain(|&(jump, _)| cfg.is_reachable(jump));
    references::collect(inputs, cfg, &mut info);
    info.unresolved = distinct(info.unresolved);
    let live = cfg.blocks().iter().filter(|block| block.is_reachable);
    Outcome {
        blocks: cfg.blocks().len() as u32,
        indirect_jumps: live.filter(|block| block.exit == Exit::Indirect).count() as u32,
        info: (!info.is_empty()).then(|| Box::new(info)),
    }
}

impl FamilyInfo {
    fn is_empty(&self) -> bool {
        let ResolvedTargets {
            tables,
            fixed_jumps,
            sync_points,
            entries,
        } = &self.resolved;
        tables.len()
            + fixed_jumps.len()
            + sync_points.len()
            + entries.len()
            + self.unresolved.len()
            + self.undecodable.len()
            + self.outward.len()
            + self.overlaps.len()
            + self.borrowed_tables.len()
            == 0
    }
}

/// Whether the code that makes this transfer can run.
pub(super) fn is_live(cfg: &Cfg<'_>, reference: &Reference) -> bool {
    reference.kind == LinkKind::Pad
        || cfg
            .block_containing(reference.site)
            .is_none_or(|id| cfg[id].is_reachable)
}

/// A live transfer into an "instruction" that nothing reaches shows that the scan had read data.
fn add_sync_points(cfg: &Cfg<'_>, resolved: &mut ResolvedTargets) -> bool {
    let known = resolved.sync_points.len();
    let is_past_data =
        |reference: &&Reference| is_live(cfg, reference) && !cfg.is_reachable(reference.target);
    resolved
        .sync_points
        .extend(cfg.misaligned_targets().iter().filter(is_past_data));
    resolved.sync_points.sort_by_key(|point| point.target);
    resolved.sync_points.dedup_by_key(|point| point.target);
    resolved.sync_points.len() > known
}

/// Tries the indirect jumps that are not yet `settled`. True if the graph gained edges.
fn solve_jumps<'c>(
    inputs: AnalysisInputs<'c>,
    cfg: &Cfg<'c>,
    info: &mut FamilyInfo,
    settled: &mut Settled,
) -> bool {
    info.unresolved.clear();
    info.borrowed_tables.clear();
    let indirect = cfg.block_ids().filter(|&id| cfg[id].exit == Exit::Indirect);
    let open: Vec<_> = indirect
        .map(|id| (id, cfg.last_instruction(id)))
        .filter(|(_, jump)| !settled.jumps.contains(jump))
        .collect();
    if open.is_empty() {
        return false;
    }
    let mut solver = Solver::new(inputs, cfg, &info.resolved);
    let (mut uses, mut fixed_jumps) = (Vec::new(), Vec::new());
    for (block, jump) in open {
        match solver.solve(block) {
            Resolution::Resolved { tables, fixed } => {
                uses.extend(tables.into_iter().map(|table| (table, jump)));
                fixed_jumps.extend(fixed.into_iter().map(|target| (jump, target)));
                settled.jumps.insert(jump);
            }
            // Behind a table that is not yet solved, a jump only seems to have no table.
            Resolution::TailCall { .. } if !cfg[block].is_reachable => {}
            Resolution::TailCall { follows_epilogue } => {
                settled.jumps.insert(jump);
                settled
                    .bare_tail_calls
                    .extend((!follows_epilogue).then_some(jump));
            }
            Resolution::Borrowed(table) => {
                info.borrowed_tables.push((jump, table));
                info.unresolved.push(jump);
            }
            Resolution::Unresolved => info.unresolved.push(jump),
        }
    }
    let mut tables = solver.tables;
    let has_grown = !uses.is_empty() || !fixed_jumps.is_empty();
    uses.into_iter()
        .for_each(|(table, jump)| tables[table].jumps.push(jump));
    merge_tables(&mut info.resolved.tables, tables);
    info.resolved.fixed_jumps.extend(fixed_jumps);
    info.resolved.fixed_jumps.sort_unstable();
    info.resolved.fixed_jumps.dedup();
    has_grown
}

/// One table per address.
fn merge_tables(known: &mut Vec<JumpTable>, found: Vec<JumpTable>) {
    let mut positions: FxHashMap<u64, usize> = known
        .iter()
        .zip(0..)
        .map(|(table, at)| (table.address, at))
        .collect();
    for mut table in found.into_iter().filter(|table| !table.jumps.is_empty()) {
        let position = *positions.entry(table.address).or_insert(known.len());
        let Some(earlier) = known.get_mut(position) else {
            known.push(table);
            continue;
        };
        earlier.jumps.append(&mut table.jumps);
        if table.merit() > earlier.merit() {
            table.jumps = std::mem::take(&mut earlier.jumps);
            *earlier = table;
        }
    }
    absorb_biased_uses(known);
}

/// A jump whose guard admits only the later entries of a table has no table of its own.
fn absorb_biased_uses(tables: &mut Vec<JumpTable>) {
    if tables.iter().all(|table| table.first_index == 0) {
        return;
    }
    tables.sort_by_key(|table| (table.base(), table.first_index));
    tables.dedup_by(|part, whole| {
        let is_part = part.base() == whole.base() && part.end() <= whole.end();
        whole.jumps.extend(part.jumps.iter().filter(|_| is_part));
        is_part
    });
}
