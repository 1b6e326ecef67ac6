//! One function's instructions, and the patterns that llvm-bolt looks for within a block.

use std::ops::Range;

use crate::analysis::cfg::JumpTable;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{Class, Instruction, InstructionKind};
use crate::support::sorted::{distinct, run_within};

/// llvm-bolt looks back until a register of the sequence is overwritten. This stands in for that.
const MAX_SEQUENCE: usize = 64;
const MAX_SEQUENCE_BYTES: u64 = 4 * MAX_SEQUENCE as u64;

pub(crate) struct Listing {
    pub instructions: Vec<Instruction>,
    /// The targets of the function's direct branches, in address order.
    labels: Vec<u64>,
}

/// Never empty.
#[derive(Clone, Copy)]
pub(crate) struct Block<'l>(pub &'l [Instruction]);

pub(super) fn is_indirect_jump(kind: InstructionKind) -> bool {
    matches!(
        kind,
        InstructionKind::JumpIndirect | InstructionKind::JumpSlot
    )
}

impl Listing {
    pub fn of(program: &Program<'_>, id: FunctionId) -> Self {
        let extent = &program.functions[id];
        Self::of_spans(program, id, std::iter::once(extent.address..extent.end()))
    }

    /// Only the code that leads up to each indirect jump, which is far cheaper.
    pub fn before_indirect_jumps(program: &Program<'_>, id: FunctionId) -> Self {
        let (start, records) = (program.functions[id].address, program.scan_of(id).records);
        let jumps = records.iter().filter(|it| is_indirect_jump(it.kind));
        let mut covered = start;
        let spans = jumps.filter_map(|jump| {
            let end = start + u64::from(jump.end());
            let earliest =
                std::mem::replace(&mut covered, end).max(end.saturating_sub(MAX_SEQUENCE_BYTES));
            Some((earliest..end).find(|&it| program.is_boundary(id, it))?..end)
        });
        Self::of_spans(program, id, spans)
    }

    fn of_spans(
        program: &Program<'_>,
        id: FunctionId,
        spans: impl Iterator<Item = Range<u64>>,
    ) -> Self {
        let mut instructions = Vec::new();
        for span in spans {
            program.describe(span.start, span.end - span.start, &mut instructions);
        }
        instructions.retain(|it| !program.scanner.is_data(it.address));
        let records = program.scan_of(id).records;
        let branches = (records.iter())
            .filter(|it| matches!(it.kind, InstructionKind::Branch | InstructionKind::Jump));
        Self {
            labels: distinct(branches.map(|it| it.target)),
            instructions,
        }
    }

    /// The instructions that start in `span`.
    pub fn within(&self, span: Range<u64>) -> &[Instruction] {
        run_within(&self.instructions, |it| it.address, &span)
    }

    /// All up to the instruction at `address`, as if that were one block.
    pub fn leading_to(&self, address: u64) -> Block<'_> {
        Block(self.within(0..address + 1))
    }

    /// Whether it calls a place inside itself, as an inline retpoline does. It is then not simple.
    pub fn calls_label(&self) -> bool {
        let mut calls =
            (self.instructions.iter()).filter(|it| it.kind == Some(InstructionKind::Call));
        let inside = |target: u64| !self.within(target..target.saturating_add(1)).is_empty();
        calls.any(|call| {
            call.reference
                .is_some_and(|it| it != self.instructions[0].address && inside(it))
        })
    }

    pub fn is_label(&self, address: u64) -> bool {
        self.labels.binary_search(&address).is_ok()
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let continues = |before: &Instruction, after: &Instruction| {
            !before.kind.is_some_and(InstructionKind::ends_block) && !self.is_label(after.address)
        };
        self.instructions.chunk_by(continues).map(Block)
    }
}

impl<'l> Block<'l> {
    pub fn last(self) -> &'l Instruction {
        &self.0[self.0.len() - 1]
    }

    /// Whether the whole x86-64 sequence that jumps through `table` is here. GCC often takes the
    /// table's address before a loop, and at `-O0` loads the entry in two steps.
    pub fn dispatches(self, table: &JumpTable) -> bool {
        let nearest = || self.0.iter().rev().take(MAX_SEQUENCE);
        // A jump to a retpoline is a plain tail call to llvm-bolt.
        (self.0.last()).is_some_and(|last| last.kind != Some(InstructionKind::Jump))
            && nearest().any(|it| it.reference == Some(table.address))
            && (table.entry_size == 8 || nearest().any(|it| it.class == Class::SignExtendingMove))
    }

    /// Whether it seems to take down a frame, which makes its jump a tail call to llvm-bolt.
    pub fn is_epilogue(self) -> bool {
        self.0.iter().any(|it| it.unwinds_stack)
    }
}
