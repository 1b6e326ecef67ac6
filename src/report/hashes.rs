//! The listing of `boltlite hash`. It can run to millions of blocks, so it is written in batches.

use std::io::{self, Write};

use rayon::prelude::*;

use super::hex::{digits, leading_zeros};
use super::json::{self, SCHEMA};
use crate::analysis::context::BinaryContext;
use crate::profile::Profile;
use crate::profile::hashing::{BlockHashes, FunctionHashes, Hasher, stable_name};
use crate::symbols::names::printable;

/// How many functions are hashed and held at a time.
const BATCH: usize = 1024;

pub(crate) struct Listing<'a> {
    pub context: &'a BinaryContext<'a>,
    /// If given, each block is listed with its count.
    pub profile: Option<&'a Profile>,
    /// Hears how many of how many functions are done.
    pub on_progress: &'a (dyn Fn(usize, usize) + Sync),
}

impl Listing<'_> {
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let count = if self.profile.is_some() { " count" } else { "" };
        writeln!(
            out,
            "function: address hash stable-name\n  block: address strict opcode call loose predecessors successors{count}"
        )?;
        self.write_functions(out, b"", |text, function, counts| {
            let name = self
                .context
                .function(function.function)
                .name()
                .unwrap_or_default();
            push_hex(text, "", self.context.function(function.function).address());
            push_hash(text, " ", function.hash);
            writeln!(
                text,
                " {}",
                printable(stable_name(&String::from_utf8_lossy(&name)).as_bytes())
            )?;
            for (position, block) in function.blocks.iter().enumerate() {
                push_hex(text, "  ", block.address);
                hashes(block)
                    .into_iter()
                    .for_each(|(_, hash)| push_hash(text, " ", hash));
                counts
                    .get(position)
                    .map(|count| write!(text, " {count}"))
                    .transpose()?;
                text.push(b'\n');
            }
            Ok(())
        })
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{{\"schema\":{SCHEMA},\"functions\":[")?;
        self.write_functions(out, b",", |text, function, counts| {
            let name = self.context.function(function.function).name();
            let name = name.as_deref().map(String::from_utf8_lossy);
            text.extend(b"{\"name\":");
            json::write(text, &name)?;
            text.extend(b",\"stable_name\":");
            json::write(text, &name.as_deref().map(stable_name))?;
            push_hex(
                text,
                ",\"address\":\"",
                self.context.function(function.function).address(),
            );
            push_hash(text, "\",\"hash\":\"", function.hash);
            text.extend(b"\",\"blocks\":[");
            for (position, block) in function.blocks.iter().enumerate() {
                push_hex(
                    text,
                    if position == 0 {
                        "{\"address\":\""
                    } else {
                        ",{\"address\":\""
                    },
                    block.address,
                );
                hashes(block)
                    .into_iter()
                    .for_each(|(key, hash)| push_hash(text, key, hash));
                text.push(b'"');
                counts
                    .get(position)
                    .map(|count| write!(text, ",\"count\":{count}"))
                    .transpose()?;
                text.push(b'}');
            }
            text.write_all(b"]}")
        })?;
        out.write_all(b"]}\n")
    }

    fn write_functions(
        &self,
        out: &mut impl Write,
        separator: &[u8],
        render: impl Fn(&mut Vec<u8>, &FunctionHashes, &[u64]) -> io::Result<()> + Sync,
    ) -> io::Result<()> {
        let hasher = Hasher::new(self.context);
        let functions = hasher.functions();
        let mut texts = vec![Vec::new(); rayon::current_num_threads()];
        for (number, batch) in functions.chunks(BATCH).enumerate() {
            let mut hashes = hasher.hash(batch);
            let share = hashes.len().div_ceil(texts.len());
            texts.iter_mut().for_each(Vec::clear);
            hashes
                .par_chunks_mut(share)
                .zip(&mut texts)
                .try_for_each(|(part, text)| {
                    part.iter_mut().try_for_each(|function| {
                        function.blocks.sort_by_key(|block| block.address);
                        text.extend(if function.function == functions[0] {
                            b""
                        } else {
                            separator
                        });
                        render(text, function, &self.counts(function))
                    })
                })?;
            texts.iter().try_for_each(|text| out.write_all(text))?;
            (self.on_progress)(number * BATCH + batch.len(), functions.len());
        }
        Ok(())
    }

    /// One for each block, or none if there is no profile.
    fn counts(&self, function: &FunctionHashes) -> Vec<u64> {
        let Some(profile) = self.profile else {
            return Vec::new();
        };
        let Some(counts) = profile.counts(self.context.function(function.function)) else {
            return vec![0; function.blocks.len()];
        };
        let cfg = self.context.cfg(function.function);
        function
            .blocks
            .iter()
            .map(|block| {
                cfg.block_at(block.address)
                    .map_or(0, |id| counts.blocks[id.index()])
            })
            .collect()
    }
}

/// Each hash, with the JSON that comes before it.
fn hashes(block: &BlockHashes) -> [(&'static str, u64); 6] {
    [
        ("\",\"strict\":\"", block.strict),
        ("\",\"opcode\":\"", block.opcode),
        ("\",\"call\":\"", block.call),
        ("\",\"loose\":\"", block.loose),
        ("\",\"predecessors\":\"", block.predecessors),
        ("\",\"successors\":\"", block.successors),
    ]
}

fn push_hash(text: &mut Vec<u8>, before: &str, value: u64) {
    text.extend_from_slice(before.as_bytes());
    text.extend_from_slice(b"0x");
    text.extend_from_slice(&digits(value));
}

fn push_hex(text: &mut Vec<u8>, before: &str, value: u64) {
    text.extend_from_slice(before.as_bytes());
    text.extend_from_slice(b"0x");
    text.extend_from_slice(&digits(value)[leading_zeros(value)..]);
}
