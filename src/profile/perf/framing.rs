//! Cuts a stream of bytes into records, and unpacks those of `perf record -z`.

use zstd_safe::{DCtx, InBuffer, OutBuffer};

use super::{Failure, word};

const HEADER_SIZE: usize = 8;

/// Records that more bytes follow than their header says.
const TRACING_DATA: u32 = 66;
pub(super) const AUXTRACE: u32 = 71;

const COMPRESSED: u32 = 81;
/// Padded, so its true size comes first.
const COMPRESSED_WITH_SIZE: u32 = 83;

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    header: u64,
    pub body: &'a [u8],
}

impl Record<'_> {
    pub fn kind(self) -> u32 {
        self.header as u32
    }

    pub fn flags(self) -> u16 {
        (self.header >> 32) as u16
    }
}

#[derive(Default)]
pub(super) struct Framer {
    /// The start of a record that the last piece ended in.
    partial: Vec<u8>,
    /// How many bytes that are no records come next.
    payload: u64,
}

impl Framer {
    /// Takes the next piece of the stream, and gives `visit` the records that it completes.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        visit: &mut impl FnMut(Record<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while !bytes.is_empty() {
            if self.payload > 0 {
                let skipped = self.payload.min(bytes.len() as u64);
                (bytes, self.payload) = (&bytes[skipped as usize..], self.payload - skipped);
            } else if self.partial.is_empty()
                && let Some((record, rest)) = bytes.split_at_checked(needed(bytes)?)
            {
                (self.payload, bytes) = (deliver(record, visit)?, rest);
            } else {
                let missing = needed(&self.partial)? - self.partial.len();
                let (more, rest) = bytes.split_at(missing.min(bytes.len()));
                self.partial.extend_from_slice(more);
                bytes = rest;
                if self.partial.len() == needed(&self.partial)? {
                    self.payload = deliver(&self.partial, visit)?;
                    self.partial.clear();
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(), Failure> {
        if self.partial.is_empty() && self.payload == 0 {
            Ok(())
        } else {
            Err("it is cut short in the middle of a record".into())
        }
    }
}

/// The size of the record that `bytes` starts, or of its header if that is not whole yet.
#[inline]
fn needed(bytes: &[u8]) -> Result<usize, Failure> {
    match word(bytes, 0).map_or(HEADER_SIZE, |header| (header >> 48) as usize) {
        size if size < HEADER_SIZE => Err("a record is smaller than its header".into()),
        size => Ok(size),
    }
}

/// Gives the size of what follows the record.
#[inline]
fn deliver(
    bytes: &[u8],
    visit: &mut impl FnMut(Record<'_>) -> Result<(), Failure>,
) -> Result<u64, Failure> {
    let (header, body) = (word(bytes, 0).unwrap_or(0), &bytes[HEADER_SIZE..]);
    let record = Record { header, body };
    visit(record)?;
    Ok(match record.kind() {
        TRACING_DATA => body
            .first_chunk()
            .map_or(0, |&size| u32::from_le_bytes(size).into()),
        AUXTRACE => word(body, 0).unwrap_or(0),
        _ => 0,
    })
}

/// All compressed records of a recording make one zstd stream, which is cut without regard to the records in it.
#[derive(Default)]
pub(super) struct Unpacker {
    decoder: Option<(DCtx<'static>, Vec<u8>)>,
    framer: Framer,
}

impl Unpacker {
    /// Gives `visit` the records in `record` if it is compressed, else `record` itself.
    #[inline]
    pub fn unpack(
        &mut self,
        record: Record<'_>,
        visit: &mut impl FnMut(Record<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let packed = match record.kind() {
            COMPRESSED => Some(record.body),
            COMPRESSED_WITH_SIZE => {
                word(record.body, 0).and_then(|size| record.body[8..].get(..size as usize))
            }
            _ => return visit(record),
        };
        let packed = packed.ok_or("a compressed record is smaller than it says")?;
        let (decoder, buffer) = self
            .decoder
            .get_or_insert_with(|| (DCtx::create(), vec![0; DCtx::out_size()]));
        let mut input = InBuffer::around(packed);
        loop {
            let mut output = OutBuffer::around(&mut buffer[..]);
            let result = decoder.decompress_stream(&mut output, &mut input);
            result.map_err(|code| format!("zstd says: {}", zstd_safe::get_error_name(code)))?;
            let size = output.pos();
            self.framer.feed(&buffer[..size], visit)?;
            if size < buffer.len() && input.pos() == packed.len() {
                return Ok(());
            }
        }
    }

    pub fn finish(self) -> Result<(), Failure> {
        self.framer.finish()
    }
}
