//! Program headers, which also stand in for a missing section table.

use goblin::elf::dynamic as dt;
use goblin::elf::header::Header;
use goblin::elf::program_header::{self as ph, ProgramHeader};
use goblin::elf::section_header as sh;

use super::headers::{ELF64, file_range};
use super::{DynamicEntry, LoadFailure, Section, dynamic};

/// One program header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment<'a> {
    /// A `PT_` constant.
    pub kind: u32,
    /// `PF_` bits.
    pub flags: u32,
    /// Its link-time address.
    pub address: u64,
    /// Its size in memory.
    pub size: u64,
    /// Its offset in the file.
    pub offset: u64,
    /// Its size in the file.
    pub file_size: u64,
    /// What its address and offset agree in.
    pub alignment: u64,
    /// Its contents; empty if the file ends before they do.
    pub bytes: &'a [u8],
}

impl Segment<'_> {
    /// Whether it is a `PT_LOAD`.
    pub fn is_loaded(&self) -> bool {
        self.kind == ph::PT_LOAD
    }

    /// Whether it is loaded, and can be executed.
    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.flags & ph::PF_X != 0
    }

    /// Whether it is mapped for writing.
    pub fn is_writable(&self) -> bool {
        self.flags & ph::PF_W != 0
    }

    /// Whether `address` is in it.
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }
}

pub(super) fn parse<'a>(file: &'a [u8], header: &Header) -> Result<Vec<Segment<'a>>, LoadFailure> {
    let table = ProgramHeader::parse(file, header.e_phoff as usize, header.e_phnum.into(), ELF64)
        .map_err(|_| LoadFailure::Truncated("program headers"))?;
    let segment = |raw: ProgramHeader| Segment {
        kind: raw.p_type,
        flags: raw.p_flags,
        address: raw.p_vaddr,
        size: raw.p_memsz,
        offset: raw.p_offset,
        file_size: raw.p_filesz,
        alignment: raw.p_align,
        bytes: file_range(file, raw.p_offset, raw.p_filesz).unwrap_or_default(),
    };
    Ok(table.into_iter().map(segment).collect())
}

/// The file offset of `address`, and the bytes that the loader maps from there to the segment's end.
pub(super) fn mapped<'a>(segments: &[Segment<'a>], address: u64) -> Option<(u64, &'a [u8])> {
    let segment = segments
        .iter()
        .rfind(|s| s.is_loaded() && s.contains(address))?;
    let within = address.wrapping_sub(segment.address);
    let rest = segment
        .bytes
        .get(within as usize..)
        .filter(|rest| !rest.is_empty())?;
    Some((segment.offset + within, rest))
}

pub(super) fn as_sections<'a>(
    file: &'a [u8],
    segments: &[Segment<'a>],
    dynamic: &[DynamicEntry],
) -> Result<Vec<Section<'a>>, LoadFailure> {
    let mut sections = vec![Section::default()];
    let mut room = 4 * file.len();
    for segment in segments {
        let code = if segment.is_code() {
            sh::SHF_EXECINSTR
        } else {
            0
        };
        let write = if segment.is_writable() {
            sh::SHF_WRITE
        } else {
            0
        };
        let (name, kind, flags): (&[u8], _, _) = match segment.kind {
            ph::PT_LOAD => (b"", sh::SHT_PROGBITS, sh::SHF_ALLOC | code | write),
            ph::PT_GNU_EH_FRAME => (b".eh_frame_hdr", sh::SHT_PROGBITS, 0),
            ph::PT_NOTE => (b"", sh::SHT_NOTE, 0),
            _ => continue,
        };
        if segment.bytes.len() as u64 != segment.file_size {
            return Err(LoadFailure::Truncated("segments"));
        }
        room = (room.checked_sub(segment.bytes.len()))
            .ok_or_else(|| LoadFailure::Damaged("its segments overlap".into()))?;
        sections.push(Section {
            name,
            address: segment.address,
            size: segment.file_size,
            offset: segment.offset,
            bytes: segment.bytes,
            kind,
            flags: flags.into(),
            link: 0,
        });
    }
    add_dynamic_tables(segments, dynamic, &mut sections);
    Ok(sections)
}

fn add_dynamic_tables<'a>(
    segments: &[Segment<'a>],
    dynamic: &[DynamicEntry],
    sections: &mut Vec<Section<'a>>,
) {
    let value = |tag| dynamic::value(dynamic, tag);
    // No tag gives the size of some tables: each runs up to whichever table comes next.
    let neighbours = [
        dt::DT_STRTAB,
        dt::DT_VERSYM,
        dt::DT_VERNEED,
        dt::DT_VERDEF,
        dt::DT_GNU_HASH,
        dt::DT_HASH,
    ];
    let link = sections.len() as u32;
    for (kind, tag, size_tag) in [
        (sh::SHT_STRTAB, dt::DT_STRTAB, Some(dt::DT_STRSZ)),
        (sh::SHT_DYNSYM, dt::DT_SYMTAB, None),
        (sh::SHT_GNU_VERSYM, dt::DT_VERSYM, None),
        (sh::SHT_GNU_VERNEED, dt::DT_VERNEED, None),
        (sh::SHT_GNU_VERDEF, dt::DT_VERDEF, None),
        (
            sh::SHT_INIT_ARRAY,
            dt::DT_INIT_ARRAY,
            Some(dt::DT_INIT_ARRAYSZ),
        ),
        (
            sh::SHT_FINI_ARRAY,
            dt::DT_FINI_ARRAY,
            Some(dt::DT_FINI_ARRAYSZ),
        ),
    ] {
        let address = value(tag).unwrap_or(0);
        let (offset, rest) = value(tag)
            .and_then(|at| mapped(segments, at))
            .unwrap_or_default();
        let size = match size_tag {
            Some(tag) => value(tag).unwrap_or(0),
            None => (neighbours.into_iter().filter_map(value))
                .filter_map(|next| next.checked_sub(address).filter(|&size| size > 0))
                .fold(rest.len() as u64, u64::min),
        };
        let bytes = file_range(rest, 0, size).unwrap_or_default();
        let (name, size, flags) = (b"", bytes.len() as u64, 0);
        sections.push(Section {
            name,
            address,
            size,
            offset,
            bytes,
            kind,
            flags,
            link,
        });
    }
}
