//! The file header and the section table, checked against the size of the file.

use std::ffi::CStr;

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::Elf;
use goblin::elf::header::{self, Header};
use goblin::elf::note::NT_GNU_BUILD_ID;
use goblin::elf::section_header::{self as sh, SectionHeader};

use super::{DynamicEntry, LoadFailure, Segment, dynamic, segments};

pub(super) const ELF64: Ctx = Ctx {
    container: Container::Big,
    le: Endian::Little,
};

/// The processors whose code can be analysed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Architecture {
    /// x86-64.
    X86_64,
    /// 64-bit Arm.
    AArch64,
}

impl std::fmt::Display for Architecture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::X86_64 => "x86-64",
            Self::AArch64 => "AArch64",
        })
    }
}

/// One section header. In a file without any, the segments stand in for them.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Section<'a> {
    /// Its name, which need not be UTF-8.
    pub name: &'a [u8],
    /// Its link-time address; zero unless it is loaded.
    pub address: u64,
    /// Its size in memory.
    pub size: u64,
    /// Its offset in the file.
    pub offset: u64,
    /// Its contents; empty where the file stores nothing.
    pub bytes: &'a [u8],
    /// An `SHT_` constant.
    pub kind: u32,
    /// `SHF_` bits.
    pub flags: u64,
    /// The index of a related section, such as the names of a symbol table.
    pub link: u32,
}

impl<'a> Section<'a> {
    pub(crate) fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }

    /// Whether it takes up addresses.
    pub fn is_loaded(&self) -> bool {
        // `.tbss` has an address but takes no room at it.
        self.has(sh::SHF_ALLOC) && !(self.has(sh::SHF_TLS) && self.kind == sh::SHT_NOBITS)
    }

    /// Whether it is loaded, and holds instructions.
    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.has(sh::SHF_EXECINSTR) && !self.bytes.is_empty()
    }

    /// Whether it holds stubs of the procedure linkage table.
    pub fn is_plt(&self) -> bool {
        self.is_code() && (self.name.starts_with(b".plt") || self.name == b".iplt")
    }

    /// The address after its last byte.
    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    /// Whether `address` is in it.
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }

    /// The contents of the first note in it that has this owner and type. goblin's reader of
    /// notes cannot be had without parsing, and perhaps refusing, the whole file.
    pub(crate) fn note(&self, owner: &[u8], kind: u32) -> Option<&'a [u8]> {
        let mut notes = self.bytes;
        loop {
            let (name_size, size) = (word(notes, 0)? as usize, word(notes, 4)? as usize);
            let contents = notes.get(12 + name_size.next_multiple_of(4)..)?;
            if word(notes, 8)? == kind && string_at(notes, 12) == owner {
                return contents.get(..size);
            }
            notes = contents.get(size.next_multiple_of(4)..)?;
        }
    }
}

/// What the headers of one linked ELF file say.
pub(super) struct Headers<'a> {
    pub file: &'a [u8],
    pub architecture: Architecture,
    pub is_position_independent: bool,
    pub entry: u64,
    /// In the order of the file, so that section indices apply.
    pub sections: Vec<Section<'a>>,
    pub segments: Vec<Segment<'a>>,
    pub dynamic: Vec<DynamicEntry>,
}

impl<'a> Headers<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, LoadFailure> {
        let header = file_header(file)?;
        let architecture = architecture(&header)?;
        match header.e_type {
            header::ET_EXEC | header::ET_DYN => {}
            header::ET_REL => return Err(LoadFailure::ObjectFile),
            other => return Err(LoadFailure::NotLinked(header::et_to_str(other))),
        }
        let segments = segments::parse(file, &header)?;
        let dynamic = dynamic::entries(&segments);
        let sections = if header.e_shoff == 0 {
            segments::as_sections(file, &segments, &dynamic)?
        } else {
            sections(file, &header)?
        };
        if sections.iter().any(|s| {
            s.address
                .checked_add(s.size)
                .is_none_or(|end| end > LAST_ADDRESS)
        }) {
            return Err(LoadFailure::Damaged(
                "a section runs past the last address".into(),
            ));
        }
        let is_position_independent = header.e_type == header::ET_DYN;
        Ok(Self {
            file,
            architecture,
            is_position_independent,
            entry: header.e_entry,
            sections,
            segments,
            dynamic,
        })
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        build_id(&self.sections)
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections
            .iter()
            .find(|section| section.name == name.as_bytes())
    }

    pub fn of_kind(&self, kind: u32) -> Option<&Section<'a>> {
        self.sections
            .iter()
            .find(|section| section.kind == kind && !section.bytes.is_empty())
    }
}

