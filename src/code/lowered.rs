//! A family's blocks in the form that is common to all architectures.

use crate::analysis::cfg::{Block, BlockId, Cfg};
use crate::analysis::scan::Program;
use crate::arch::Lowered;
use crate::support::graph::csr::Csr;

/// The operations of each block.
pub(crate) struct LoweredBlocks(Csr<Lowered>);

impl LoweredBlocks {
    /// Blocks that are not reachable have none.
    pub fn of(program: &Program<'_>, cfg: &Cfg<'_>) -> Self {
        Self::of_some(program, cfg, |block| block.is_reachable)
    }

    pub fn with_dead_code(program: &Program<'_>, cfg: &Cfg<'_>) -> Self {
        Self::of_some(program, cfg, |_| true)
    }

    fn of_some(program: &Program<'_>, cfg: &Cfg<'_>, is_wanted: fn(&Block) -> bool) -> Self {
        let mut blocks = Csr::default();
        for block in cfg.blocks() {
            let size = if is_wanted(block) { block.size } else { 0 };
            let code = program.image.bytes(block.address, size.into());
            blocks.push_with(|out| program.decoder().lower(code, block.address, out));
        }
        Self(blocks)
    }

    pub fn operations(&self, id: BlockId) -> &[Lowered] {
        self.0.of(id.0)
    }
}
