//! `boltlite graph`

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::input::{self, DebugOptions};
use super::{Session, Status, output};
use crate::graph::fragment_graph;
use crate::report;

/// Write the graph of fragments: families as clusters, with typed edges
#[derive(Args)]
#[command(
    after_help = "Example:\n  boltlite graph ./app --function parse | dot -Tsvg -o parse.svg"
)]
pub(super) struct Arguments {
    /// The executable or shared object
    #[arg(value_name = "BIN")]
    binary: PathBuf,
    /// Only the family of this function: a name, mangled or not, or a 0x address
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// The output format
    #[arg(long, default_value = "dot")]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Dot,
    Json,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let binary = arguments.debug.open(&arguments.binary)?;
    let context = session.analyze(&binary)?;
    let selected = arguments
        .function
        .as_ref()
        .map(|query| input::select(&context, query))
        .transpose()?;
    let graph = session.time("graph", || fragment_graph(&context, selected.as_deref()));
    output::write_to(
        arguments.output.as_deref(),
        &input::files_of(&binary),
        |out| match arguments.format {
            Format::Dot => report::fragment_graph::write_dot(out, &context, &graph),
            Format::Json => report::fragment_graph::write_json(out, &context, &graph),
        },
    )?;
    Ok(Status::Done)
}
