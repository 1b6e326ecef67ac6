//! `boltlite preflight`

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::{Session, Status, input, output};
use crate::binary::elf::{Binary, DebugFile};
use crate::preflight::Preflight;
use crate::report::preflight::Report;

/// Predict what llvm-bolt 22 will do with a file, and give the remedy for each thing
#[derive(Args)]
#[command(after_help = "\
Exit status: 0 llvm-bolt will work; 1 it will refuse, crash or write a broken program;
2 the job could not be done.

Example:
  boltlite preflight ./app --skip-funcs skip.txt
  llvm-bolt ./app -o app.bolt --data perf.fdata --skip-funcs-file=skip.txt")]
pub(super) struct Arguments {
    /// The executable or shared object
    #[arg(value_name = "BIN")]
    binary: PathBuf,
    /// Write the functions that llvm-bolt must skip to this file, for its --skip-funcs-file
    #[arg(long, value_name = "FILE")]
    skip_funcs: Option<PathBuf>,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The verdict, the problems and the commands that remedy them
    Text,
    /// One document, with every problem
    Json,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let binary = Binary::open_with(&arguments.binary, &DebugFile::Ignore)?;
    let context = session.analyze(&binary)?;
    let preflight = session.time("preflight", || Preflight::of(&context));
    let status = preflight
        .outcome()
        .map_or(Status::Done, |_| Status::Findings);
    if let Some(path) = &arguments.skip_funcs {
        output::write_to(Some(path), &input::files_of(&binary), |out| {
            preflight
                .skip_list
                .iter()
                .try_for_each(|line| writeln!(out, "{line}"))
        })?;
        // The report must not end up inside the list.
        if output::is_stdout(path) {
            return Ok(status);
        }
    }
    let report = Report {
        context: &context,
        preflight: &preflight,
        skip_file: arguments.skip_funcs.as_deref(),
    };
    output::unless_closed(session.time("report", || match arguments.format {
        Format::Text => session.print_styled(|out| report.write_text(out)),
        Format::Json => output::print(|out| report.write_json(out)),
    }))?;
    Ok(status)
}
