//! Any bytes as a binary, through the analysis and all that builds on it.

#![no_main]

use boltlite::hashing::Hasher;
use boltlite::icf::Folding;
use boltlite::layout::{Layouts, Options};
use boltlite::preflight::{BoltOptions, Preflight};
use boltlite::verify::Verification;
use boltlite_fuzz::{use_one_thread, with_analysis};

libfuzzer_sys::fuzz_target!(init: use_one_thread(), |file: &[u8]| {
    with_analysis(file.to_vec(), |context| {
        let hasher = Hasher::new(context);
        hasher.hash(&hasher.functions());
        Folding::find(context);
        context.references();
        Preflight::predict(context, &BoltOptions::default());
        let _ = Verification::of(context, context.binary());
        let _ = Layouts::analyze(context, Options::default());
    });
});
