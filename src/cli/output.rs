//! Where results go. A file is written whole or not at all, and never over an input.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

const STDOUT: &str = "/dev/stdout";
pub(super) const STDOUT_FAILED: &str = "cannot write the output";

/// Buffered in front of the dynamic call, so that small writes stay cheap.
pub(super) type Sink<'s> = BufWriter<&'s mut dyn Write>;

/// Runs `write` on the file at `path`, or on standard output for `-` or no path.
pub(super) fn write_to(
    path: Option<&Path>,
    inputs: &[&Path],
    write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>,
) -> anyhow::Result<()> {
    match path {
        Some(path) => write_file(path, inputs, write)
            .with_context(|| format!("cannot write {}", path.display())),
        None => print(write),
    }
}

/// Runs `write` on standard output.
pub(super) fn print(write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>) -> anyhow::Result<()> {
    buffered(&mut io::stdout().lock(), write).context(STDOUT_FAILED)
}

pub(super) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// A gate such as `--deny warnings a b | head` must still judge every file, and fail.
pub(super) fn unless_closed(written: anyhow::Result<()>) -> anyhow::Result<()> {
    written.or_else(|error| {
        if is_closed_pipe(&error) {
            Ok(())
        } else {
            Err(error)
        }
    })
}

/// Fails as `write_to` would for an input or a missing folder, without writing.
pub(super) fn check(path: &Path, inputs: &[&Path]) -> anyhow::Result<()> {
    destination(path, inputs).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

/// Whether two outputs go to one file, which need not exist yet.
pub(super) fn are_one_file(a: &Path, b: &Path) -> bool {
    is_same(meant(a), meant(b))
}

pub(super) fn is_stdout(output: &Path) -> bool {
    are_one_file(output, Path::new(STDOUT))
}

fn meant(output: &Path) -> &Path {
    if output.as_os_str() == "-" {
        Path::new(STDOUT)
    } else {
        output
    }
}

fn is_same(a: &Path, b: &Path) -> bool {
    let identity = |path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
    match (identity(a), identity(b)) {
        (None, None) => std::path::absolute(a).ok() == std::path::absolute(b).ok(),
        (a, b) => a == b,
    }
}

fn destination(path: &Path, inputs: &[&Path]) -> anyhow::Result<PathBuf> {
    let path = meant(path);
    ensure!(
        !inputs.iter().any(|input| is_same(path, input)),
        "it is an input"
    );
    // A symbolic link stays one.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().context("it has no folder")?;
    ensure!(folder.is_dir(), "there is no folder {}", folder.display());
    Ok(path)
}

fn buffered(
    target: &mut dyn Write,
    write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut sink = BufWriter::with_capacity(1 << 16, target);
    write(&mut sink)?;
    sink.flush()
}

fn write_file(
    path: &Path,
    inputs: &[&Path],
    write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>,
) -> anyhow::Result<()> {
    let path = destination(path, inputs)?;
    // Replacing the file behind it would lose what `>>` was to keep.
    if is_stdout(&path) {
        return Ok(buffered(&mut io::stdout().lock(), write)?);
    }
    let existing = fs::metadata(&path).ok();
    // A device or a pipe must not be replaced by a file.
    if existing.as_ref().is_some_and(|it| !it.is_file()) {
        return Ok(buffered(&mut File::create(path)?, write)?);
    }
    let folder = path.parent().context("it has no folder")?;
    let mut draft = tempfile::Builder::new()
        .prefix(".boltlite-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    buffered(draft.as_file_mut(), write)?;
    draft.persist(&path).map_err(|failure| failure.error)?;
    Ok(())
}
