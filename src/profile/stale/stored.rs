//! The stored profile: a build's model as JSON Lines. `docs/hash-format.md` describes it.

use std::io::{self, Write};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::model::{Body, Function};
use super::{Origin, ProfiledBuild, StaleError, dispatch};
use crate::profile::{lines, without_byte_order_mark};
use crate::support::ids::Id;

const FORMAT: &str = "boltlite-profile";
const VERSION: u32 = 2;

/// The part of the first line that no version changes.
#[derive(Serialize, Deserialize)]
struct Signature {
    format: String,
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(flatten)]
    signature: Signature,
    architecture: String,
    functions: usize,
    #[serde(flatten)]
    origin: Origin,
}

impl ProfiledBuild {
    /// Writes the build in the stored format, which [`read`](Self::read) accepts in every later release.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let header = Header {
            signature: Signature {
                format: FORMAT.into(),
                version: VERSION,
            },
            architecture: self.architecture.clone(),
            functions: self.functions.len(),
            origin: self.origin,
        };
        writeln!(out, "{}", serde_json::to_string(&header)?)?;
        let mut text = Vec::new();
        for function in &self.functions {
            serde_json::to_writer(&mut text, function)?;
            text.push(b'\n');
            out.write_all(&text)?;
            text.clear();
        }
        Ok(())
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(text: &[u8]) -> Result<Self, StaleError> {
        let mut lines = lines(without_byte_order_mark(text)).filter(|(_, line)| !line.is_empty());
        let first = lines.next().ok_or(StaleError::NotStored)?;
        if memchr::memmem::find(first.1, format!("\"{FORMAT}\"").as_bytes()).is_none() {
            return Err(StaleError::NotStored);
        }
        let signature: Signature = parse(first)?;
        if !(1..=VERSION).contains(&signature.version) {
            return Err(StaleError::UnknownVersion(signature.version));
        }
        let header: Header = parse(first)?;
        let lines: Vec<_> = lines.collect();
        let parsed: Vec<_> = lines
            .into_par_iter()
            .map(|line| {
                let mut function = parse(line)?;
                check(&function, header.functions).map_err(|cause| damaged(line.0, cause))?;
                if let Some(body) = &mut function.body {
                    if signature.version == 1 {
                        dispatch::migrate(body);
                    }
                    body.settle();
                }
                Ok(function)
            })
            .collect();
        let functions: Vec<Function> = parsed.into_iter().collect::<Result<_, _>>()?;
        if functions.len() != header.functions {
            return Err(damaged(
                first.0,
                format!(
                    "{} functions are announced, but {} follow",
                    header.functions,
                    functions.len()
                ),
            ));
        }
        Ok(Self {
            architecture: header.architecture,
            origin: header.origin,
            functions,
        })
    }
}

fn damaged(line: usize, cause: impl ToString) -> StaleError {
    StaleError::Damaged {
        line,
        cause: cause.to_string(),
    }
}

fn parse<'a, T: Deserialize<'a>>((number, line): (usize, &'a [u8])) -> Result<T, StaleError> {
    serde_json::from_slice(line)
        .map_err(|error| damaged(number, error.to_string().replace("line 1 ", "")))
}

/// Matching indexes by these numbers without further checks.
fn check(function: &Function, functions: usize) -> Result<(), &'static str> {
    let calls = function.body.iter().flat_map(|body| &body.calls);
    let callees = calls.flat_map(|call| {
        call.callee
            .into_iter()
            .chain(call.targets.iter().map(|target| target.0))
    });
    if function
        .references
        .iter()
        .copied()
        .chain(callees)
        .any(|index| index.index() >= functions)
    {
        return Err("a reference to a function that is not listed");
    }
    let Some(Body {
        blocks,
        edges,
        calls,
        dispatched,
        tables,
        ..
    }) = &function.body
    else {
        return Ok(());
    };
    let mut used = edges
        .iter()
        .chain(dispatched)
        .flat_map(|edge| [edge.from, edge.to])
        .chain(
            calls
                .iter()
                .flat_map(|call| [call.block, call.pad.unwrap_or(0)]),
        )
        .chain(
            tables
                .iter()
                .flat_map(|table| table.cases.iter().chain([&table.block]).copied()),
        );
    if blocks.is_empty() || used.any(|block| block as usize >= blocks.len()) {
        Err("a reference to a block that is not listed")
    } else if !edges.is_sorted_by_key(|edge| edge.from)
        || !calls.is_sorted_by_key(|call| call.block)
    {
        Err("edges or calls out of order")
    } else {
        Ok(())
    }
}
