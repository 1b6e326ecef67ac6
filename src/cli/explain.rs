//! `boltlite explain`

use clap::Args;
use clap::builder::PossibleValuesParser;

use super::{Session, Status};
use crate::report::manual;

/// Explain a finding of `analyze`, `preflight` or `verify`: what it means, what causes it and what to do
#[derive(Args)]
#[command(after_help = "Example:\n  boltlite explain unrelated-fragment-reference")]
pub(super) struct Arguments {
    /// The finding's code [default: list them all]
    #[arg(value_parser = PossibleValuesParser::new(manual::codes()), hide_possible_values = true)]
    code: Option<String>,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    session.print_styled(|out| match &arguments.code {
        Some(code) => manual::write_explanation(out, code),
        None => manual::write_index(out),
    })?;
    Ok(Status::Done)
}
