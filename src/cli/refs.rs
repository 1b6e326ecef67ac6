//! `boltlite refs`

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::input::DebugOptions;
use super::select::select_spans;
use super::{Session, Status, output};
use crate::report::refs::Listing;

/// List who refers to a function or object and what it refers to, or every reference
#[derive(Args)]
#[command(after_help = "Example:\n  boltlite refs ./app parse_header")]
pub(super) struct Arguments {
    /// The executable or shared object
    #[arg(value_name = "BIN")]
    binary: PathBuf,
    /// A function or data object, or an address in one [default: everything]
    #[arg(value_name = "NAME|0xADDRESS")]
    name: Option<String>,
    /// Also list the fields that may only look like addresses
    #[arg(long)]
    doubtful: bool,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One reference on each line
    Text,
    /// One document
    Json,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let binary = arguments.debug.open(&arguments.binary)?;
    let context = session.analyze(&binary)?;
    let spans = arguments
        .name
        .as_deref()
        .map(|name| select_spans(&context, name));
    let listing = Listing::new(&context, spans.transpose()?, arguments.doubtful);
    let references = session.time("references", || listing.references());
    session.time("report", || match arguments.format {
        Format::Text => {
            output::print(|out| listing.write_text(out, &references, session.has_colour()))
        }
        Format::Json => output::print(|out| listing.write_json(out, &references)),
    })?;
    Ok(Status::Done)
}
