//! Finds the other files that hold a binary's DWARF: the supplement that `dwz` shares between
//! binaries, and the package or `.dwo` files of split DWARF.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{DwoId, Reader as _, SectionId, UnitType};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::sections::{DwarfError, Reader, SectionName, Sections, describing};
use crate::binary::elf::{Binary, Image, Section, build_id, debug_section, with_sections};
use crate::symbols::names::printable;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub(crate) struct DebugFiles<'a> {
    pub(super) main: Sections<'a>,
    pub(super) supplement: Option<Sections<'static>>,
    pub(super) package: Option<Sections<'static>>,
    pub(super) split: FxHashMap<DwoId, Sections<'static>>,
    /// Why files could not be read.
    pub(super) missing: Vec<String>,
}

impl<'a> DebugFiles<'a> {
    pub fn open(binary: &Binary, image: &Image<'a>) -> Result<Self, DwarfError> {
        let mut files = Self {
            main: Sections::load(describing(image), |id| Some(id.name()))?,
            supplement: None,
            package: None,
            split: FxHashMap::default(),
            missing: Vec::new(),
        };
        let owners = binary.debug_path().into_iter().chain([binary.path()]);
        let owners: Vec<_> = owners.filter_map(|path| path.canonicalize().ok()).collect();
        if let Some((name, id)) = supplement_link(describing(image)) {
            match open_supplement(&owners, as_path(&name), &id) {
                Ok(sections) => files.supplement = Some(sections),
                Err(cause) => files.missing.push(cause),
            }
        }
        files.open_split(&owners);
        Ok(files)
    }

    fn open_split(&mut self, owners: &[PathBuf]) {
        let mut skeletons = skeletons(&self.main);
        if skeletons.is_empty() {
            return;
        }
        let packages = owners.iter().map(|owner| {
            let mut name = owner.clone().into_os_string();
            name.push(".dwp");
            PathBuf::from(name)
        });
        self.package = open_first(packages, SectionId::dwo_name, |_| true).and_then(Result::ok);
        // A package of an older build lacks some units, and their own files may still be there.
        if let Some(Ok(package)) = self.package.as_ref().map(Sections::package) {
            skeletons.retain(|(id, _)| package.cu_index.find(id.0).is_none());
        }
        let open = |(id, path): (DwoId, PathBuf)| {
            let candidates = std::iter::once(path.clone()).chain(beside(owners, &path));
            let found = open_first(candidates, SectionId::dwo_name, |_| true);
            let missing = || Err(not_found("split DWARF", &path));
            (id, found.unwrap_or_else(missing))
        };
        for (id, file) in skeletons.into_par_iter().map(open).collect::<Vec<_>>() {
            match file {
                Ok(sections) => _ = self.split.insert(id, sections),
                Err(cause) => self.missing.push(cause),
            }
        }
    }
}

/// The units whose entries are in another file, with the path at which the compiler wrote it.
fn skeletons(main: &Sections<'_>) -> Vec<(DwoId, PathBuf)> {
    let dwarf = main.dwarf();
    let has_address_table = !main.get(SectionId::DebugAddr).is_empty();
    let mut headers = dwarf.units();
    let skeleton = |header: gimli::UnitHeader<_>| {
        let may_be = matches!(header.type_(), UnitType::Skeleton(_))
            || header.version() < 5 && has_address_table;
        let unit = may_be.then(|| dwarf.unit(header).ok())??;
        let name = dwarf.attr_string(&unit, unit.dwo_name().ok()??).ok()?;
        let folder = unit.comp_dir.map_or(&[][..], |folder| folder.slice());
        Some((unit.dwo_id?, as_path(folder).join(as_path(&name))))
    };
    std::iter::from_fn(|| headers.next().ok()?)
        .filter_map(skeleton)
        .collect()
}

/// The name of the supplement and what identifies it, in GNU's form or that of DWARF 5.
fn supplement_link(sections: &[Section<'_>]) -> Option<(Vec<u8>, Vec<u8>)> {
    let (gnu, standard) = (".gnu_debugaltlink", ".debug_sup");
    let is_gnu = sections.iter().any(|section| section.is_debug(gnu));
    let bytes = debug_section(sections, if is_gnu { gnu } else { standard })?.ok()?;
    let mut link = Reader::new(&bytes, gimli::LittleEndian);
    // The standard form starts with a version and a flag, and gives the length of its checksum.
    link.skip(if is_gnu { 0 } else { 3 }).ok()?;
    let name = link.read_null_terminated_slice().ok()?;
    if !is_gnu {
        link.read_uleb128().ok()?;
    }
    Some((name.to_vec(), link.to_vec()))
}

fn open_supplement(
    owners: &[PathBuf],
    name: &Path,
    id: &[u8],
) -> Result<Sections<'static>, String> {
    let folders = owners.iter().flat_map(|owner| owner.ancestors().skip(1));
    // A debug package may have been unpacked under any folder.
    let unpacked = name.strip_prefix("/").into_iter();
    let unpacked = unpacked.flat_map(|name| folders.clone().map(move |root| root.join(name)));
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let by_id = (hex.split_at_checked(2))
        .map(|(first, rest)| format!("{SYSTEM_FOLDER}/.build-id/{first}/{rest}.debug").into());
    let named = owners.iter().filter_map(|it| Some(it.parent()?.join(name)));
    let candidates = named
        .chain(unpacked)
        .chain(by_id)
        .chain(beside(owners, name));
    let fits = |sections: &[Section<'_>]| {
        build_id(sections) == Some(id) || supplement_link(sections).is_some_and(|own| own.1 == id)
    };
    open_first(candidates, |id| Some(id.name()), fits)
        .unwrap_or_else(|| Err(not_found("this build's DWARF supplement", name)))
}

/// `None` if no candidate exists and fits.
fn open_first(
    candidates: impl Iterator<Item = PathBuf>,
    name: SectionName,
    fits: impl Fn(&[Section<'_>]) -> bool,
) -> Option<Result<Sections<'static>, String>> {
    candidates.filter(|path| path.is_file()).find_map(|path| {
        let read = |sections: &[Section<'_>]| {
            let loaded = fits(sections).then(|| Sections::load(sections, name))?;
            let loaded = loaded.map(Sections::into_owned);
            Some(loaded.map_err(|error| format!("{}: {error}", shown(&path))))
        };
        with_sections(&path, read).unwrap_or_else(|error| Some(Err(error.to_string())))
    })
}

/// Where a file is if it was moved along with its owner.
fn beside(owners: &[PathBuf], file: &Path) -> impl Iterator<Item = PathBuf> {
    (owners.iter()).filter_map(|owner| Some(owner.with_file_name(file.file_name()?)))
}

fn not_found(what: &str, path: &Path) -> String {
    format!("cannot find {what} {}", shown(path))
}

fn shown(path: &Path) -> String {
    printable(path.as_os_str().as_bytes()).into_owned()
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
