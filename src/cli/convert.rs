//! `boltlite convert`

use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use super::profile::{self, WeightedFile};
use super::{Format, Session, Status, input, output};
use crate::profile::refuse_optimised;
use crate::report::convert as report;

/// Turn recordings of `perf record`, or other profiles, into fdata that llvm-bolt takes for fresh
#[derive(Args)]
#[command(
    after_help = "Examples:\n  boltlite convert ./app perf.data -o app.fdata\n  boltlite convert ./app perf.data --optimised ./app.bolt -o app.fdata\n  boltlite convert ./app day.data:3 night.data -o app.fdata\n  perf record -o - -- ./app | boltlite convert ./app - -o app.fdata"
)]
pub(super) struct Arguments {
    /// The binary that llvm-bolt is to optimise
    #[arg(value_name = "BIN")]
    binary: PathBuf,
    /// perf.data, fdata, YAML or pre-aggregated text; `-` is standard input. Several are merged
    #[arg(value_name = "PROFILE[:WEIGHT]", required = true, value_parser = WeightedFile::parser())]
    profiles: Vec<WeightedFile>,
    /// The binary that ran while a profile was recorded, if llvm-bolt made it from BIN
    #[arg(long, alias = "optimized", value_name = "FILE")]
    optimised: Option<PathBuf>,
    /// Where to write the fdata; `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The format of the summary
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    debug: input::DebugOptions,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let options = profile::ProfileOptions {
        profiles: arguments.profiles.clone(),
        optimised: arguments.optimised.clone(),
    };
    let binary = arguments.debug.open(&arguments.binary)?;
    let mut inputs = input::files_of(&binary);
    inputs.extend(options.files());
    let path = &arguments.output;
    output::check(path, &inputs)?;

    let context = session.analyze(&binary)?;
    if options.optimised.is_none() {
        refuse_optimised(&context)?;
    }
    let profile = options.read_all(&context, session)?;
    let fdata = session.time("write", || profile.to_fdata(&context));
    output::write_to(Some(path), &inputs, |out| out.write_all(&fdata))?;

    let paths = Vec::from_iter(options.profiles.iter().map(WeightedFile::path));
    // The summary must not end up inside a profile that was sent to standard output.
    if !output::is_stdout(path) {
        match arguments.format {
            Format::Text => {
                session.print_styled(|out| report::write_text(out, &profile, &paths))?
            }
            Format::Json => output::print(|out| report::write_json(out, &profile, &paths))?,
        }
    }
    // The process is about to end, and freeing it piece by piece takes a while.
    std::mem::forget(profile);
    Ok(Status::Done)
}
