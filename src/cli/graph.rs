//! `boltlite graph`

use std::path::PathBuf;

use anyhow::ensure;
use clap::{Args, ValueEnum};

use super::input::{self, DebugOptions};
use super::profile::ProfileOptions;
use super::select::select;
use super::{Session, Status, output};
use crate::report::fragment_graph::model::{Scope, fragment_graph, leaders_of};
use crate::report::fragment_graph::{write_dot, write_json};
use crate::report::{block_graph, html};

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
    profile: ProfileOptions,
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
    let mut inputs = input::files_of(&binary);
    inputs.extend(arguments.profile.files());
    let path = arguments.output.as_deref();
    path.map_or(Ok(()), |path| output::check(path, &inputs))?;
    let context = &session.analyze(&binary)?;
    let query = arguments.function.as_deref();
    let selected = query.map(|query| select(context, query)).transpose()?;
    let leaders = leaders_of(context, selected.iter().flatten());
    let execution = session.execution(&arguments.profile, context)?;
    let execution = execution.as_ref();
    let scope = match query {
        Some(_) => Scope::Families(&leaders),
        None if arguments.format == Format::Html => Scope::SplitOrRun,
        None => Scope::Split,
    };
    let filter = query.zip(selected.as_ref().map(|it| it[0]));
    let graph = || fragment_graph(context, scope, execution);
    let write = |out: &mut output::Sink<'_>| match (arguments.format, arguments.blocks) {
        (Format::Dot, true) => block_graph::write_dot(out, context, &leaders, execution),
        (Format::Json, true) => block_graph::write_json(out, context, &leaders, execution),
        (Format::Dot, false) => write_dot(out, context, &graph(), execution),
        (Format::Json, false) => write_json(out, context, &graph(), execution),
        (Format::Html, _) => html::write(out, context, &graph(), execution, filter),
    };
    session.time("report", || output::write_to(path, &inputs, write))?;
    Ok(Status::Done)
}
