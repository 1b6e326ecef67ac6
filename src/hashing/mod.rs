//! Hashes of blocks and functions that stay the same when code moves or is rebuilt.
//!
//! All are XXH3, over instruction bytes, mnemonics' names and [stable names](stable_name).
//! Stored profiles hold them, so their values never change.

mod code;
mod names;
mod referents;

pub(crate) use code::{Code, Meaning};
pub(crate) use names::source_name;
pub use names::stable_name;
pub(crate) use referents::{Referent, Referents};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::arch::Flow;
use crate::cfg::{BlockId, EdgeKind};
use crate::context::BinaryContext;
use crate::elf::Architecture;
use crate::functions::FunctionId;

/// The hashes of one block. Nops and addresses enter none of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct BlockHashes {
    /// Where the block starts.
    pub address: u64,
    /// Its opcodes and operands.
    pub strict: u64,
    /// Its mnemonics, in order.
    pub opcode: u64,
    /// Its callees' stable names, in any order; 0 if it names none.
    pub call: u64,
    /// The set of its mnemonics, without plain jumps.
    pub loose: u64,
    /// The loose hashes of its predecessors, in any order.
    pub predecessors: u64,
    /// The loose hashes of its successors, in any order.
    pub successors: u64,
}

/// The hashes of a function, with its fragments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FunctionHashes {
    /// The member of the family that holds its entry.
    pub function: FunctionId,
    /// Its blocks' strict hashes and the edges between them; not its name or address.
    pub hash: u64,
    /// Those of the entry's fragment first, then in address order.
    pub blocks: Vec<BlockHashes>,
}

/// Hashes the functions of one binary.
///
/// ```
/// use boltlite::{Binary, BinaryContext, hashing::Hasher};
///
/// let binary = Binary::open("inputs/three-way-split/bin")?;
/// let context = BinaryContext::analyze(&binary)?;
/// let hasher = Hasher::new(&context);
/// let hashes = hasher.hash(&hasher.functions());
/// assert!(hashes.iter().all(|function| !function.blocks.is_empty()));
/// # Ok::<(), boltlite::LoadError>(())
/// ```
pub struct Hasher<'c> {
    pub(crate) referents: Referents<'c>,
}

impl<'c> Hasher<'c> {
    /// Prepares the stable names of the binary's functions and data.
    pub fn new(context: &'c BinaryContext<'c>) -> Self {
        Self {
            referents: Referents::new(context),
        }
    }

    /// The member that holds each family's entry, in address order.
    pub fn functions(&self) -> Vec<FunctionId> {
        let context = self.referents.context;
        let mut mains: Vec<_> = context
            .family_leaders()
            .into_iter()
            .map(|leader| context.relations.main_of(leader))
            .collect();
        mains.sort_unstable();
        mains
    }

    /// Hashes some of [`functions`](Self::functions), in parallel.
    pub fn hash(&self, functions: &[FunctionId]) -> Vec<FunctionHashes> {
        let hash = |code: &mut Code<'c>, &function: &FunctionId| {
            code.load(&self.referents, function);
            self.hash_loaded(code, function)
        };
        functions.par_iter().map_init(Code::default, hash).collect()
    }

    pub(crate) fn hash_loaded(&self, code: &Code<'_>, function: FunctionId) -> FunctionHashes {
        let mut scratch = Scratch::default();
        let architecture = self.referents.context.architecture();
        let mut blocks: Vec<_> = code
            .blocks
            .iter()
            .map(|&id| scratch.block(code, id, architecture))
            .collect();
        // Blocks of nops come and go with alignment, so each takes the number of the next.
        let mut places = vec![None; code.cfg.blocks().len()];
        let mut number = 0u32;
        for (position, &id) in code.blocks.iter().enumerate() {
            places[id.index()] = Some((position, number));
            number += u32::from(code.instructions(id).len() > 0);
        }
        let whole = &mut scratch.strict;
        whole.clear();
        for (from, &id) in code.blocks.iter().enumerate() {
            if code.instructions(id).len() > 0 {
                whole.extend(blocks[from].strict.to_le_bytes());
            }
            for edge in code.cfg.successors(id) {
                let Some((to, number)) = places[edge.to.index()] else {
                    continue;
                };
                blocks[from].successors = add_neighbour(blocks[from].successors, blocks[to].loose);
                blocks[to].predecessors =
                    add_neighbour(blocks[to].predecessors, blocks[from].loose);
                if edge.kind != EdgeKind::FallThrough {
                    whole.extend(number.to_le_bytes());
                }
            }
        }
        FunctionHashes {
            function,
            hash: xxh3_64(whole),
            blocks,
        }
    }
}

/// Adds a neighbour's loose hash to the hash of the others. The order does not matter.
pub(crate) fn add_neighbour(others: u64, loose: u64) -> u64 {
    others.wrapping_add(loose)
}

#[derive(Default)]
struct Scratch {
    strict: Vec<u8>,
    opcodes: Vec<[u8; 8]>,
    mnemonics: Vec<u64>,
    callees: Vec<u64>,
}

impl Scratch {
    fn block(&mut self, code: &Code<'_>, id: BlockId, architecture: Architecture) -> BlockHashes {
        self.strict.clear();
        self.opcodes.clear();
        for (instruction, meaning) in code.instructions(id) {
            // An x86 jump is encoded by how far it goes.
            if architecture == Architecture::X86_64
                && matches!(instruction.flow, Some(Flow::Branch | Flow::Jump))
            {
                self.strict.extend(meaning.mnemonic.to_le_bytes());
            } else {
                self.strict
                    .extend_from_slice(&instruction.encoding[..instruction.size.into()]);
            }
            if meaning.names != 0 {
                self.strict.extend(meaning.names.to_le_bytes());
                self.callees.extend(meaning.calls.then_some(meaning.names));
            }
            self.opcodes.push(meaning.mnemonic.to_le_bytes());
            if instruction.flow != Some(Flow::Jump) || meaning.calls {
                self.mnemonics.push(meaning.mnemonic);
            }
        }
        let (strict, opcode) = (xxh3_64(&self.strict), xxh3_64(self.opcodes.as_flattened()));
        self.mnemonics.sort_unstable();
        self.mnemonics.dedup();
        self.callees.sort_unstable();
        let mut drain = |values: &mut Vec<u64>| {
            self.opcodes.clear();
            self.opcodes.extend(values.drain(..).map(u64::to_le_bytes));
            xxh3_64(self.opcodes.as_flattened())
        };
        let call = if self.callees.is_empty() {
            0
        } else {
            drain(&mut self.callees)
        };
        BlockHashes {
            address: code.cfg[id].address,
            strict,
            opcode,
            call,
            loose: drain(&mut self.mnemonics),
            ..BlockHashes::default()
        }
    }
}
