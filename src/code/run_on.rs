//! Code that runs or jumps past its end does what its neighbour does, so the neighbour counts.
//!
//! Compilers also leave a function that way where control never comes: after a call that does not
//! return, and for a case that cannot happen. A frame that is still built tells the two apart.

use crate::analysis::cfg::{AnalysisInputs, BlockId, Cfg, Exit};
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Frames;
use crate::arch::{Instruction, InstructionKind};

/// Alignment puts no more than this between two functions.
const MAX_PADDING: u64 = 64;

/// Each method gives the code that is reached, or `None` for a dead end.
pub(crate) struct Ends<'c> {
    inputs: AnalysisInputs<'c>,
    frames: Frames,
    scratch: Vec<Instruction>,
}

impl<'c> Ends<'c> {
    pub fn new(inputs: AnalysisInputs<'c>) -> Self {
        Self {
            inputs,
            frames: Frames::default(),
            scratch: Vec::new(),
        }
    }

    /// For the `last` block of a member.
    pub fn after_block(&mut self, cfg: &Cfg<'_>, last: BlockId) -> Option<u64> {
        let (program, block) = (self.inputs.program, &cfg[last]);
        let final_call = cfg.records(last).next_back().filter(|(address, record)| {
            let after = address + u64::from(record.size);
            let rest = block.end().saturating_sub(after);
            record.kind.is_call() && program.is_padding(after, rest)
        });
        let can_leave = match block.exit {
            Exit::FallThrough | Exit::Branch => true,
            // The graph takes any call at the very end for one that never returns.
            Exit::NoReturnCall => final_call.is_some_and(|(_, call)| {
                let callee = program.functions.starting_at(call.target);
                call.kind == InstructionKind::Call
                    && callee.is_some_and(|id| self.inputs.calls.returns(id))
            }),
            _ => false,
        };
        let site = block.end() - 1;
        if !block.is_reachable
            || !can_leave
            || final_call.is_some() && self.frames.is_in_frame(program, block.function, site)
        {
            return None;
        }
        self.beyond(block.function, site, block.end())
    }

    /// For a transfer from `site`, which is in the member `from`, to the `end` of a member.
    pub fn beyond(&mut self, from: FunctionId, site: u64, end: u64) -> Option<u64> {
        let program = self.inputs.program;

        let starting_at = |address| program.functions.starting_at(address);
        self.scratch.clear();
        program.describe(end, MAX_PADDING, &mut self.scratch);
        let next = (self.scratch.iter()).find(|it| !it.is_nop || starting_at(it.address).is_some());
        let next = *next.or(self.scratch.last())?;
        let is_dead_end = match starting_at(next.address) {
            Some(neighbour) => {
                (program.fde(neighbour)).is_some_and(|fde| !program.unwind.starts_in_frame(fde))
                    && self.frames.is_in_frame(program, from, site)
            }
            // Filler that traps.
            None => !next.is_nop && program.padding_at(next.address, 4) > 0,
        };
        (!is_dead_end).then_some(next.address)
    }
}
