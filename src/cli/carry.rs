//! `boltlite match`

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;

use super::{Session, Status, input, output, profile};
use crate::binary::elf::Binary;
use crate::profile::stale::ProfiledBuild;
use crate::report;

/// Carry a profile of an old build to a new one, as fdata that llvm-bolt takes for fresh
#[derive(Args)]
#[command(
    after_help = "Examples:\n  boltlite match old/app new/app --profile old.fdata -o new.fdata\n  boltlite match app.blp new/app -o new.fdata"
)]
pub(super) struct Arguments {
    /// The build that was profiled, or what `hash --profile` stored of it
    old: PathBuf,
    /// The build that needs a profile
    new: PathBuf,
    /// The profile of OLD, fdata or YAML; not needed with a stored OLD
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Where to write the profile of NEW
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also write what was carried, inferred and lost to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let Arguments {
        old,
        new,
        output,
        report,
        ..
    } = arguments;
    let binary = Binary::open(new)?;
    let old_binary = is_elf(old).then(|| Binary::open(old)).transpose()?;
    let mut inputs: Vec<&Path> = old_binary
        .iter()
        .chain([&binary])
        .flat_map(input::files_of)
        .collect();
    inputs.extend(
        [Some(old.as_path()), arguments.profile.as_deref()]
            .into_iter()
            .flatten(),
    );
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
    let build = old_build(arguments, old_binary.as_ref(), session)?;
    bar.set_message("pairing functions");
    let context = session.analyze(&binary)?;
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
    // The process is about to end, and freeing these piece by piece takes a while.
    std::mem::forget((build, context));

    output::write_to(Some(output), &inputs, |out| out.write_all(&carried.fdata))?;
    if let Some(path) = report {
        output::write_to(Some(path), &inputs, |out| {
            report::carried::write_json(out, &carried.summary)
        })?;
    }
    // The summary must not end up inside a file that was sent to standard output.
    if ![Some(output), report.as_ref()]
        .into_iter()
        .flatten()
        .any(|path| output::is_stdout(path))
    {
        session.print_styled(|out| report::carried::write_text(out, &carried.summary))?;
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

fn old_build(
    arguments: &Arguments,
    binary: Option<&Binary>,
    session: &Session,
) -> anyhow::Result<ProfiledBuild> {
    let old = arguments.old.display();
    let Some(binary) = binary else {
        let text = std::fs::read(&arguments.old).with_context(|| format!("cannot read {old}"))?;
        let build = session
            .time("profile", || ProfiledBuild::read(&text))
            .with_context(|| old.to_string())?;
        ensure!(
            arguments.profile.is_none(),
            "{old} holds its own counts, so --profile has no use"
        );
        return Ok(build);
    };
    let path = arguments.profile.as_deref().with_context(|| {
        format!("{old} is a binary, so its profile is needed: give --profile FILE")
    })?;
    let context = session.analyze(binary)?;
    let profile = profile::read(path, &context, session)?;
    Ok(session.time("hash", || ProfiledBuild::new(&context, &profile)))
}
