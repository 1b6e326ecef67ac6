//! `boltlite analyze`

use std::io::Write;
use std::mem;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};

use super::input::DebugOptions;
use super::{Session, Status, output};
use crate::analysis::checks::{Code, Severity};
use crate::analysis::context::BinaryContext;
use crate::report::diagnostic::diagnostics;
use crate::report::levels::Levels;
use crate::report::{analysis_json, analysis_text, sarif, text};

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
    /// A summary, then the findings
    Text,
    /// The whole analysis, on one line for each binary
    Json,
    /// The findings of all the binaries, as one SARIF 2.1.0 log
    Sarif,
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
    let mut printer = Printer::new(arguments, &levels, session);
    let mut status = Status::Done;
    for path in &arguments.binaries {
        progress.set_message(text::path(path));
        let binary = arguments.debug.open(path);
        let analyzed = match &binary {
            Ok(binary) => session.analyze(binary),
            Err(error) => Err(anyhow::anyhow!("{error}")),
        };
        match analyzed {
            Ok(context) => {
                if levels.at_least(&context, Severity::Error).next().is_some() {
                    status = status.max(Status::Findings);
                }
                progress.suspend(|| session.time("report", || printer.add(&context)))?;
            }
            Err(error) => {
                progress.suspend(|| printer.add_failure(path, &error));
                status = Status::Failed;
            }
        }
        progress.inc(1);
    }
    progress.finish_and_clear();
    printer.finish()?;
    Ok(status)
}

/// Writes the reports of one file after another.
struct Printer<'p> {
    format: Format,
    least: Severity,
    levels: &'p Levels,
    session: &'p Session,
    is_first: bool,
    sarif: sarif::Log,
}

impl<'p> Printer<'p> {
    fn new(arguments: &Arguments, levels: &'p Levels, session: &'p Session) -> Self {
        Self {
            format: arguments.format,
            least: if arguments.notes {
                Severity::Note
            } else {
                Severity::Warning
            },
            levels,
            session,
            is_first: true,
            sarif: sarif::Log::new(Code::ALL.iter().map(|&code| code.into()).collect()),
        }
    }

    fn add(&mut self, context: &BinaryContext<'_>) -> anyhow::Result<()> {
        let (levels, least) = (self.levels, self.least);
        output::unless_closed(match self.format {
            Format::Text => self.session.print_styled(|out| {
                if !mem::take(&mut self.is_first) {
                    writeln!(out)?;
                }
                analysis_text::write(out, context, levels, least)
            }),
            Format::Json => output::print(|out| analysis_json::write(out, context, levels, least)),
            Format::Sarif => {
                self.sarif.add(
                    context,
                    &diagnostics(context, levels.at_least(context, least), least),
                );
                Ok(())
            }
        })
    }

    fn add_failure(&mut self, path: &Path, error: &anyhow::Error) {
        self.session.report_error(error);
        self.sarif.add_failure(path, &format!("{error:#}"));
    }

    fn finish(self) -> anyhow::Result<()> {
        match self.format {
            Format::Sarif => output::unless_closed(output::print(|out| self.sarif.write(out))),
            Format::Text | Format::Json => Ok(()),
        }
    }
}
