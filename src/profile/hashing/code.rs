//! One family's instructions, block by block, with their addresses resolved.

use std::cell::RefCell;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::referents::{Referent, Referents};
use crate::analysis::cfg::{BlockId, Cfg, Exit};
use crate::analysis::functions::FunctionId;
use crate::arch::{Instruction, InstructionKind};
use crate::support::memo::Memo;

/// Stands for the name of the function itself, so that renaming a recursive one moves no hash.
const OWN_NAME: u64 = 1;

/// What an instruction says, apart from its own bytes.
#[derive(Clone, Copy)]
pub(crate) struct Meaning {
    /// The hash of the mnemonic's name.
    pub mnemonic: u64,
    /// The hash of the names that its operands stand for, or 0.
    pub names: u64,
    /// The function whose start it names, unless it jumps there inside the family.
    pub function: Option<FunctionId>,
    /// Whether it is a call, or a jump out of the family.
    pub calls: bool,
}

/// The buffers are reused from one family to the next, within one binary.
#[derive(Default)]
pub(crate) struct Code<'c> {
    pub cfg: Cfg<'c>,
    /// The blocks that are neither data nor padding, those of the entry's fragment first.
    pub blocks: Vec<BlockId>,
    spans: Vec<Range<usize>>,
    instructions: Vec<Instruction>,
    meanings: Vec<Meaning>,
    /// The hashes of mnemonics, by where their static names are.
    mnemonics: Memo<(usize, usize), u64>,
    /// What some addresses in this binary stand for.
    referents: Memo<u64, Referent>,
    /// Loose hashes, by the opcode hash and whether the last instruction is a plain jump.
    pub(super) loose: RefCell<Memo<(u64, bool), u64>>,
}

impl<'c> Code<'c> {
    /// Decodes the family that `main` is the entry of.
    pub fn load(&mut self, referents: &Referents<'c>, main: FunctionId) {
        let program = referents.context.program();
        referents.context.rebuild_cfg(&mut self.cfg, main);
        self.instructions.clear();
        // Whole runs are decoded at once: on AArch64 an address is built across blocks.
        for run in self.cfg.blocks().chunk_by(|a, b| {
            a.function == b.function
                && ![a.exit, b.exit]
                    .iter()
                    .any(|exit| matches!(exit, Exit::Data | Exit::Undecodable))
        }) {
            let (start, end) = (run[0].address, run[run.len() - 1].end());
            if run[0].exit != Exit::Data {
                program.describe(start, end - start, &mut self.instructions);
            }
        }
        self.spans.clear();
        self.blocks.clear();
        let mut start = 0;
        for (id, block) in self.cfg.block_ids().zip(self.cfg.blocks()) {
            // Nops move behind their block's span, which is cheaper than closing the gaps.
            let (mut end, mut next) = (start, start);
            while let Some(instruction) = self
                .instructions
                .get(next)
                .filter(|it| it.address < block.end())
            {
                if !instruction.is_nop {
                    if end < next {
                        self.instructions.swap(end, next);
                    }
                    end += 1;
                }
                next += 1;
            }
            let is_padding = !block.is_reachable
                && self.instructions[start..end]
                    .iter()
                    .all(|instruction| instruction.mnemonic == "int3");
            if block.address == program.functions[main].address
                || !(is_padding || block.exit == Exit::Data)
            {
                self.blocks.push(id);
            }
            self.spans.push(start..end);
            start = next;
        }
        self.meanings.clear();
        self.meanings
            .extend(self.instructions.iter().map(|instruction| {
                let name = instruction.mnemonic.as_bytes();
                let mnemonic = self
                    .mnemonics
                    .get((name.as_ptr().addr(), name.len()), || xxh3_64(name));
                let referent = |address| *self.referents.get(address, || referents.at(address));
                meaning(referent, &self.cfg, main, instruction, *mnemonic)
            }));
        if self.cfg.members().len() > 1 {
            self.blocks.sort_by_key(|&id| self.cfg[id].function != main);
        }
    }

    /// For each block of the graph, its position in `blocks`.
    pub fn positions(&self) -> Vec<Option<u32>> {
        let mut positions = vec![None; self.cfg.blocks().len()];
        self.blocks
            .iter()
            .zip(0..)
            .for_each(|(id, position)| positions[id.index()] = Some(position));
        positions
    }

    /// Every instruction, nops too, in no useful order.
    pub fn all(&self) -> impl Iterator<Item = (&Instruction, &Meaning)> {
        self.instructions.iter().zip(&self.meanings)
    }

    /// The instructions of a block, less its nops.
    #[inline]
    pub fn instructions(
        &self,
        block: BlockId,
    ) -> impl DoubleEndedIterator<Item = (&Instruction, &Meaning)> + ExactSizeIterator {
        let span = &self.spans[block.index()];
        self.instructions[span.clone()]
            .iter()
            .zip(&self.meanings[span.clone()])
    }
}

#[inline]
fn meaning(
    mut referent: impl FnMut(u64) -> Referent,
    cfg: &Cfg<'_>,
    main: FunctionId,
    instruction: &Instruction,
    mnemonic: u64,
) -> Meaning {
    let mut meaning = Meaning {
        mnemonic,
        names: 0,
        function: None,
        calls: false,
    };
    let addresses = [instruction.reference, instruction.constant_reference];
    match instruction.kind {
        None if addresses == [None; 2] => return meaning,
        Some(InstructionKind::Branch | InstructionKind::Jump)
            if instruction.reference.is_some_and(|to| {
                cfg.member_containing(to)
                    .or_else(|| {
                        cfg.member_ending_at(to)
                            .filter(|_| instruction.kind == Some(InstructionKind::Branch))
                    })
                    .is_some()
            }) =>
        {
            return meaning;
        }
        Some(flow) => {
            meaning.calls = flow.is_call()
                || matches!(
                    flow,
                    InstructionKind::Branch | InstructionKind::Jump | InstructionKind::JumpSlot
                )
        }
        // A page holds whatever the linker put there.
        None if instruction.mnemonic == "adrp" => return meaning,
        None => {}
    }
    for address in addresses.into_iter().flatten() {
        let name = match referent(address) {
            Referent::Function(id, name) => {
                meaning.function = Some(id);
                if id == main { OWN_NAME } else { name }
            }
            Referent::Named(name) => name,
            Referent::Anonymous => 0,
        };
        meaning.names = meaning.names.rotate_left(1) ^ name;
    }
    meaning
}
