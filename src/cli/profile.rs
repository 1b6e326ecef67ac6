//! Reading the file that `--profile` names.

use std::path::Path;

use anyhow::Context;

use super::Session;
use crate::analysis::context::BinaryContext;
use crate::profile::Profile;

pub(super) fn read(
    path: &Path,
    context: &BinaryContext<'_>,
    session: &Session,
) -> anyhow::Result<Profile> {
    let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    session
        .time("profile", || Profile::read(&text, context))
        .with_context(|| path.display().to_string())
}
