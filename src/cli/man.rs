//! `boltlite man`

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, CommandFactory};
use clap_mangen::Man;

use super::{Cli, Status, output};

/// Write the manual pages
#[derive(Args)]
#[command(
    after_help = "Examples:\n  boltlite man analyze | man -l -\n  boltlite man --folder ~/.local/share/man/man1"
)]
pub(super) struct Arguments {
    /// The subcommand whose page is wanted [default: the main page]
    #[arg(value_name = "COMMAND")]
    page: Option<String>,
    /// Write every page into this folder instead
    #[arg(long, value_name = "DIR", conflicts_with = "page")]
    folder: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let mut main = Cli::command().disable_help_subcommand(true);
    main.build();
    if let Some(folder) = &arguments.folder {
        std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(main, folder))
            .with_context(|| format!("cannot write into {}", folder.display()))?;
        return Ok(Status::Done);
    }
    let command = match &arguments.page {
        Some(name) => main
            .find_subcommand(name)
            .with_context(|| format!("there is no subcommand `{name}`"))?,
        None => &main,
    };
    output::print(|out| Man::new(command.clone()).render(out))?;
    Ok(Status::Done)
}
