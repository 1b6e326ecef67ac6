//! Any bytes after the magic number of a `perf.data`, in a file or from a pipe.

#![no_main]

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use boltlite::profile::ProfileReader;
use boltlite_fuzz::{SPLIT, use_one_thread};

struct Pipe<'a>(&'a [u8]);

impl Read for Pipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Small pieces, so that records are split between them.
        (&mut self.0).take(37).read(buffer)
    }
}

impl Seek for Pipe<'_> {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Err(io::ErrorKind::NotSeekable.into())
    }
}

libfuzzer_sys::fuzz_target!(init: use_one_thread(), |bytes: &[u8]| {
    let bytes = [b"PERFILE2", bytes.get(8..).unwrap_or_default()].concat();
    let mut reader = ProfileReader::new(&SPLIT);
    let _ = reader.add(Cursor::new(&bytes), None);
    let _ = reader.add(Pipe(&bytes), Some(0.5));
    if let Ok(profile) = reader.finish() {
        profile.to_fdata(&SPLIT);
    }
});
