//! `boltlite analyze`

use std::io::Write;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};

use super::input::DebugOptions;
use super::profile::ProfileOptions;
use super::{Session, Status, output, walk};
use crate::analysis::checks::{Code, Severity};
use crate::analysis::context::BinaryContext;
use crate::report::analysis_text::Total;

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
        let codes =
            |wanted: &dyn Fn(&Code) -> bool| Code::ALL.iter().copied().filter(wanted).collect();
        let denies_warnings = lists(&self.deny, WARNINGS);
        let allows_warnings = lists(&self.allow, WARNINGS) && !denies_warnings;
        Levels {
            allowed: codes(&|code| {
                lists(&self.allow, code.as_str())
                    || allows_warnings && code.severity() == Severity::Warning
            }),
            denied: codes(&|code| lists(&self.deny, code.as_str())),
            denies_warnings,
            lists_notes: self.notes,
        }
    }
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
    let inputs = Vec::from_iter(arguments.binaries.iter().map(|it| walk::inputs_at(it)));
    let file_count = inputs.iter().map(Vec::len).sum();
    let progress = match file_count {
        ..=1 => indicatif::ProgressBar::hidden(),
        count => session.progress(count),
    };
    let mut run = Run {
        arguments,
        session,
        progress,
        file_count,
        levels: arguments.levels(),
        total: Total::default(),
        sarif: sarif::Log::new(Code::ALL.iter().map(|&code| code.into()).collect()),
    };
    for (given, inputs) in arguments.binaries.iter().zip(inputs) {
        let before = run.total.binaries + run.total.failures;
        let is_found = given.is_dir();
        inputs
            .into_iter()
            .try_for_each(|it| run.add(it, is_found))?;
        // A gate that was pointed at the wrong place must not pass.
        if run.total.binaries + run.total.failures == before {
            let folder = given.display();
            let error = anyhow!("{folder}: the directory has no executable or shared object");
            run.fail(given, &error);
        }
    }
    run.finish(has_folder)
}

/// Analyses one file after another, and writes their reports.
struct Run<'r> {
    arguments: &'r Arguments,
    session: &'r Session,
    progress: indicatif::ProgressBar,
    file_count: usize,
    levels: Levels,
    total: Total,
    sarif: sarif::Log,
}

impl Run<'_> {
    /// Fails only if the output cannot be written. What `is_found` in a directory need not be a binary.
    fn add(&mut self, input: walk::Input, is_found: bool) -> anyhow::Result<()> {
        self.progress.set_message(text::path(&input.path));
        match input.failure.map_or_else(|| self.analyze(&input.path), Err) {
            Ok(()) => {}
            Err(error) if error.is::<output::StdoutFailed>() => return Err(error),
            Err(error) if is_found && walk::is_no_binary(&error) => {
                let cause = error.to_string();
                log::info!("passed over {}", names::printable(cause.as_bytes()));
                self.total.passed_over += 1;
            }
            Err(error) => self.fail(&input.path, &error),
        }
        self.progress.inc(1);
        Ok(())
    }

    fn analyze(&mut self, path: &Path) -> anyhow::Result<()> {
        let binary = self.arguments.debug.open(path)?;
        let context = self.session.analyze(&binary)?;
        let outcome = self.report(&context);
        if self.file_count > 1 {
            drop(ManuallyDrop::into_inner(context));
        }
        outcome
    }

    fn report(&mut self, context: &BinaryContext<'_>) -> anyhow::Result<()> {
        let (arguments, session) = (self.arguments, self.session);
        let execution = session.execution(&arguments.profile, context)?;
        let (execution, levels) = (execution.as_ref(), &self.levels);
        self.total.binaries += 1;
        self.total.findings += levels.count(context);
        let print = || match (arguments.format, arguments.quiet) {
            (Format::Text, false) => session.print_styled(|out| {
                if self.total.binaries > 1 {
                    writeln!(out)?;
                }
                analysis_text::write(out, context, execution, levels)
            }),
            (Format::Text, true) => {
                session.print_styled(|out| analysis_text::write_findings(out, context, levels))
            }
            (Format::Json, false) => {
                output::print(|out| analysis_json::write(out, context, execution, levels))
            }
            (Format::Json, true) => {
                output::print(|out| analysis_json::write_findings(out, context, levels))
            }
            (Format::Sarif, _) => {
                self.sarif.add(context, &levels.diagnostics(context));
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
