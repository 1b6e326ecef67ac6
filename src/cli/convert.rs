//! `boltlite convert`

use clap::Args;

use super::{Session, Status};

/// Not built yet
#[derive(Args)]
#[command(after_help = "Example:\n  boltlite convert")]
pub(super) struct Arguments {}

pub(super) fn run(_: &Arguments, _: &Session) -> anyhow::Result<Status> {
    anyhow::bail!("`convert` is not built yet")
}
