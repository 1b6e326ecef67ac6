//! A family's blocks in the form that is common to all architectures.

use crate::analysis::cfg::{BlockId, Cfg};
use crate::analysis::scan::Program;
use crate::arch::Lowered;
use crate::support::graph::csr::Csr;

/// The operations of each reachable block. Other blocks have none.
pub(crate) struct LoweredBlocks(Csr<Lowered>);

impl LoweredBlocks {
    pub fn of(program: &Program<'_>, cfg: &Cfg<'_>) -> Self {
        let mut blocks = Csr::default();
        for block in cfg.blocks() {
            let size = if block.is_reachable { block.size } else { 0 };
            let code = program.image.bytes(block.address, size.into());
            blocks.push_with(|out| program.decoder().lower(code, block.address, out));
        }
        Self(blocks)
    }

    pub fn operations(&self, id: BlockId) -> &[Lowered] {
        self.0.of(id.0)
    }
}
