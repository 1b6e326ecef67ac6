//! The listing of `boltlite hash`. It can run to millions of blocks, so it is written in batches.

use std::borrow::Cow;
use std::io::{self, Write};

use rayon::prelude::*;

use super::hex::{self, digits};
use super::json::{self, SCHEMA};
use crate::analysis::cfg::Cfg;
use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::profile::Profile;
use crate::profile::hashing::{BlockHashes, Hasher, stable_name};
use crate::symbols::names::printable;

/// How many functions are hashed and held at a time.
const BATCH: usize = 256;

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
        self.write_functions(out, b"", |text, entry| {
            push_hex(text, "", entry.function.address());
            push_hashes(text, [(" ", entry.hash)]);
            text.push(b' ');
            text.extend_from_slice(printable(entry.listed_name().as_bytes()).as_bytes());
            text.push(b'\n');
            for (position, block) in entry.blocks.iter().enumerate() {
                push_hex(text, "  ", block.address);
                push_hashes(text, hashes(block).map(|(_, hash)| (" ", hash)));
                if let Some(count) = entry.counts.get(position) {
                    write!(text, " {count}")?;
                }
                text.push(b'\n');
            }
            Ok(())
        })
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{{\"schema\":{SCHEMA},\"functions\":[")?;
        self.write_functions(out, b",", |text, entry| {
            let name = entry.function.name();
            let name = name.as_deref().map(String::from_utf8_lossy);
            text.extend(b"{\"name\":");
            json::write(text, &name)?;
            text.extend(b",\"stable_name\":");
            json::write(text, &name.map(|_| entry.listed_name()))?;
            push_hex(text, ",\"address\":\"", entry.function.address());
            push_hashes(text, [("\",\"hash\":\"", entry.hash)]);
            text.extend(b"\",\"blocks\":[");
            for (position, block) in entry.blocks.iter().enumerate() {
                text.extend((position > 0).then_some(b','));
                push_hex(text, "{\"address\":\"", block.address);
                push_hashes(text, hashes(block));
                text.push(b'"');
                if let Some(count) = entry.counts.get(position) {
                    write!(text, ",\"count\":{count}")?;
                }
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
        render: impl Fn(&mut Vec<u8>, &Entry) -> io::Result<()> + Sync,
    ) -> io::Result<()> {
        let hasher = Hasher::new(self.context);
        let functions = hasher.functions();
        let render_part = |(part, text): (&[FunctionId], &mut Vec<u8>)| {
            part.iter().try_for_each(|&id| {
                text.extend(if id == functions[0] { b"" } else { separator });
                hasher.with_hashes(id, |hash, blocks, cfg| {
                    if cfg.members().len() > 1 {
                        blocks.sort_by_key(|block| block.address);
                    }
                    let (function, counts) =
                        (self.context.function(id), self.counts(id, blocks, cfg));
                    let stable_name = &hasher.referents.stable_names[id.index()];
                    render(
                        text,
                        &Entry {
                            function,
                            stable_name,
                            hash,
                            blocks,
                            counts,
                        },
                    )
                })
            })
        };
        let mut texts = vec![Vec::new(); rayon::current_num_threads()];
        for (number, batch) in functions.chunks(BATCH).enumerate() {
            texts.iter_mut().for_each(Vec::clear);
            let parts = batch.par_chunks(batch.len().div_ceil(texts.len()));
            parts.zip(&mut texts).try_for_each(render_part)?;
            texts.iter().try_for_each(|text| out.write_all(text))?;
            (self.on_progress)(number * BATCH + batch.len(), functions.len());
        }
        Ok(())
    }

    /// One for each block, or none if there is no profile.
    fn counts(&self, function: FunctionId, blocks: &[BlockHashes], cfg: &Cfg<'_>) -> Vec<u64> {
        let Some(profile) = self.profile else {
            return Vec::new();
        };
        let counts = profile.counts(self.context.function(function));
        let count =
            |block: &BlockHashes| Some(counts?.blocks[cfg.block_at(block.address)?.index()]);
        blocks
            .iter()
            .map(|block| count(block).unwrap_or(0))
            .collect()
    }
}

/// One function of the listing.
struct Entry<'a> {
    function: Function<'a>,
    stable_name: &'a str,
    hash: u64,
    blocks: &'a [BlockHashes],
    counts: Vec<u64>,
}

impl Entry<'_> {
    /// Unlike the name that enters hashes, this keeps a symbol's version.
    fn listed_name(&self) -> Cow<'_, str> {
        match self
            .function
            .name()
            .filter(|name| memchr::memchr(b'@', name).is_some())
        {
            Some(name) => stable_name(&String::from_utf8_lossy(&name))
                .into_owned()
                .into(),
            None => self.stable_name.into(),
        }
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

#[inline(always)]
fn push_hashes<const N: usize>(text: &mut Vec<u8>, hashes: [(&str, u64); N]) {
    for (before, value) in hashes {
        text.extend_from_slice(before.as_bytes());
        text.extend_from_slice(b"0x");
        text.extend_from_slice(&digits(value));
    }
}

#[inline(always)]
fn push_hex(text: &mut Vec<u8>, before: &str, value: u64) {
    text.extend_from_slice(before.as_bytes());
    hex::push(text, value);
}
