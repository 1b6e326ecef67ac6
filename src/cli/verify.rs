//! `boltlite verify`

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};

use super::input::DebugOptions;
use super::{Session, Status, output};
use crate::analysis::checks::Severity;
use crate::binary::elf::{Binary, DebugFile};
use crate::report::verify::Report;
use crate::verify::{Code, Verdict, Verification};

/// Prove that llvm-bolt's output is the same program as its input
#[derive(Args)]
#[command(
    after_help = "Examples:\n  boltlite verify ./app ./app.bolt\n  boltlite verify --allow unproved-rewrite --format json ./app ./app.bolt"
)]
pub(super) struct Arguments {
    /// The file that llvm-bolt read
    original: PathBuf,
    /// The file that it wrote
    optimised: PathBuf,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
    /// Leave out this finding, all that are `unproved`, or all `warnings`
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = codes(), hide_possible_values = true)]
    allow: Vec<String>,
    /// Make this finding, or all `warnings`, an error
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = codes(), hide_possible_values = true)]
    deny: Vec<String>,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The counts, the first findings of each kind, and the conclusion
    Text,
    /// The counts, every finding and the skip list, on one line
    Json,
    /// Every finding, as a SARIF 2.1.0 log
    Sarif,
}

/// The name that stands for all codes of a verdict. Differences are allowed one by one.
fn group(code: Code) -> Option<&'static str> {
    match code.verdict() {
        Verdict::Proved => Some("warnings"),
        Verdict::Unproved => Some("unproved"),
        Verdict::Differs => None,
    }
}

fn codes() -> PossibleValuesParser {
    let names = Code::ALL.iter().map(|code| code.as_str());
    PossibleValuesParser::new(names.chain(["unproved", "warnings"]))
}

impl Arguments {
    /// `None` if the code is allowed. Naming a code beats naming its group, and denying beats allowing.
    fn severity(&self, code: Code) -> Option<Severity> {
        for name in [Some(code.as_str()), group(code)].into_iter().flatten() {
            if self.deny.iter().any(|listed| listed == name) {
                return Some(Severity::Error);
            } else if self.allow.iter().any(|listed| listed == name) {
                return None;
            }
        }
        Some(code.severity())
    }
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let binary = arguments.debug.open(&arguments.original)?;
    let optimised = &Binary::open_with(&arguments.optimised, &DebugFile::Ignore)?;
    let original = &session.analyze(&binary)?;
    let verification = &session.time("verify", || Verification::of(original, optimised))?;
    let findings = verification.findings().iter();
    let findings: Vec<_> = findings
        .filter_map(|it| Some((it, arguments.severity(it.code)?)))
        .collect();
    let has_errors = findings.iter().any(|it| it.1 == Severity::Error);
    let report = Report {
        original,
        optimised,
        verification,
        findings,
    };
    output::unless_closed(match arguments.format {
        Format::Text => session.print_styled(|out| report.write_text(out)),
        Format::Json => output::print(|out| report.write_json(out)),
        Format::Sarif => output::print(|out| report.write_sarif(out)),
    })?;
    Ok(if has_errors {
        Status::Findings
    } else {
        Status::Done
    })
}
