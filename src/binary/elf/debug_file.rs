//! Finds the separate debug file of a binary, and makes sure that it is of the same build.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use goblin::elf::section_header as sh;

use super::binary::Contents;
use super::headers::{Headers, string_at, word};
use super::{LoadError, LoadFailure};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// The first installed debug file that fits. One of another build is named in the log.
pub(super) fn search(binary: &Path, headers: &Headers<'_>) -> Option<Contents> {
    let has_dwarf = headers.sections.iter().any(|s| s.is_debug(".debug_info"));
    if headers.of_kind(sh::SHT_SYMTAB).is_some() && has_dwarf {
        return None;
    }
    let binary = binary.canonicalize().ok()?;
    let mut candidates = candidates(&binary, headers);
    candidates.retain(|path| path.is_file() && *path != binary);
    candidates.iter().find_map(|path| {
        open(path, &binary, headers)
            .inspect_err(|error| log::warn!("{error}; not using it"))
            .ok()
    })
}

pub(super) fn open(
    path: &Path,
    binary: &Path,
    headers: &Headers<'_>,
) -> Result<Contents, LoadError> {
    let debug = Contents::map(path)?;
    let own = debug.headers()?;
    let same_build = match (headers.build_id(), own.build_id(), debug_link(headers)) {
        (Some(wanted), Some(found), _) => wanted == found,
        (_, _, Some((_, checksum))) => crc32fast::hash(&debug.bytes) == checksum,
        _ => code_layout(headers) == code_layout(&own),
    };
    if !same_build || own.architecture != headers.architecture {
        return Err(LoadFailure::OtherBuild(binary.to_owned()).of(path));
    }
    log::info!("using the debug file {}", path.display());
    Ok(debug)
}

fn candidates(binary: &Path, headers: &Headers<'_>) -> Vec<PathBuf> {
    let system = Path::new(SYSTEM_FOLDER);
    let mut paths = Vec::new();
    if let Some([first, rest @ ..]) = headers.build_id() {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        paths.push(system.join(format!(".build-id/{first:02x}/{rest}.debug")));
    }
    if let (Some((name, _)), Some(folder)) = (debug_link(headers), binary.parent()) {
        let mirrored = system.join(folder.strip_prefix("/").unwrap_or(folder));
        paths.extend([
            folder.join(name),
            folder.join(".debug").join(name),
            mirrored.join(name),
        ]);
    }
    paths
}

/// The file name and checksum in `.gnu_debuglink`.
fn debug_link<'a>(headers: &Headers<'a>) -> Option<(&'a OsStr, u32)> {
    let bytes = headers.section(".gnu_debuglink")?.bytes;
    let name = string_at(bytes, 0);
    let checksum = word(bytes, (name.len() + 1).next_multiple_of(4))?;
    Some((Path::new(OsStr::from_bytes(name)).file_name()?, checksum))
}

fn code_layout(headers: &Headers<'_>) -> Vec<(u64, u64)> {
    let code = headers
        .sections
        .iter()
        .filter(|section| section.has(sh::SHF_EXECINSTR));
    code.map(|section| (section.address, section.size))
        .collect()
}

/// The ELF file in `.gnu_debugdata`, in which Fedora and Android keep the names of local functions.
pub(super) fn embedded(headers: &Headers<'_>) -> Option<Result<Vec<u8>, String>> {
    /// Symbol tables shrink about tenfold.
    const MAX_RATIO: u64 = 256;
    let packed = headers.section(".gnu_debugdata")?.bytes;
    let (mut bytes, limit) = (Vec::new(), MAX_RATIO * packed.len() as u64);
    let mut reader = lzma_rust2::XzReader::new(packed, false).take(limit);
    Some(match reader.read_to_end(&mut bytes) {
        Ok(size) if (size as u64) < limit => Ok(bytes),
        Ok(_) => Err(format!("it unpacks to over {MAX_RATIO} times its size")),
        Err(error) => Err(error.to_string()),
    })
}
