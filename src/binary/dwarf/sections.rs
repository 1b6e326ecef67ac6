//! Hands the DWARF sections of one file to gimli, decompressed.

use std::borrow::Cow;
use std::convert::Infallible;

use gimli::{Dwarf, DwarfPackage, EndianSlice, LittleEndian, SectionId};
use rayon::prelude::*;

use crate::binary::elf::{Image, Section, debug_section};

pub(crate) type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub(super) type SectionName = fn(SectionId) -> Option<&'static str>;

/// What it takes to read line tables.
const FOR_LINES: [SectionId; 9] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
];
/// What types and variables take besides. Name indexes and macros are never decompressed.
const FOR_TYPES: [SectionId; 5] = [
    SectionId::DebugTypes,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugCuIndex,
    SectionId::DebugTuIndex,
];

/// A DWARF section that cannot be decompressed.
#[derive(Debug, thiserror::Error)]
#[error("cannot decompress {section}: {cause}")]
pub struct DwarfError {
    section: &'static str,
    cause: String,
}

pub(crate) struct Sections<'a>(Vec<(SectionId, Cow<'a, [u8]>)>);

impl<'a> Sections<'a> {
    /// The line tables of the separate debug file or, if that has none, of the binary.
    pub fn of(image: &Image<'a>) -> Result<Self, DwarfError> {
        Self::only(&FOR_LINES, describing(image), |id| Some(id.name()))
    }

    /// All that is read. `name` is `SectionId::dwo_name` for a file of split DWARF.
    pub(super) fn load(sections: &[Section<'a>], name: SectionName) -> Result<Self, DwarfError> {
        Self::only(&[&FOR_LINES[..], &FOR_TYPES].concat(), sections, name)
    }

    fn only(
        ids: &[SectionId],
        sections: &[Section<'a>],
        name: SectionName,
    ) -> Result<Self, DwarfError> {
        let load = |&id: &SectionId| {
            let (section, mut whole) = (name(id)?, Cow::default());
            // In a `.dwo`, GCC gives each type unit a section of its own.
            for part in sections
                .chunks(1)
                .filter_map(|one| debug_section(one, section))
            {
                match part {
                    Ok(part) if <[u8]>::is_empty(&whole) => whole = part,
                    Ok(part) => whole.to_mut().extend_from_slice(&part),
                    Err(cause) => return Some(Err(DwarfError { section, cause })),
                }
            }
            Some(Ok((id, whole)))
        };
        // Gathered first, so that the error reported does not depend on the threads.
        let loaded: Vec<_> = ids.par_iter().with_max_len(1).filter_map(load).collect();
        loaded.into_iter().collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn into_owned(self) -> Sections<'static> {
        let owned = |(id, bytes): (_, Cow<'_, [u8]>)| (id, bytes.into_owned().into());
        Sections(self.0.into_iter().map(owned).collect())
    }

    pub(super) fn get(&self, wanted: SectionId) -> Reader<'_> {
        let found = self.0.iter().find(|(id, _)| *id == wanted);
        Reader::new(found.map_or(&[], |(_, bytes)| bytes), LittleEndian)
    }

    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(self.get(id)));
        dwarf
    }

    pub(super) fn package(&self) -> gimli::Result<DwarfPackage<Reader<'_>>> {
        DwarfPackage::load(|id| Ok(self.get(id)), Reader::new(&[], LittleEndian))
    }
}

/// The sections of the file that has the DWARF.
pub(super) fn describing<'i, 'a>(image: &'i Image<'a>) -> &'i [Section<'a>] {
    match (image.debug_sections.iter()).any(|section| section.is_debug(".debug_info")) {
        true => &image.debug_sections,
        false => &image.sections,
    }
}
