//! `boltlite preflight`

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::{Session, Status, input, output, profile};
use crate::binary::elf::{Binary, DebugFile};
use crate::preflight::{BoltOptions, Outcome, Preflight};
use crate::profile::splitting::Splitting;
use crate::report::preflight::Report;

/// Predict what llvm-bolt 22 will do with a file, and give the remedy for each thing
#[derive(Args)]
#[command(after_help = "\
Exit status: 0 llvm-bolt will work; 1 it will refuse, crash or write a broken program;
2 the job could not be done.

Examples:
  boltlite preflight ./app
  boltlite preflight ./app --profile perf.data --skip-funcs skip.txt -- \\
      --data perf.fdata --reorder-blocks=ext-tsp --reorder-functions=cdsort")]
pub(super) struct Arguments {
    /// The executable or shared object
    #[arg(value_name = "BIN", required_unless_present = "bolt_options")]
    binary: Option<PathBuf>,
    /// Write the functions that llvm-bolt must skip to this file, for its --skip-funcs-file
    #[arg(long, value_name = "FILE")]
    skip_funcs: Option<PathBuf>,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    profile: profile::ProfileOptions,
    /// The options that llvm-bolt will get [default: any that reorder blocks and functions]
    #[arg(last = true, value_name = "LLVM_BOLT_OPTION")]
    bolt_options: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The verdict, the problems and the commands that remedy them
    Text,
    /// One document, with every problem
    Json,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    // A name that starts with a dash can follow `--` too.
    let path = (arguments.binary.as_deref()).unwrap_or_else(|| arguments.bolt_options[0].as_ref());
    let binary = Binary::open_with(path, &DebugFile::Ignore)?;
    let is_option = |word: &&OsString| *word != path.as_os_str();
    let options = BoltOptions::parse(arguments.bolt_options.iter().filter(is_option))?;
    let context = session.analyze(&binary)?;
    let profile = arguments.profile.read(&context, session)?;
    let preflight = session.time("preflight", || Preflight::predict(&context, &options));
    let status = match preflight.outcome() {
        Outcome::Works => Status::Done,
        _ => Status::Findings,
    };
    if let Some(path) = &arguments.skip_funcs {
        let mut inputs = input::files_of(&binary);
        inputs.extend(arguments.profile.files());
        output::write_to(Some(path), &inputs, |out| {
            preflight
                .skip_list()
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
        options: &options,
        execution: profile.map(|profile| Splitting::of(&context, &profile)),
        skip_file: arguments.skip_funcs.as_deref(),
    };
    output::unless_closed(session.time("report", || match arguments.format {
        Format::Text => session.print_styled(|out| report.write_text(out)),
        Format::Json => output::print(|out| report.write_json(out)),
    }))?;
    Ok(status)
}
