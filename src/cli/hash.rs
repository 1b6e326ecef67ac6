//! `boltlite hash`

use std::path::PathBuf;

use clap::Args;

use super::input::{self, DebugOptions};
use super::{Format, Session, Status, output, profile};
use crate::profile::stale::ProfiledBuild;
use crate::report::hashes::Listing;

/// List the stable hashes of every function and block, or store a profile for `match`
#[derive(Args)]
#[command(
    after_help = "With --profile, each block's count is listed. With -o as well, the profile is stored so that `match` needs no old binary.\n\nExamples:\n  boltlite hash ./app --format json\n  boltlite hash ./app --profile app.fdata -o app.blp"
)]
pub(super) struct Arguments {
    /// The executable or shared object
    #[arg(value_name = "BIN")]
    binary: PathBuf,
    #[command(flatten)]
    profile: profile::ProfileOptions,
    /// The format of the listing [default: text]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    debug: DebugOptions,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let binary = arguments.debug.open(&arguments.binary)?;
    let context = session.analyze(&binary)?;
    let profile = arguments.profile.read(&context, session)?;
    let mut inputs = input::files_of(&binary);
    inputs.extend(arguments.profile.files());
    let path = arguments.output.as_deref();
    if let Some(profile) = profile.as_ref().filter(|_| path.is_some()) {
        if arguments.format.is_some() {
            log::warn!(
                "--profile with -o stores the profile, in its own format: --format is ignored"
            );
        }
        let build = session.time("hash", || ProfiledBuild::new(&context, profile));
        output::write_to(path, &inputs, |out| build.write(out))?;
        // The process is about to end, and freeing it piece by piece takes a while.
        std::mem::forget(build);
        return Ok(Status::Done);
    }
    // A bar would be drawn in the middle of a listing on the terminal.
    let bar = path.map(|_| session.progress(0).with_message("hashing functions"));
    let on_progress = |done, total| {
        bar.iter().for_each(|bar| {
            bar.update(|state| {
                state.set_len(total as u64);
                state.set_pos(done as u64);
            })
        })
    };
    let listing = Listing {
        context: &context,
        profile: profile.as_ref(),
        on_progress: &on_progress,
    };
    session.time("hash", || {
        output::write_to(path, &inputs, |out| match arguments.format {
            None | Some(Format::Text) => listing.write_text(out),
            Some(Format::Json) => listing.write_json(out),
        })
    })?;
    Ok(Status::Done)
}
