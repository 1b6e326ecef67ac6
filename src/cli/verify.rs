//! `boltlite verify`

use clap::Args;

use super::{Session, Status};

/// Not built yet
#[derive(Args)]
#[command(after_help = "Example:\n  boltlite verify")]
pub(super) struct Arguments {}

pub(super) fn run(_: &Arguments, _: &Session) -> anyhow::Result<Status> {
    anyhow::bail!("`verify` is not built yet")
}
