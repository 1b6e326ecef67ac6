//! Any bytes as the file that `boltlite hash --profile` stores.

#![no_main]

use boltlite::stale::ProfiledBuild;
use boltlite_fuzz::{SPLIT, use_one_thread};

libfuzzer_sys::fuzz_target!(init: use_one_thread(), |text: &[u8]| {
    if let Ok(build) = ProfiledBuild::read(text) {
        let _ = build.carry_to(&SPLIT, &|_, _| ());
    }
});
