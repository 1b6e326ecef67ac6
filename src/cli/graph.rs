//! `boltlite graph`

use std::path::PathBuf;

use anyhow::ensure;
use clap::{Args, ValueEnum};

use super::input::{self, DebugOptions};
use super::select::select;
use super::{Session, Status, output};
use crate::report;
use crate::report::fragment_graph::model::fragment_graph;
use crate::support::sorted::distinct;

/// Write the graph of fragments or of one family's blocks, or a report for the browser
#[derive(Args)]
#[command(
    after_help = "Examples:\n  boltlite graph ./app --format html -o app.html\n  boltlite graph ./app --function parse --blocks | dot -Tsvg -o parse.svg"
)]
pub(super) struct Arguments {
    /// The executable or shared object
    #[arg(value_name = "BIN")]
    binary: PathBuf,
    /// Only the family of this function: a name, mangled or not, or a 0x address
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Write that family's control-flow graph, coloured by fragment
    #[arg(long, requires = "function")]
    blocks: bool,
    /// The output format
    #[arg(long, default_value = "dot")]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// For Graphviz
    Dot,
    /// One document
    Json,
    /// One page with the summary, the findings and every family; it needs no network
    Html,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    ensure!(
        !(arguments.blocks && arguments.format == Format::Html),
        "--blocks is written as dot or json, not as html"
    );
    let binary = arguments.debug.open(&arguments.binary)?;
    let context = session.analyze(&binary)?;
    let query = arguments.function.as_ref();
    let selected = query.map(|query| select(&context, query)).transpose()?;
    let leaders = distinct(
        selected
            .iter()
            .flatten()
            .map(|&id| context.relations().leader(id)),
    );
    let graph = || fragment_graph(&context, selected.as_deref());
    let write = |out: &mut output::Sink<'_>| match (arguments.format, arguments.blocks) {
        (Format::Dot, true) => report::block_graph::write_dot(out, &context, &leaders),
        (Format::Json, true) => report::block_graph::write_json(out, &context, &leaders),
        (Format::Dot, false) => report::fragment_graph::write_dot(out, &context, &graph()),
        (Format::Json, false) => report::fragment_graph::write_json(out, &context, &graph()),
        (Format::Html, _) => report::html::write(out, &context, &graph()),
    };
    let inputs = input::files_of(&binary);
    session.time("report", || {
        output::write_to(arguments.output.as_deref(), &inputs, write)
    })?;
    Ok(Status::Done)
}
