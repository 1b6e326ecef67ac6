//! `boltlite icf`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, ValueEnum};

use super::input::DebugOptions;
use super::{Session, Status, output};
use crate::icf::Folding;
use crate::report;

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
    Text,
    Json,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let binary = arguments.debug.open(&arguments.binary)?;
    let context = session.analyze(&binary)?;
    let folding = session.time("icf", || Folding::find(&context));
    match arguments.format {
        Format::Text => {
            let (mut out, top) = (
                session.styled_stdout(),
                arguments.top.unwrap_or(GROUPS_IN_TEXT),
            );
            report::icf::write_text(&mut out, &context, &folding, top)
                .and_then(|()| out.flush())
                .context("cannot write the output")?;
        }
        Format::Json => output::write_to(None, &[], |out| {
            report::icf::write_json(out, &context, &folding, arguments.top.unwrap_or(usize::MAX))
        })?,
    }
    Ok(Status::Done)
}
