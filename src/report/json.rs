//! What the JSON formats share.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::hex;
use crate::symbols::names;

pub(crate) const SCHEMA: u32 = 1;

/// An address or hash, as a `"0x..."` string: JSON numbers lose bits.
#[derive(Clone, Copy)]
pub(crate) struct Hex(pub u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = [0; 18];
        text[2..].copy_from_slice(&hex::digits(self.0));
        let text = &mut text[hex::leading_zeros(self.0)..];
        text[..2].copy_from_slice(b"0x");
        serializer.serialize_str(str::from_utf8(text).expect("digits are ASCII"))
    }
}

/// A name from a binary. Bytes that are not UTF-8 become U+FFFD.
pub(crate) struct Name<T>(pub T);

impl<T: AsRef<[u8]>> Serialize for Name<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.0.as_ref();
        // The strict check reads a word at a time, and the lossy one a byte.
        match str::from_utf8(bytes) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.serialize_str(&String::from_utf8_lossy(bytes)),
        }
    }
}

/// An array that is written as the closure's iterator yields it, and never held in memory.
pub(crate) struct Streamed<F>(pub F);

impl<F: Fn() -> I, I: IntoIterator<Item: Serialize>> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// Writes one value, which may be part of a document.
pub(crate) fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, Inert))?)
}

/// Writes one document on one line.
pub(crate) fn write_line(out: &mut impl Write, document: &impl Serialize) -> io::Result<()> {
    write(out, document)?;
    out.write_all(b"\n")
}

/// Writes the schema's number and the fields of `body` as one document, on one line.
pub(crate) fn write_document(out: &mut impl Write, body: impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<T> {
        schema: u32,
        #[serde(flatten)]
        body: T,
    }
    let schema = SCHEMA;
    write_line(out, &Document { schema, body })
}

/// Writes a document that can stand inside an HTML `script` element.
pub(crate) fn write_embedded(out: &mut impl Write, document: &impl Serialize) -> io::Result<()> {
    let mut text = Vec::new();
    write(&mut text, document)?;
    let mut start = 0;
    for bracket in memchr::memchr_iter(b'<', &text) {
        // Only these can end the element, or change how it is parsed. C++ names are full of others.
        if matches!(text[bracket + 1], b'/' | b'!') {
            out.write_all(&text[start..bracket])?;
            out.write_all(b"\\u003c")?;
            start = bracket + 1;
        }
    }
    out.write_all(&text[start..])
}

/// Also escapes the characters that JSON allows, but that a terminal would act on.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    #[inline]
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().fold(0, u8::max) <= b'~' {
            return out.write_all(text.as_bytes());
        }
        text.chars()
            .try_for_each(|character| match names::is_active(character) {
                true => write!(out, "\\u{:04x}", u32::from(character)),
                false => write!(out, "{character}"),
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_agrees_with_the_formatter() {
        for value in
            (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, 0xfedc_ba98_7654_3210 >> bit])
        {
            assert_eq!(
                serde_json::to_value(Hex(value)).unwrap(),
                format!("{value:#x}")
            );
        }
    }
}
