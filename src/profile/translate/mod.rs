//! Parses a file of any format, and turns what it says into addresses of the binary.

mod fdata;
mod recording;
mod yaml;

use std::io::{Read, Seek};
use std::sync::OnceLock;

use super::{Format, ProfileError, SourceSummary, perf};
use crate::analysis::context::BinaryContext;
use crate::bolt::fdata::Branch;
use crate::bolt::names::BoltNames;
use crate::bolt::preaggregated::{self, Trace};
use crate::bolt::text::{Event, without_byte_order_mark};

/// What one file says, in link-time addresses.
pub(super) enum Observations {
    /// Counts of the edges of BOLT's graphs, and of calls.
    Records(Vec<Branch>),
    /// Taken branches, as the processor saw them.
    Traces(Vec<Trace>),
    /// Addresses with their numbers of samples. `None` is in no function.
    Samples(Event, Vec<(Option<u64>, u64)>),
}

pub(super) struct Translated {
    pub observations: Observations,
    /// Whether an address may stand for any in its block.
    pub is_by_block: bool,
    /// Whether a build id shows that it is of this very file.
    pub is_identified: bool,
    /// The records that name nothing in the binary.
    pub mismatches: Mismatches,
    pub summary: SourceSummary,
}

impl Translated {
    fn new(format: Format, observations: Observations) -> Self {
        Self {
            observations,
            is_by_block: false,
            is_identified: false,
            mismatches: Mismatches::default(),
            summary: SourceSummary::new(format),
        }
    }
}

/// Records that do not fit the code.
#[derive(Default)]
pub(super) struct Mismatches {
    pub records: usize,
    pub weight: f64,
    /// The highest count among them, and its function.
    pub heaviest: (u64, String),
}

impl Mismatches {
    pub fn add(&mut self, count: u64, function: impl FnOnce() -> String) {
        self.records += 1;
        self.weight += count as f64;
        if count > self.heaviest.0 {
            self.heaviest = (count, function());
        }
    }
}

pub(super) struct Translator<'c> {
    pub original: &'c BinaryContext<'c>,
    pub optimised: Option<&'c BinaryContext<'c>>,
    names: OnceLock<BoltNames<'c>>,
}

impl<'c> Translator<'c> {
    pub fn new(original: &'c BinaryContext<'c>) -> Self {
        Self {
            original,
            optimised: None,
            names: OnceLock::new(),
        }
    }

    pub fn context_of(&self, is_optimised: bool) -> &'c BinaryContext<'c> {
        self.optimised
            .filter(|_| is_optimised)
            .unwrap_or(self.original)
    }

    pub fn read(&self, mut input: impl Read + Seek) -> Result<Translated, ProfileError> {
        let mut bytes = Vec::new();
        input
            .by_ref()
            .take(perf::MAGIC.len() as u64)
            .read_to_end(&mut bytes)?;
        if bytes == perf::MAGIC {
            return recording::translate(input, self.original, self.optimised);
        } else if let Some(kind) = other_file(&bytes) {
            return Err(ProfileError::OtherFile(kind));
        }
        input.read_to_end(&mut bytes)?;
        let text = without_byte_order_mark(&bytes);
        let names = || self.names.get_or_init(|| BoltNames::new(self.original));
        if crate::bolt::yaml::is_yaml(text) {
            Ok(yaml::translate(
                &crate::bolt::yaml::parse(text)?,
                self.original,
                names(),
            ))
        } else if preaggregated::is_preaggregated(text) {
            let parsed = preaggregated::parse(text)?;
            let observations = if parsed.samples.is_empty() {
                Observations::Traces(parsed.traces)
            } else {
                Observations::Samples(parsed.event.unwrap_or(Event::Time), parsed.samples)
            };
            // It does not say which file ran. With an optimised one at hand, that is the one.
            let mut translated = Translated::new(Format::PreAggregated, observations);
            translated.summary.is_of_optimised = self.optimised.is_some();
            Ok(translated)
        } else {
            Ok(fdata::translate(
                &crate::bolt::fdata::parse(text)?,
                self.original,
                names(),
            ))
        }
    }
}

fn other_file(start: &[u8]) -> Option<&'static str> {
    Some(match without_byte_order_mark(start) {
        [0x7f, b'E', b'L', b'F', ..] => "an ELF file",
        [b'{', ..] => "JSON, such as a stored profile",
        [0x1f, 0x8b, ..] => "a gzip file: unpack it, or pipe it from `gzip -dc` to `-`",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "a zstd file: unpack it, or pipe it from `zstd -dc` to `-`",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            "an xz file: unpack it, or pipe it from `xz -dc` to `-`"
        }
        [b'B', b'Z', b'h', ..] => "a bzip2 file: unpack it, or pipe it from `bzip2 -dc` to `-`",
        [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [1..=255, 0, 1..=255, 0, ..]
        | [0, 1..=255, 0, 1..=255, ..] => "text in UTF-16: save it as UTF-8",
        b"2ELIFREP" => "a recording from a big-endian machine",
        [b'P', b'E', b'R', b'F', ..] => {
            "the start of a recording that is cut short, or is from before 2012"
        }
        _ => return None,
    })
}
