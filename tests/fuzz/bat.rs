//! Any bytes as the address translation note of BOLT's output.

#![no_main]

// The library reaches this parser only through a pair of binaries.
#[allow(dead_code)]
#[path = "../../src/bolt/bat.rs"]
mod bat;

libfuzzer_sys::fuzz_target!(|note: &[u8]| {
    let rows = bat::parse(note)
        .into_iter()
        .flatten()
        .map(|it| it.rows.len());
    assert!(rows.sum::<usize>() <= note.len());
});
