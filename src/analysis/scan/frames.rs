//! Whether a function has its stack frame at an address, as its FDE tells.

use rustc_hash::FxHashMap;

use super::Program;
use crate::analysis::functions::FunctionId;

/// Keeps [`Program::frame_changes`] of each function asked about, since reading an FDE is slow.
#[derive(Default)]
pub(crate) struct Frames(FxHashMap<FunctionId, Vec<u64>>);

impl Frames {
    pub fn is_in_frame(&mut self, program: &Program<'_>, id: FunctionId, address: u64) -> bool {
        let changes = (self.0.entry(id)).or_insert_with(|| program.frame_changes(id));
        changes.partition_point(|&change| change <= address) % 2 == 1
    }
}