pub(crate) fn build_id<'a>(sections: &[Section<'a>]) -> Option<&'a [u8]> {
    let mut notes = sections.iter().filter(|s| s.kind == sh::SHT_NOTE);
    notes.find_map(|section| section.note(b"GNU", NT_GNU_BUILD_ID))
}

/// The sections of a file of any type and machine, such as a `.dwo`.
pub(super) fn bare_sections(file: &[u8]) -> Result<Vec<Section<'_>>, LoadFailure> {
    sections(file, &file_header(file)?)
}

/// Leaves room to add an instruction's length to any loaded address.
const LAST_ADDRESS: u64 = u64::MAX - 0xfff;

/// The string at `offset` of a string table; empty if the table has none there.
pub(super) fn string_at(table: &[u8], offset: usize) -> &[u8] {
    let rest = table.get(offset..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(0)]
}

pub(super) fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub(super) fn file_range(file: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    file.get(offset as usize..)?.get(..size as usize)
}

fn file_header(file: &[u8]) -> Result<Header, LoadFailure> {
    if file.starts_with(header::ELFMAG) {
        return Elf::parse_header(file).map_err(|error| match file.len() {
            ..64 => LoadFailure::Truncated("header"),
            _ => LoadFailure::Damaged(error.to_string()),
        });
    }
    let opening = &file[..file.len().min(1024)];
    let has_command = |command: &&str| memchr::memmem::find(opening, command.as_bytes()).is_some();
    Err(if file.is_empty() {
        LoadFailure::Empty
    } else if file.starts_with(b"!<arch>") || file.starts_with(b"!<thin>") {
        LoadFailure::Archive
    } else if CStr::from_bytes_until_nul(opening).is_err()
        && ["GROUP (", "GROUP(", "INPUT (", "INPUT(", "OUTPUT_FORMAT"]
            .iter()
            .any(has_command)
    {
        LoadFailure::LinkerScript
    } else {
        LoadFailure::NotElf
    })
}

fn architecture(header: &Header) -> Result<Architecture, LoadFailure> {
    let is_64_bit = header.e_ident[header::EI_CLASS] == header::ELFCLASS64;
    let is_little = header.e_ident[header::EI_DATA] == header::ELFDATA2LSB;
    match header.e_machine {
        header::EM_X86_64 if is_64_bit && is_little => Ok(Architecture::X86_64),
        header::EM_AARCH64 if is_64_bit && is_little => Ok(Architecture::AArch64),
        machine => Err(LoadFailure::Architecture(format!(
            "{} ({}-bit, {}-endian)",
            header::machine_to_str(machine),
            if is_64_bit { 64 } else { 32 },
            if is_little { "little" } else { "big" },
        ))),
    }
}

fn sections<'a>(file: &'a [u8], header: &Header) -> Result<Vec<Section<'a>>, LoadFailure> {
    let table = SectionHeader::parse(file, header.e_shoff as usize, header.e_shnum.into(), ELF64)
        .map_err(|_| LoadFailure::Truncated("section headers"))?;
    let names_index = match u32::from(header.e_shstrndx) {
        sh::SHN_XINDEX => table.first().map_or(0, |first| first.sh_link),
        index => index,
    };
    let contents = |raw: &SectionHeader| match raw.sh_type {
        sh::SHT_NOBITS | sh::SHT_NULL => Ok(&[][..]),
        _ => file_range(file, raw.sh_offset, raw.sh_size).ok_or(LoadFailure::Truncated("sections")),
    };
    let names = table
        .get(names_index as usize)
        .map(contents)
        .transpose()?
        .unwrap_or_default();
    let section = |raw: &SectionHeader| {
        Ok(Section {
            name: string_at(names, raw.sh_name),
            address: raw.sh_addr,
            size: raw.sh_size,
            offset: raw.sh_offset,
            bytes: contents(raw)?,
            kind: raw.sh_type,
            flags: raw.sh_flags,
            link: raw.sh_link,
        })
    };
    let sections = table
        .iter()
        .map(section)
        .collect::<Result<Vec<_>, LoadFailure>>()?;
    // Sections that share bytes would make a small file cost as much as a huge one.
    let loaded: usize = sections
        .iter()
        .filter(|s| s.is_loaded())
        .map(|s| s.bytes.len())
        .sum();
    if loaded > 2 * file.len() {
        return Err(LoadFailure::Damaged("its sections overlap".into()));
    }
    Ok(sections)
}
