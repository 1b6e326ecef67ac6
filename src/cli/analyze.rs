//! `boltlite analyze`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};

use super::input::DebugOptions;
use super::{Session, Status, output};
use crate::checks::{Code, Severity};
use crate::context::BinaryContext;
use crate::report::levels::Levels;
use crate::report::{self, text};

const WARNINGS: &str = "warnings";

/// Find functions, fragments, jump tables and landing pads, and report what is wrong with them
#[derive(Args)]
#[command(
    after_help = "Examples:\n  boltlite analyze ./app\n  boltlite analyze --deny warnings --format json ./app libapp.so"
)]
pub(super) struct Arguments {
    /// The executables or shared objects
    #[arg(value_name = "BIN", required = true)]
    binaries: Vec<PathBuf>,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
    /// Make this finding, or all `warnings`, an error
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = codes(), hide_possible_values = true)]
    deny: Vec<String>,
    /// Leave out this finding, or all `warnings`
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = codes(), hide_possible_values = true)]
    allow: Vec<String>,
    /// Also list what the analysis could not work out
    #[arg(long)]
    notes: bool,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    /// One document per line for each binary
    Json,
}

fn codes() -> PossibleValuesParser {
    PossibleValuesParser::new(Code::ALL.iter().map(|code| code.as_str()).chain([WARNINGS]))
}

impl Arguments {
    fn levels(&self) -> Levels {
        let lists = |names: &[String], name: &str| names.iter().any(|listed| listed == name);
        let codes = |wanted: &dyn Fn(Code) -> bool| {
            Code::ALL
                .iter()
                .copied()
                .filter(|&code| wanted(code))
                .collect()
        };
        let denies_warnings = lists(&self.deny, WARNINGS);
        let allows_warnings = lists(&self.allow, WARNINGS) && !denies_warnings;
        Levels {
            allowed: codes(&|code| {
                lists(&self.allow, code.as_str())
                    || allows_warnings && code.severity() == Severity::Warning
            }),
            denied: codes(&|code| lists(&self.deny, code.as_str())),
            denies_warnings,
        }
    }
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let count = arguments.binaries.len();
    ensure!(
        count == 1 || arguments.debug.debug_file.is_none(),
        "--debug-file belongs to one binary, but {count} were given"
    );
    let levels = arguments.levels();
    let progress = if count > 1 {
        session.progress(count)
    } else {
        indicatif::ProgressBar::hidden()
    };
    let mut status = Status::Done;
    for (position, path) in arguments.binaries.iter().enumerate() {
        progress.set_message(text::path(path));
        let binary = arguments.debug.open(path);
        let analyzed = match &binary {
            Ok(binary) => session.analyze(binary),
            Err(error) => Err(anyhow::anyhow!("{error}")),
        };
        match analyzed {
            Ok(context) => {
                if levels
                    .apply(&context)
                    .any(|(_, severity)| severity == Severity::Error)
                {
                    status = status.max(Status::Findings);
                }
                match progress.suspend(|| {
                    session.time("report", || {
                        print(arguments, session, &context, &levels, position)
                    })
                }) {
                    // A gate such as `--deny warnings | head` must still fail.
                    Err(error) if output::is_closed_pipe(&error) => return Ok(status),
                    other => other?,
                }
            }
            Err(error) => {
                progress.suspend(|| session.report_error(&error));
                status = Status::Failed;
            }
        }
        progress.inc(1);
    }
    Ok(status)
}

fn print(
    arguments: &Arguments,
    session: &Session,
    context: &BinaryContext<'_>,
    levels: &Levels,
    position: usize,
) -> anyhow::Result<()> {
    match arguments.format {
        Format::Json => output::write_to(None, &[], |out| {
            report::analysis_json::write(out, context, levels)
        }),
        Format::Text => {
            let least = if arguments.notes {
                Severity::Note
            } else {
                Severity::Warning
            };
            let mut out = session.styled_stdout();
            let separator = if position > 0 { "\n" } else { "" };
            let written = write!(out, "{separator}")
                .and_then(|()| report::analysis_text::write(&mut out, context, levels, least));
            written
                .and_then(|()| out.flush())
                .context("cannot write the output")
        }
    }
}
