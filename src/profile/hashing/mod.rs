//! Hashes of blocks and functions that stay the same when code moves or is rebuilt.
//!
//! All are XXH3, over instruction bytes, mnemonics' names and [stable names](stable_name).
//! Stored profiles hold them, so their values never change.

mod code;
mod levels;
mod referents;

pub use crate::symbols::stable::stable_name;
pub(crate) use code::{Code, Collector, Site};
pub(crate) use levels::{Levels, add_neighbour};
pub(crate) use referents::{Referent, Referents};

use rayon::prelude::*;

use crate::analysis::cfg::Cfg;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::support::memo::PerThread;

/// The hashes of one block. Nops and addresses enter none of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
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
#[non_exhaustive]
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
    buffers: PerThread<(Code<'c>, Levels)>,
}

impl<'c> Hasher<'c> {
    /// Prepares the stable names of the binary's functions and data.
    pub fn new(context: &'c BinaryContext<'c>) -> Self {
        Self {
            referents: Referents::new(context),
            buffers: PerThread::default(),
        }
    }

    /// The member that holds each family's entry, in address order.
    pub fn functions(&self) -> Vec<FunctionId> {
        let context = self.referents.context;
        let mut mains: Vec<_> = context
            .family_leaders()
            .into_iter()
            .map(|leader| context.relations().main_of(leader))
            .collect();
        mains.sort_unstable();
        mains
    }

    /// Hashes some of [`functions`](Self::functions), in parallel.
    pub fn hash(&self, functions: &[FunctionId]) -> Vec<FunctionHashes> {
        let hash = |&function: &FunctionId| {
            self.with_hashes(function, |hash, blocks, _| FunctionHashes {
                function,
                hash,
                blocks: blocks.to_vec(),
            })
        };
        functions.par_iter().map(hash).collect()
    }

    /// Lends `read` a function's hash, its blocks' hashes and its graph. `read` must start no parallel job.
    pub(crate) fn with_hashes<T>(
        &self,
        function: FunctionId,
        read: impl FnOnce(u64, &mut [BlockHashes], &Cfg<'c>) -> T,
    ) -> T {
        let new = || (Code::new(&self.referents), Levels::default());
        self.buffers.with(new, |(code, levels)| {
            code.load(&self.referents, function);
            let hash = levels.strict(code);
            levels.add_looser(code);
            levels.add_neighbours(code);
            read(hash, &mut levels.blocks, &code.cfg)
        })
    }
}
