//! What the JSON formats share.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

pub(crate) const SCHEMA: u32 = 1;

/// An address or hash, as a `"0x..."` string: JSON numbers lose bits.
#[derive(Clone, Copy)]
pub(crate) struct Hex(pub u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

/// A name from a binary. Bytes that are not UTF-8 become U+FFFD.
pub(crate) struct Name<T>(pub T);

impl<T: AsRef<[u8]>> Serialize for Name<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&String::from_utf8_lossy(self.0.as_ref()))
    }
}

/// An array that is written as the closure's iterator yields it, and never held in memory.
pub(crate) struct Streamed<F>(pub F);

impl<F: Fn() -> I, I: IntoIterator<Item: Serialize>> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// Writes one document on one line.
pub(crate) fn write_line(out: &mut impl Write, document: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, document)?;
    out.write_all(b"\n")
}
