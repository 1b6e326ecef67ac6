//! Stands in for a missing section table with what the loader itself reads.

use goblin::elf::dynamic::{self, Dynamic};
use goblin::elf::program_header::{PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE, ProgramHeader};
use goblin::elf::section_header as sh;

use super::headers::{ELF64, file_range};
use super::relocations::{DT_RELR, DT_RELRSZ, SHT_RELR};
use super::{LoadFailure, Section};

pub(super) fn as_sections<'a>(
    file: &'a [u8],
    segments: &[ProgramHeader],
) -> Result<Vec<Section<'a>>, LoadFailure> {
    let mut sections = vec![Section::default()];
    let mut room = 4 * file.len();
    for segment in segments {
        let code = if segment.is_executable() {
            sh::SHF_EXECINSTR
        } else {
            0
        };
        let write = if segment.is_write() { sh::SHF_WRITE } else { 0 };
        let (name, kind, flags): (&[u8], _, _) = match segment.p_type {
            PT_LOAD => (b"", sh::SHT_PROGBITS, sh::SHF_ALLOC | code | write),
            PT_GNU_EH_FRAME => (b".eh_frame_hdr", sh::SHT_PROGBITS, 0),
            PT_NOTE => (b"", sh::SHT_NOTE, 0),
            _ => continue,
        };
        let bytes = file_range(file, segment.p_offset, segment.p_filesz)
            .ok_or(LoadFailure::Truncated("segments"))?;
        room = room
            .checked_sub(bytes.len())
            .ok_or_else(|| LoadFailure::Damaged("its segments overlap".into()))?;
        let (address, size) = (segment.p_vaddr, segment.p_filesz);
        sections.push(Section {
            name,
            address,
            size,
            bytes,
            kind,
            flags: flags.into(),
            link: 0,
        });
    }
    if let Ok(Some(dynamic)) = Dynamic::parse(file, segments, ELF64) {
        add_dynamic_tables(&dynamic, &mut sections);
    }
    Ok(sections)
}

fn add_dynamic_tables(dynamic: &Dynamic, sections: &mut Vec<Section<'_>>) {
    let tag = |tag| {
        dynamic
            .dyns
            .iter()
            .find(|entry| entry.d_tag == tag)
            .map(|entry| entry.d_val)
    };
    let (symbols, strings) = (tag(dynamic::DT_SYMTAB), tag(dynamic::DT_STRTAB));
    // No tag gives the symbol table's size: it runs up to whichever table comes next.
    let followers = [
        dynamic::DT_STRTAB,
        dynamic::DT_VERSYM,
        dynamic::DT_GNU_HASH,
        dynamic::DT_HASH,
    ];
    let next = followers
        .into_iter()
        .filter_map(tag)
        .filter(|&next| Some(next) > symbols)
        .min();
    let symbols_size = symbols.zip(next).map(|(start, end)| end - start);
    let link = sections.len() as u32;
    for (kind, address, size) in [
        (sh::SHT_STRTAB, strings, tag(dynamic::DT_STRSZ)),
        (sh::SHT_DYNSYM, symbols, symbols_size),
        (sh::SHT_RELA, tag(dynamic::DT_RELA), tag(dynamic::DT_RELASZ)),
        (
            sh::SHT_RELA,
            tag(dynamic::DT_JMPREL),
            tag(dynamic::DT_PLTRELSZ),
        ),
        (SHT_RELR, tag(DT_RELR), tag(DT_RELRSZ)),
        (
            sh::SHT_INIT_ARRAY,
            tag(dynamic::DT_INIT_ARRAY),
            tag(dynamic::DT_INIT_ARRAYSZ),
        ),
        (
            sh::SHT_FINI_ARRAY,
            tag(dynamic::DT_FINI_ARRAY),
            tag(dynamic::DT_FINI_ARRAYSZ),
        ),
    ] {
        let (address, size) = (address.unwrap_or(0), size.unwrap_or(0));
        let holder = sections
            .iter()
            .find(|s| s.is_loaded() && s.contains(address));
        let bytes = holder.and_then(|s| file_range(s.bytes, address - s.address, size));
        let bytes = bytes.unwrap_or_default();
        let size = bytes.len() as u64;
        sections.push(Section {
            name: b"",
            address,
            size,
            bytes,
            kind,
            flags: 0,
            link,
        });
    }
}
