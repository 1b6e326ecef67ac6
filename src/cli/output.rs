//! Where results go. A file is written whole or not at all, and never over an input.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use rustix::fs::{AtFlags, CWD, linkat};

const STDOUT: &str = "/dev/stdout";
const STDERR: &str = "/dev/stderr";
/// As in Linux.
const MAX_LINKS: usize = 40;

/// Marks an error of standard output, the only stream whose reader may stop early.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the output")]
pub(super) struct StdoutFailed;

/// Buffered in front of the dynamic call, so that small writes stay cheap.
pub(super) type Sink<'s> = BufWriter<&'s mut dyn Write>;

/// Runs `write` on the file at `path`, or on standard output for `-` or no path.
pub(super) fn write_to(
    path: Option<&Path>,
    inputs: &[&Path],
    write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>,
) -> anyhow::Result<()> {
    match path {
        Some(path) => stage(path, inputs, write)?.commit(),
        None => print(write),
    }
}

/// Runs `write` on standard output.
pub(super) fn print(write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>) -> anyhow::Result<()> {
    buffered(&mut io::stdout().lock(), write).context(StdoutFailed)
}

pub(super) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<io::Error>();
    error.is::<StdoutFailed>() && cause.is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}

/// A gate such as `--deny warnings a b | head` must still judge every file, and fail.
pub(super) fn unless_closed(written: anyhow::Result<()>) -> anyhow::Result<()> {
    match written {
        Err(error) if is_closed_pipe(&error) => Ok(()),
        other => other,
    }
}

/// Fails as `write_to` would for an input, a folder or a missing folder, without writing.
pub(super) fn check(path: &Path, inputs: &[&Path]) -> anyhow::Result<()> {
    Destination::of(path, inputs).with_context(|| cannot_write(path))?;
    Ok(())
}

/// Whether two outputs go to one file, which need not exist yet.
pub(super) fn are_one_file(a: &Path, b: &Path) -> bool {
    is_same(meant(a), meant(b))
}

pub(super) fn is_stdout(output: &Path) -> bool {
    are_one_file(output, Path::new(STDOUT))
}

/// An output that is complete. If it is a file, that is as it was until `commit`.
#[must_use]
pub(super) struct Staged {
    /// The draft has no name, so that it goes with the process, however that ends.
    replacement: Option<(File, PathBuf)>,
}

/// The first half of `write_to`, for a command that writes all of its files or none.
pub(super) fn stage(
    path: &Path,
    inputs: &[&Path],
    write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>,
) -> anyhow::Result<Staged> {
    let attempt = || {
        match Destination::of(path, inputs)? {
            Destination::Stdout => unless_closed(print(write))?,
            Destination::Descriptor(number) => {
                // SAFETY: it was just seen to be open, and nothing here closes what it inherits.
                let inherited = unsafe { BorrowedFd::borrow_raw(number) };
                buffered(&mut File::from(inherited.try_clone_to_owned()?), write)?;
            }
            Destination::Stream(path) => {
                buffered(&mut File::options().append(true).open(path)?, write)?;
            }
            Destination::File(path) => {
                let mut draft = tempfile::tempfile_in(folder_of(&path))?;
                buffered(&mut draft, write)?;
                return Ok(Some((draft, path)));
            }
        }
        anyhow::Ok(None)
    };
    let replacement = attempt().with_context(|| cannot_write(path))?;
    Ok(Staged { replacement })
}

impl Staged {
    pub fn commit(self) -> anyhow::Result<()> {
        let Some((draft, path)) = self.replacement else {
            return Ok(());
        };
        replace(&path, draft).with_context(|| cannot_write(&path))
    }
}

fn replace(path: &Path, mut draft: File) -> io::Result<()> {
    let nameless = format!("/proc/self/fd/{}", draft.as_raw_fd());
    let mut builder = tempfile::Builder::new();
    let named = builder
        .prefix(".boltlite-")
        .make_in(folder_of(path), |name| {
            // Not every file system can give a name to a file that has none.
            if linkat(CWD, &nameless, CWD, name, AtFlags::SYMLINK_FOLLOW).is_err() {
                let mut copy = File::create_new(name)?;
                let copied = draft
                    .rewind()
                    .and_then(|()| io::copy(&mut draft, &mut copy));
                copied.inspect_err(|_| drop(fs::remove_file(name)))?;
            }
            Ok(())
        })?;
    if let Ok(earlier) = fs::metadata(path) {
        fs::set_permissions(named.path(), earlier.permissions())?;
    }
    named.persist(path).map_err(|failure| failure.error)
}

/// Only a `File` is replaced. Replacing what is behind a descriptor would lose what `>>` was to keep.
enum Destination {
    Stdout,
    /// One that this process was started with.
    Descriptor(RawFd),
    /// A device, a pipe, or a descriptor of another process.
    Stream(PathBuf),
    File(PathBuf),
}

impl Destination {
    fn of(path: &Path, inputs: &[&Path]) -> anyhow::Result<Self> {
        let path = meant(path);
        let is_input = inputs.iter().any(|input| is_same(path, input));
        ensure!(!is_input, "it is an input");
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let is_folder = existing.as_ref().is_some_and(fs::Metadata::is_dir);
        ensure!(!is_folder, "it is a directory");
        if is_stdout(path) {
            return Ok(Self::Stdout);
        } else if is_same(path, Path::new(STDERR)) {
            return Ok(Self::Descriptor(io::stderr().as_raw_fd()));
        }
        let path = follow_links(path)?;
        Ok(match (descriptor(&path), existing) {
            (Some(_), None) => bail!("that descriptor is not open"),
            (Some(number), _) if path.starts_with(fs::canonicalize("/proc/self")?) => {
                Self::Descriptor(number)
            }
            (Some(_), _) => Self::Stream(path),
            (None, Some(existing)) if !existing.is_file() => Self::Stream(path),
            (None, _) => Self::File(path),
        })
    }
}

/// Where symbolic links lead, so that they stay links. Their target need not exist yet.
fn follow_links(path: &Path) -> anyhow::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let ends_as_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let name = path.file_name().filter(|_| !ends_as_folder);
        let (name, folder) = (name.context("it names a directory")?, folder_of(&path));
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        path = folder.canonicalize()?.join(name);
        match fs::read_link(&path) {
            Ok(target) if descriptor(&path).is_none() => path = folder_of(&path).join(target),
            _ => break,
        }
    }
    Ok(path)
}

/// The `N` of `/proc/PID/fd/N`.
fn descriptor(path: &Path) -> Option<RawFd> {
    let is_listed = path.starts_with("/proc") && folder_of(path).ends_with("fd");
    path.file_name()?
        .to_str()?
        .parse()
        .ok()
        .filter(|_| is_listed)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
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
    let place = |path: &Path| follow_links(path).unwrap_or_else(|_| path.to_owned());
    match (identity(a), identity(b)) {
        (None, None) => place(a) == place(b),
        (a, b) => a == b,
    }
}

fn buffered(
    target: &mut dyn Write,
    write: impl FnOnce(&mut Sink<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut sink = BufWriter::with_capacity(1 << 16, target);
    write(&mut sink)?;
    sink.flush()
}
