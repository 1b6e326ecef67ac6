//! `boltlite analyze`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};

use super::input::DebugOptions;
use super::profile::ProfileOptions;
use super::{Session, Status, output, walk};
use crate::analysis::checks::{Code, Severity};
use crate::report::analysis_text::Total;
use crate::report::diagnostic::diagnostics;
use crate::report::levels::Levels;
use crate::report::{analysis_json, analysis_text, sarif, text};
use crate::symbols::names;

const WARNINGS: &str = "warnings";

/// Find functions, fragments, jump tables and landing pads, and report what is wrong with them
#[derive(Args)]
#[command(
    after_help = "Examples:\n  boltlite analyze ./app\n  boltlite analyze ./app --profile perf.data\n  boltlite analyze --deny warnings --quiet build/"
)]
pub(super) struct Arguments {
    /// The executables or shared objects, or directories to search for them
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
    /// Print only the findings
    #[arg(short, long, conflicts_with = "profiles")]
    quiet: bool,
    #[command(flatten)]
    profile: ProfileOptions,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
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

/// A file to analyse.
struct Input {
    path: PathBuf,
    /// Whether it was found in a directory, and so need not be a binary.
    is_found: bool,
    failure: Option<anyhow::Error>,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let has_folder = arguments.binaries.iter().any(|path| path.is_dir());
    for (option, is_given) in [
        ("--debug-file", arguments.debug.debug_file.is_some()),
        ("--profile", arguments.profile.is_given()),
    ] {
        let count = arguments.binaries.len();
        ensure!(
            !is_given || !has_folder,
            "{option} belongs to one binary, not to a directory"
        );
        ensure!(
            !is_given || count == 1,
            "{option} belongs to one binary, but {count} were given"
        );
    }
    ensure!(
        !(arguments.profile.is_given() && arguments.format == Format::Sarif),
        "SARIF holds only findings: use --profile with text or json"
    );
    let inputs: Vec<Vec<Input>> = arguments.binaries.iter().map(|it| inputs_at(it)).collect();
    let progress = match inputs.iter().map(Vec::len).sum() {
        ..=1 => indicatif::ProgressBar::hidden(),
        count => session.progress(count),
    };
    let mut run = Run::new(arguments, session, progress);
    for (given, inputs) in arguments.binaries.iter().zip(inputs) {
        let before = run.total.binaries + run.total.failures;
        inputs.into_iter().try_for_each(|input| run.add(input))?;
        // A gate that was pointed at the wrong place must not pass.
        if run.total.binaries + run.total.failures == before {
            let folder = given.display();
            run.fail(
                given,
                &anyhow!("{folder}: the directory has no executable or shared object"),
            );
        }
    }
    run.finish(has_folder)
}

fn inputs_at(path: &Path) -> Vec<Input> {
    let is_found = path.is_dir();
    let files = match is_found {
        true => walk::files_below(path),
        false => vec![(path.to_owned(), None)],
    };
    let input = |(path, failure)| Input {
        path,
        is_found,
        failure,
    };
    files.into_iter().map(input).collect()
}

/// Analyses one file after another, and writes their reports.
struct Run<'r> {
    arguments: &'r Arguments,
    session: &'r Session,
    progress: indicatif::ProgressBar,
    levels: Levels,
    least: Severity,
    total: Total,
    sarif: sarif::Log,
}

impl<'r> Run<'r> {
    fn new(
        arguments: &'r Arguments,
        session: &'r Session,
        progress: indicatif::ProgressBar,
    ) -> Self {
        Self {
            arguments,
            session,
            progress,
            levels: arguments.levels(),
            least: if arguments.notes {
                Severity::Note
            } else {
                Severity::Warning
            },
            total: Total::default(),
            sarif: sarif::Log::new(Code::ALL.iter().map(|&code| code.into()).collect()),
        }
    }

    /// Fails only if the output cannot be written.
    fn add(&mut self, input: Input) -> anyhow::Result<()> {
        self.progress.set_message(text::path(&input.path));
        match input.failure.map_or_else(|| self.analyze(&input.path), Err) {
            Ok(()) => {}
            Err(error) if error.is::<output::StdoutFailed>() => return Err(error),
            Err(error) if input.is_found && walk::is_no_binary(&error) => {
                log::info!(
                    "passed over {}",
                    names::printable(error.to_string().as_bytes())
                );
                self.total.passed_over += 1;
            }
            Err(error) => self.fail(&input.path, &error),
        }
        self.progress.inc(1);
        Ok(())
    }

    fn analyze(&mut self, path: &Path) -> anyhow::Result<()> {
        let (arguments, session, least) = (self.arguments, self.session, self.least);
        let binary = arguments.debug.open(path)?;
        let context = &session.analyze(&binary)?;
        let execution = session.execution(&arguments.profile, context)?;
        let (execution, levels) = (execution.as_ref(), &self.levels);
        self.total.binaries += 1;
        self.total.findings += levels.count(context);
        let print = || match (arguments.format, arguments.quiet) {
            (Format::Text, false) => session.print_styled(|out| {
                if self.total.binaries > 1 {
                    writeln!(out)?;
                }
                analysis_text::write(out, context, execution, levels, least)
            }),
            (Format::Text, true) => session
                .print_styled(|out| analysis_text::write_findings(out, context, levels, least)),
            (Format::Json, false) => {
                output::print(|out| analysis_json::write(out, context, execution, levels, least))
            }
            (Format::Json, true) => {
                output::print(|out| analysis_json::write_findings(out, context, levels, least))
            }
            (Format::Sarif, _) => {
                let listed = diagnostics(context, levels.at_least(context, least), least);
                self.sarif.add(context, &listed);
                Ok(())
            }
        };
        output::unless_closed(self.progress.suspend(|| session.time("report", print)))
    }

    fn fail(&mut self, path: &Path, error: &anyhow::Error) {
        self.progress.suspend(|| self.session.report_error(error));
        self.sarif.add_failure(path, &format!("{error:#}"));
        self.total.failures += 1;
    }

    fn finish(self, has_total: bool) -> anyhow::Result<Status> {
        self.progress.finish_and_clear();
        let (total, has_total) = (&self.total, has_total && !self.arguments.quiet);
        output::unless_closed(match self.arguments.format {
            Format::Text if has_total => {
                self.session.print_styled(|out| writeln!(out, "\n{total}"))
            }
            Format::Sarif => output::print(|out| self.sarif.write(out)),
            _ => Ok(()),
        })?;
        if has_total && self.arguments.format != Format::Text {
            self.session.say(format_args!("{total}"));
        }
        Ok(match (total.failures, total.findings.errors) {
            (1.., _) => Status::Failed,
            (0, 1..) => Status::Findings,
            (0, 0) => Status::Done,
        })
    }
}
