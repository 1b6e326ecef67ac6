//! Lays taken branches, and the straight runs between them, on the graphs.
//!
//! Unlike BOLT's records these are raw, so each is checked: a branch must be one that the code has,
//! and a run must be able to fall from its first instruction to its last.

use super::{Ends, Share, Shares, add_mismatch};
use crate::analysis::cfg::{BlockId, Cfg, Exit};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::InstructionKind;
use crate::bolt::fdata::Branch;
use crate::bolt::preaggregated::Trace;
use crate::profile::FamilyCounts;
use crate::profile::counts::add;
use crate::profile::graph::{entry_blocks, fall_through, has_edge, is_instruction};
use crate::profile::translate::Mismatches;

/// Also gives how many runs were impossible.
pub(super) fn attribute(
    context: &BinaryContext<'_>,
    traces: &[Trace],
    mismatches: &mut Mismatches,
) -> (Vec<(FunctionId, FamilyCounts)>, u64) {
    let (mut shares, mut checked) = (Shares::default(), Vec::with_capacity(traces.len()));
    for mut trace in traces
        .iter()
        .copied()
        .filter(|trace| trace.branch.count > 0)
        .flat_map(|trace| with_tail_call_next_door(context, trace))
    {
        let mut ends = Ends::of(context, &trace.branch);
        match check(context, &trace.branch, &ends) {
            Verdict::Fits => {}
            Verdict::Passed => trace.has_branch = false,
            Verdict::LeadsTo(to) => {
                (trace.branch.to, trace.end) = (Some(to), None);
                ends = Ends::of(context, &trace.branch);
            }
            Verdict::Mismatch => {
                add_mismatch(mismatches, context, &trace.branch);
                trace.has_branch = false;
            }
        }
        shares.add(checked.len(), ends);
        checked.push(trace);
    }
    let (families, impossible) = shares.count(context, |cfg, shares| {
        let mut counter = Counter {
            cfg,
            is_entry: entry_blocks(context, cfg),
            counts: FamilyCounts::zeros(cfg),
            impossible_runs: 0,
        };
        shares
            .iter()
            .for_each(|share| counter.count(share, &checked[share.position]));
        counter.counts.sort();
        (counter.counts, counter.impossible_runs)
    });
    (
        families,
        impossible.into_iter().fold(0, u64::saturating_add),
    )
}

/// A stack may lack a jump to the next instruction. If the run passes one into the next function,
/// this puts it back.
fn with_tail_call_next_door(
    context: &BinaryContext<'_>,
    trace: Trace,
) -> impl Iterator<Item = Trace> {
    let program = context.program();
    let passed = || {
        let id = program.functions.containing(trace.branch.to?)?;
        let (extent, last) = (&program.functions[id], *program.scan_of(id).records.last()?);
        let is_passed = trace.end? >= extent.end() && last.end() == extent.size;
        (is_passed && last.kind == InstructionKind::Jump && last.target == extent.end())
            .then(|| (extent.address + u64::from(last.offset), last.target))
    };
    let Some((jump, next)) = passed() else {
        return [trace].into_iter().chain(None);
    };
    let branch = Branch {
        from: Some(jump),
        to: Some(next),
        mispredictions: 0,
        ..trace.branch
    };
    let rest = Trace {
        branch,
        has_branch: true,
        ..trace
    };
    [Trace {
        end: Some(jump),
        ..trace
    }]
    .into_iter()
    .chain(Some(rest))
}

enum Verdict {
    Fits,
    /// It enters a linker's thunk, which leads to this address.
    LeadsTo(u64),
    /// It is part of a linker's detour, or restarts an instruction; the graph shows neither.
    Passed,
    Mismatch,
}

