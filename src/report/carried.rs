//! What `boltlite match` says of a profile that it carried.

use std::io::{self, Write};

use serde::Serialize;

use super::json::{SCHEMA, write_line};
use super::text::{BOLD, DIM, counted, number};
use crate::profile::stale::{Evidence, Level, Summary};
use crate::symbols::names::demangle;

pub(crate) fn write_json(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<'a> {
        schema: u32,
        #[serde(flatten)]
        summary: &'a Summary,
    }
    write_line(
        out,
        &Document {
            schema: SCHEMA,
            summary,
        },
    )
}

pub(crate) fn write_text(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    let share = |weight: u64| {
        format!(
            "{:5.1}%",
            100.0 * weight as f64 / summary.total.max(1) as f64
        )
    };
    writeln!(
        out,
        "{BOLD}Weight{BOLD:#} of {}",
        counted(summary.total, "block execution")
    )?;
    let levels = summary.carried.iter().map(|(level, &weight)| {
        let label = match level {
            Level::Strict => "carried by the strict hash",
            Level::Opcode => "carried by the opcode hash",
            Level::Call => "carried by the call hash",
            Level::Loose => "carried by the loose hash",
            Level::Similar => "carried by similar code and neighbours",
        };
        (weight, label)
    });
    for (weight, label) in levels.chain([
        (summary.inferred, "inferred from flow"),
        (summary.lost, "lost"),
    ]) {
        writeln!(out, "  {}  {label}", share(weight))?;
    }

    let functions = &summary.functions;
    writeln!(
        out,
        "{BOLD}Functions{BOLD:#}: {} with counts",
        number(functions.profiled as u64)
    )?;
    let paired = functions.paired.iter().map(|(evidence, &count)| {
        let label = match evidence {
            Evidence::Name => "paired by name",
            Evidence::StableName => "paired by stable name",
            Evidence::Content => "paired by content",
            Evidence::CallGraph => "paired by callers and callees",
            Evidence::Similarity => "paired by similarity",
        };
        (count, label)
    });
    let others = [
        (functions.inlined, "found inside their callers"),
        (functions.lost, "lost"),
        (
            functions.from_call_sites,
            "more, given counts by their call sites",
        ),
    ];
    for (count, label) in paired.chain(others).filter(|row| row.0 > 0) {
        writeln!(out, "  {:>6}  {label}", number(count as u64))?;
    }

    if !summary.losses.is_empty() {
        writeln!(
            out,
            "{BOLD}Largest losses{BOLD:#}\n{DIM}    lost  inferred{DIM:#}"
        )?;
    }
    for loss in &summary.losses {
        let name = if loss.name.is_empty() {
            "(unnamed)".into()
        } else {
            demangle(loss.name.as_bytes())
        };
        writeln!(
            out,
            "  {}    {}  {name}",
            share(loss.lost),
            share(loss.inferred)
        )?;
    }
    Ok(())
}
