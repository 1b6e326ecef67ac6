//! `boltlite refs`

use clap::Args;

use super::{Session, Status};

/// Not built yet
#[derive(Args)]
#[command(after_help = "Example:\n  boltlite refs")]
pub(super) struct Arguments {}

pub(super) fn run(_: &Arguments, _: &Session) -> anyhow::Result<Status> {
    anyhow::bail!("`refs` is not built yet")
}
