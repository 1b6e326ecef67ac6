//! `boltlite explain`

use clap::Args;
use clap::builder::PossibleValuesParser;

use super::{Session, Status};
use crate::analysis::checks::Code;
use crate::preflight::Rule;
use crate::report::manual;

/// Explain a finding of `analyze` or `preflight`: what it means, what causes it and what to do
#[derive(Args)]
#[command(after_help = "Example:\n  boltlite explain unrelated-fragment-reference")]
pub(super) struct Arguments {
    /// The finding's code [default: list them all]
    #[arg(value_parser = PossibleValuesParser::new(codes()), hide_possible_values = true)]
    code: Option<String>,
}

fn codes() -> impl Iterator<Item = &'static str> {
    let findings = Code::ALL.iter().map(|code| code.as_str());
    findings.chain(Rule::all().map(|rule| rule.code))
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let is_wanted = |code| arguments.code.as_deref() == Some(code);
    let finding = Code::ALL.iter().find(|code| is_wanted(code.as_str()));
    let rule = Rule::all().find(|rule| is_wanted(rule.code));
    session.print_styled(|out| match (finding, rule) {
        (Some(&code), _) => manual::write_section(out, code),
        (None, Some(rule)) => manual::write_rule(out, rule),
        (None, None) => manual::write_index(out),
    })?;
    Ok(Status::Done)
}
