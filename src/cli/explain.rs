//! `boltlite explain`

use clap::Args;
use clap::builder::PossibleValuesParser;

use super::{Session, Status};
use crate::analysis::checks::Code;
use crate::report::manual;

/// Explain a finding of `analyze`: what it means, what causes it and what to do
#[derive(Args)]
#[command(after_help = "Example:\n  boltlite explain unrelated-fragment-reference")]
pub(super) struct Arguments {
    /// The finding's code [default: list them all]
    #[arg(value_parser = PossibleValuesParser::new(Code::ALL.iter().map(|code| code.as_str())), hide_possible_values = true)]
    code: Option<String>,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let is_wanted = |code: &&Code| arguments.code.as_deref() == Some(code.as_str());
    session.print_styled(|out| match Code::ALL.iter().find(is_wanted) {
        Some(&code) => manual::write_section(out, code),
        None => manual::write_index(out),
    })?;
    Ok(Status::Done)
}
