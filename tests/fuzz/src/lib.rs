//! What the fuzz targets share.

use std::sync::LazyLock;

use boltlite::{Binary, BinaryContext};

/// Keeps all work on the fuzzer's own thread, so that coverage repeats.
pub fn use_one_thread() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1);
    pool.use_current_thread().build_global().unwrap();
}

/// Runs `work` on the analysis of `file`, unless the file is refused.
pub fn with_analysis(file: Vec<u8>, work: impl for<'c> FnOnce(&'c BinaryContext<'c>)) {
    let binary = Binary::from_bytes("input", file);
    if let Ok(context) = BinaryContext::analyze(&binary) {
        for finding in context.findings() {
            context.explain(finding);
        }
        context.summary();
        work(&context);
    }
}

static SPLIT_BINARY: LazyLock<Binary> = LazyLock::new(|| {
    let file = include_bytes!("../../../inputs/three-way-split/bin");
    Binary::from_bytes("three-way-split", file.to_vec())
});

/// A sound program with fragments and a jump table, for profiles to refer to.
pub static SPLIT: LazyLock<BinaryContext<'static>> =
    LazyLock::new(|| BinaryContext::analyze(&SPLIT_BINARY).unwrap());