fn check(context: &BinaryContext<'_>, branch: &Branch, ends: &Ends) -> Verdict {
    let program = context.program();
    let is_stub = |address: Option<u64>| {
        address.is_some_and(|it| program.decoder().stub(&program.image, it).is_some())
    };
    let Some(from) = branch.from.filter(|_| ends.source.is_some()) else {
        return Verdict::Fits;
    };
    if branch.to == Some(from) && ends.transfer.is_none_or(|it| it.target != from) {
        return Verdict::Passed;
    }
    let Some(transfer) = ends.transfer else {
        return if is_stub(branch.to) {
            Verdict::Passed
        } else {
            Verdict::Mismatch
        };
    };
    let is_thunk = program
        .functions
        .containing(from)
        .is_some_and(|id| program.functions[id].is_thunk);
    let is_not_taken = transfer.kind == InstructionKind::Branch
        && branch.to == Some(from + u64::from(transfer.size));
    match transfer.kind {
        _ if is_thunk && is_stub(context.function_containing(from).map(|it| it.address())) => {
            Verdict::Passed
        }
        InstructionKind::Call | InstructionKind::Jump | InstructionKind::Branch
            if branch.to != Some(transfer.target) && !is_not_taken =>
        {
            if is_stub(branch.to) {
                Verdict::LeadsTo(transfer.target)
            } else {
                Verdict::Mismatch
            }
        }
        InstructionKind::Trap | InstructionKind::Undecodable | InstructionKind::Data => {
            Verdict::Mismatch
        }
        _ => Verdict::Fits,
    }
}

struct Counter<'a> {
    cfg: &'a Cfg<'a>,
    is_entry: Vec<bool>,
    counts: FamilyCounts,
    impossible_runs: u64,
}

impl Counter<'_> {
    fn count(&mut self, share: &Share, trace: &Trace) {
        let Branch {
            from,
            to,
            count,
            mispredictions,
        } = trace.branch;
        let kind = share.transfer.map(|transfer| transfer.kind);
        let mut is_arrival = trace.has_branch;
        if let Some(from) = from.filter(|_| {
            trace.has_branch && share.has_source && kind != Some(InstructionKind::Return)
        }) {
            let ends = self
                .cfg
                .block_containing(from)
                .zip(to.and_then(|to| self.cfg.block_at(to)));
            match ends.filter(|&(source, target)| {
                !kind.is_some_and(InstructionKind::is_call) && has_edge(self.cfg, source, target)
            }) {
                Some((source, target)) => {
                    self.counts.edges.push((source, target, count));
                    is_arrival = false;
                }
                None => self.counts.calls.push((from, to, count)),
            }
            self.counts
                .mispredictions
                .extend((mispredictions > 0).then_some((from, to, mispredictions)));
        }
        let Some(to) = to.filter(|_| share.has_target) else {
            return;
        };
        if let Some(block) = self.cfg.block_at(to).filter(|_| is_arrival) {
            self.arrive(block, kind, count);
        }
        if let Some(end) = trace.end
            && self.run(to, end, count).is_none()
        {
            add(&mut self.impossible_runs, count);
        }
    }

    /// `kind` is that of the source, unless that is in another file.
    fn arrive(&mut self, block: BlockId, kind: Option<InstructionKind>, count: u64) {
        let may_be_return = kind.is_none_or(|kind| kind == InstructionKind::Return);
        let after_call = block.0.checked_sub(1).map(BlockId).filter(|&before| {
            self.cfg[before].exit == Exit::FallThrough
                && fall_through(self.cfg, before) == Some(block)
                && self
                    .cfg
                    .records(before)
                    .next_back()
                    .is_some_and(|(at, it)| {
                        it.kind.is_call() && at + u64::from(it.size) == self.cfg[block].address
                    })
        });
        match after_call {
            Some(before) if may_be_return => self.counts.edges.push((before, block, count)),
            // What else comes from a return or from outside is the end of a signal handler or of `longjmp`.
            _ if may_be_return && !self.is_entry[block.index()] => {}
            _ => add(&mut self.counts.entered[block.index()], count),
        }
    }

    /// A jump to the next instruction may be missing from a stack, so any edge to the next block will do.
    fn run(&mut self, start: u64, end: u64, count: u64) -> Option<()> {
        let (first, last) = (
            self.cfg.block_containing(start)?,
            self.cfg.block_containing(end)?,
        );
        let steps = || (first.0..last.0).map(|block| (BlockId(block), BlockId(block + 1), count));
        let is_possible = start <= end
            && is_instruction(self.cfg, start)
            && steps().all(|(block, next, _)| has_edge(self.cfg, block, next));
        is_possible.then(|| self.counts.edges.extend(steps()))
    }
}
