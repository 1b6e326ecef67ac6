//! One function's instructions, and the patterns that llvm-bolt looks for within a block.

use crate::analysis::cfg::JumpTable;
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::arch::{Instruction, InstructionKind};
use crate::binary::elf::Architecture;
use crate::support::sorted::distinct;

pub(crate) struct Listing {
    pub instructions: Vec<Instruction>,
    /// The targets of the function's direct branches, in address order.
    labels: Vec<u64>,
}

/// Never empty.
#[derive(Clone, Copy)]
pub(crate) struct Block<'l>(pub &'l [Instruction]);

impl Listing {
    pub fn of(program: &Program<'_>, id: FunctionId) -> Self {
        let (extent, scanner) = (&program.functions[id], &program.scanner);
        let mut instructions = Vec::new();
        program.describe(extent.address, extent.size.into(), &mut instructions);
        instructions.retain(|it| !scanner.is_data(it.address));
        let branches = (instructions.iter()).filter(|it| {
            matches!(
                it.kind,
                Some(InstructionKind::Branch | InstructionKind::Jump)
            )
        });
        Self {
            labels: distinct(branches.filter_map(|it| it.reference)),
            instructions,
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let continues = |before: &Instruction, after: &Instruction| {
            !before.kind.is_some_and(InstructionKind::ends_block)
                && self.labels.binary_search(&after.address).is_err()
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
        self.0.iter().any(|it| it.reference == Some(table.address))
            && (table.entry_size == 8 || self.0.iter().any(|it| it.mnemonic == "movsxd"))
    }

    /// Whether it seems to take down a frame, which makes its jump a tail call to llvm-bolt.
    pub fn is_epilogue(self, program: &Program<'_>) -> bool {
        self.0.iter().any(|it| match program.image.architecture {
            Architecture::X86_64 => matches!(it.mnemonic, "pop" | "leave"),
            Architecture::AArch64 => {
                matches!(it.mnemonic, "ldp" | "ldr")
                    && program.instruction_text(it.address).contains("x30, [sp")
            }
        })
    }
}
