//! `boltlite match`

use std::io::{Read, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;

use super::{Session, Status, input, output, profile};
use crate::binary::elf::{Binary, DebugFile, LoadError};
use crate::profile::refuse_optimised;
use crate::profile::stale::ProfiledBuild;
use crate::report;

/// With fewer samples, a function that takes a thousandth of the time more often than not has one or none.
const MIN_SAMPLES: u64 = 1000;

/// Carry a profile of an old build to a new one, as fdata that llvm-bolt takes for fresh
#[derive(Args)]
#[command(
    after_help = "--profile is that of OLD, and is not needed with a stored OLD.\n\nExamples:\n  boltlite match old/app new/app --profile old.fdata -o new.fdata\n  boltlite match app.blp new/app -o new.fdata"
)]
pub(super) struct Arguments {
    /// The build that was profiled, or what `hash --profile` stored of it
    old: PathBuf,
    /// The build that needs a profile
    new: PathBuf,
    #[command(flatten)]
    profile: profile::ProfileOptions,
    /// Where to write the profile of NEW
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also write what was carried, inferred and lost to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Take symbols and source lines from this file, for whichever build it belongs to. Repeat it
    /// for the other [default: found by build id or .gnu_debuglink]
    #[arg(long, value_name = "FILE")]
    debug_file: Vec<PathBuf>,
    /// Use no separate debug file, even if one is installed
    #[arg(long, conflicts_with = "debug_file")]
    no_debug_file: bool,
}

impl Arguments {
    /// Opens one of the builds with the first debug file that fits it, trying `first` first.
    fn open(&self, path: &Path, first: usize) -> Result<Binary, LoadError> {
        let files = self
            .debug_file
            .iter()
            .cycle()
            .skip(first)
            .take(self.debug_file.len());
        let mut fitting =
            files.filter_map(|file| Binary::open_with(path, &DebugFile::At(file.clone())).ok());
        match fitting.next() {
            Some(binary) => Ok(binary),
            None if self.no_debug_file => Binary::open_with(path, &DebugFile::Ignore),
            None => Binary::open(path),
        }
    }

    /// Fails for a debug file that fits neither build.
    fn check_debug_files(&self, old: Option<&Binary>) -> anyhow::Result<()> {
        for file in &self.debug_file {
            let open = |path: &Path| Binary::open_with(path, &DebugFile::At(file.clone()));
            if old.is_none_or(|old| open(old.path()).is_err()) {
                open(&self.new).context("--debug-file fits neither build")?;
            }
        }
        Ok(())
    }
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let Arguments {
        old,
        new,
        output,
        report,
        ..
    } = arguments;
    let binary = arguments.open(new, 1)?;
    let old_binary = is_elf(old).then(|| arguments.open(old, 0)).transpose()?;
    arguments.check_debug_files(old_binary.as_ref())?;
    let old_debug = old_binary
        .as_ref()
        .and_then(Binary::debug_path)
        .map(Path::to_owned);
    let mut inputs = input::files_of(&binary);
    inputs.extend(
        old_debug
            .iter()
            .chain([old])
            .chain(&arguments.debug_file)
            .map(PathBuf::as_path),
    );
    inputs.extend(arguments.profile.files());
    // Refused before any work, so that a failed run writes neither file.
    [Some(output), report.as_ref()]
        .into_iter()
        .flatten()
        .try_for_each(|path| output::check(path, &inputs))?;
    ensure!(
        !report
            .as_ref()
            .is_some_and(|report| output::are_one_file(report, output)),
        "--report and -o name the same file"
    );

    let bar = session.progress(1).with_message("reading the old build");
    bar.tick();
    let (build, old_refusal) = old_build(arguments, old_binary, session)?;
    bar.set_message("pairing functions");
    let context = session.analyze(&binary)?;
    match (old_refusal, refuse_optimised(&context)) {
        (None, Ok(())) => {}
        (Some(refusal), Ok(())) => return Err(refusal),
        // A stored profile does not say who wrote its binary.
        (None, Err(refusal)) if is_elf(old) => return Err(refusal.into()),
        (_, Err(refusal)) => log::warn!("{refusal}"),
    }
    let on_progress = |done: usize, total: usize| {
        if done == 1 {
            bar.set_length(total as u64);
            bar.set_message("matching blocks");
        }
        bar.inc(1);
    };
    let carried = session.time("match", || build.carry_to(&context, &on_progress));
    let carried =
        carried.with_context(|| format!("cannot match {} to {}", old.display(), new.display()))?;
    drop(bar);
    // The process is about to end, and freeing it piece by piece takes a while.
    std::mem::forget(build);

    let profile = output::stage(output, &inputs, |out| out.write_all(&carried.fdata))?;
    let write_report =
        |out: &mut output::Sink<'_>| report::carried::write_json(out, &carried.summary);
    let staged = report
        .as_ref()
        .map(|path| output::stage(path, &inputs, write_report));
    let staged = staged.transpose()?;
    profile.commit()?;
    staged.map_or(Ok(()), output::Staged::commit)?;
    // The summary must not end up inside a file that was sent to standard output.
    if ![Some(output), report.as_ref()]
        .into_iter()
        .flatten()
        .any(|path| output::is_stdout(path))
    {
        session.print_styled(|out| report::carried::write_text(out, &carried.summary))?;
    }
    if let Some(samples) = carried
        .summary
        .samples
        .filter(|&samples| samples < MIN_SAMPLES)
    {
        log::warn!(
            "the profile has too few samples to show what runs: {samples}, where it takes {MIN_SAMPLES} or more"
        );
    }
    if carried.summary.lost > carried.summary.total / 2 {
        log::warn!(
            "most of the profile was lost: is {} a build of the same program?",
            new.display()
        );
    }
    Ok(Status::Done)
}

fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    // A pipe can be read only once, and only a stored profile can come through one.
    path.is_file()
        && std::fs::File::open(path)
            .and_then(|mut file| file.read_exact(&mut magic))
            .is_ok()
        && magic == *goblin::elf::header::ELFMAG
}

/// With the reason to refuse it, if llvm-bolt wrote it.
fn old_build(
    arguments: &Arguments,
    binary: Option<Binary>,
    session: &Session,
) -> anyhow::Result<(ProfiledBuild, Option<anyhow::Error>)> {
    let old = arguments.old.display();
    let Some(binary) = binary else {
        let text = std::fs::read(&arguments.old).with_context(|| format!("cannot read {old}"))?;
        let build = session
            .time("profile", || ProfiledBuild::read(&text))
            .with_context(|| old.to_string())?;
        ensure!(
            !arguments.profile.is_given(),
            "{old} holds its own counts, so --profile has no use"
        );
        return Ok((build, None));
    };
    ensure!(
        arguments.profile.is_given(),
        "{old} is a binary, so its profile is needed: give --profile FILE"
    );
    let context = ManuallyDrop::into_inner(session.analyze(&binary)?);
    let profile = arguments
        .profile
        .read(&context, session)?
        .expect("a profile is given");
    let build = session.time("hash", || ProfiledBuild::new(&context, &profile));
    Ok((build, refuse_optimised(&context).err().map(Into::into)))
}
