//! `boltlite completions`

use std::io::Write;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Status, output};

/// Write a completion script for a shell
#[derive(Args)]
#[command(
    after_help = "Example:\n  boltlite completions bash > ~/.local/share/bash-completion/completions/boltlite"
)]
pub(super) struct Arguments {
    /// The shell
    shell: Shell,
}

pub(super) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    // The generator panics if a write fails, so it gets a buffer.
    let (mut command, mut script) = (Cli::command(), Vec::new());
    clap_complete::generate(arguments.shell, &mut command, "boltlite", &mut script);
    output::print(|out| out.write_all(&script))?;
    Ok(Status::Done)
}
