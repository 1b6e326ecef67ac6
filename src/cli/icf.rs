//! `boltlite icf`

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::input::DebugOptions;
use super::{Session, Status, output};
use crate::icf::Folding;
use crate::report::icf::{write_json, write_text};

const GROUPS_IN_TEXT: usize = 20;

/// Find identical functions, and the bytes that folding them would save
#[derive(Args)]
#[command(after_help = "Example:\n  boltlite icf ./app --top 5")]
pub(super) struct Arguments {
    /// The executable or shared object
    #[arg(value_name = "BIN")]
    binary: PathBuf,
    /// List only the N groups that save the most; totals count all [default: 20 in text, all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The totals, then the groups
    Text,
    /// One document
    Json,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let binary = arguments.debug.open(&arguments.binary)?;
    let context = session.analyze(&binary)?;
    let folding = session.time("icf", || Folding::find(&context));
    let top = |default| arguments.top.unwrap_or(default);
    session.time("report", || match arguments.format {
        Format::Text => {
            session.print_styled(|out| write_text(out, &context, &folding, top(GROUPS_IN_TEXT)))
        }
        Format::Json => output::print(|out| write_json(out, &context, &folding, top(usize::MAX))),
    })?;
    Ok(Status::Done)
}
