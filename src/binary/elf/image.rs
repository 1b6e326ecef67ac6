//! The loaded image: bytes, pointers and symbols by address.

use std::ops::Range;

use goblin::elf::dynamic::{DT_FINI, DT_INIT};
use goblin::elf::section_header as sh;

use super::headers::Headers;
use super::relocations::Relocations;
use super::symbols::SymbolTable;
use super::versions::Versions;
use super::{
    Architecture, Binary, DynamicEntry, Got, LoadError, LoadFailure, Section, Segment, Symbol,
    debug_file, dynamic, segments,
};

const MAX_CODE_BYTES: u64 = 1 << 31;

pub(crate) struct Image<'a> {
    pub architecture: Architecture,
    pub is_position_independent: bool,
    pub entry: u64,
    pub build_id: Option<&'a [u8]>,
    /// Every program header, in the order of the file.
    pub segments: Vec<Segment<'a>>,
    pub dynamic: Vec<DynamicEntry>,
    pub got: Got,
    /// Every section, in the order of the file.
    pub sections: Vec<Section<'a>>,
    /// The sections of the separate debug file.
    pub debug_sections: Vec<Section<'a>>,
    /// `.symtab` of the binary, or else of its debug file or `.gnu_debugdata`; empty if stripped.
    pub symbols: Vec<Symbol<'a>>,
    /// Whether `symbols` is the binary's own `.symtab`, the only one that BOLT reads.
    pub has_own_symbols: bool,
    /// The binary's own table, where `symbols` is another.
    poorer_symbols: Vec<Symbol<'a>>,
    /// What `.dynsym` defines.
    pub exports: Vec<Symbol<'a>>,
    /// The sections that take up addresses, in address order and disjoint.
    loaded: Vec<Section<'a>>,
    pub(super) relocations: Relocations<'a>,
    pub(super) dynsym: SymbolTable<'a>,
    pub(super) versions: Versions<'a>,
}

impl<'a> Image<'a> {
    pub fn load(binary: &'a Binary) -> Result<Self, LoadError> {
        let headers = binary.file.headers()?;
        let debug = binary
            .debug
            .as_ref()
            .map(|debug| debug.headers())
            .transpose()?;
        let loaded = loaded_sections(&headers).map_err(|failure| failure.of(binary.path()))?;
        let symtab_size = |file: &Headers<'_>| file.of_kind(sh::SHT_SYMTAB).map(|table| table.size);
        // A binary stripped of its locals alone has a table, but a poorer one.
        let other = debug
            .as_ref()
            .filter(|debug| symtab_size(debug) > symtab_size(&headers));
        let is_nameless = other.is_none() && symtab_size(&headers).is_none();
        let embedded = is_nameless.then(|| embedded(binary, &headers)).flatten();
        let other = other.or(embedded.as_ref());
        let table = |file, kind| SymbolTable::find(file, kind).unwrap_or_default();
        let dynsym = table(&headers, sh::SHT_DYNSYM);
        let (symbols, (exports, relocations)) = rayon::join(
            || table(other.unwrap_or(&headers), sh::SHT_SYMTAB).defined(),
            || (dynsym.defined(), Relocations::read(&headers, &dynsym)),
        );
        headers
            .of_kind(sh::SHT_SYMTAB)
            .inspect(|table| binary.file.bytes.release(table));
        let mut image = Self {
            architecture: headers.architecture,
            is_position_independent: headers.is_position_independent,
            entry: headers.entry,
            build_id: headers.build_id(),
            versions: Versions::read(&headers),
            has_own_symbols: other.is_none() && !symbols.is_empty(),
            poorer_symbols: other
                .map_or_else(Vec::new, |_| table(&headers, sh::SHT_SYMTAB).defined()),
            segments: headers.segments,
            dynamic: headers.dynamic,
            got: Got::default(),
            sections: headers.sections,
            debug_sections: debug.map(|debug| debug.sections).unwrap_or_default(),
            symbols,
            exports,
            loaded,
            relocations,
            dynsym,
        };
        image.got = Got::of(&image);
        Ok(image)
    }

    /// The binary's own `.symtab`, which may be empty.
    pub fn own_symbols(&self) -> &[Symbol<'a>] {
        if self.has_own_symbols {
            &self.symbols
        } else {
            &self.poorer_symbols
        }
    }

    /// The value of a `DT_` tag.
    pub fn dynamic_value(&self, tag: u64) -> Option<u64> {
        dynamic::value(&self.dynamic, tag)
    }

    /// Where the file stores the byte that is loaded at `address`.
    pub fn file_offset(&self, address: u64) -> Option<u64> {
        Some(segments::mapped(&self.segments, address)?.0)
    }

    /// What the loader maps from `address` to the end of its segment, whatever the sections say.
    pub fn mapped_from(&self, address: u64) -> &'a [u8] {
        segments::mapped(&self.segments, address)
            .unwrap_or_default()
            .1
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections
            .iter()
            .find(|section| section.name == name.as_bytes())
    }

    pub fn loaded_sections(&self) -> &[Section<'a>] {
        &self.loaded
    }

    pub fn section_at(&self, address: u64) -> Option<&Section<'a>> {
        let after = self
            .loaded
            .partition_point(|section| section.address <= address);
        self.loaded[..after]
            .last()
            .filter(|section| section.contains(address))
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.section_at(address).is_some_and(Section::is_code)
    }

    /// From the first to the last address of the sections that `wanted` accepts.
    pub fn span(&self, wanted: impl Fn(&Section<'a>) -> bool) -> Range<u64> {
        let mut sections = self.loaded.iter().filter(|section| wanted(section));
        let Some(first) = sections.next() else {
            return 0..0;
        };
        first.address..sections.next_back().unwrap_or(first).end()
    }

    /// The bytes from `address` to the end of its section; empty if the file stores none there.
    pub fn bytes_from(&self, address: u64) -> &'a [u8] {
        let bytes =
            |section: &Section<'a>| section.bytes.get((address - section.address) as usize..);
        self.section_at(address).and_then(bytes).unwrap_or_default()
    }

    /// Up to `size` bytes at `address`.
    pub fn bytes(&self, address: u64, size: u64) -> &'a [u8] {
        let rest = self.bytes_from(address);
        &rest[..rest.len().min(size as usize)]
    }

    /// The little-endian integer of `size` bytes, at most eight, as the file stores it.
    pub fn integer(&self, address: u64, size: u8) -> Option<u64> {
        let bytes = self.bytes_from(address).get(..size.into())?;
        Some(
            bytes
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        )
    }

    /// The addresses at which the loader starts code: the entry point, initialisers, finalisers.
    pub fn start_points(&self) -> Vec<u64> {
        let mut points = vec![self.entry];
        points.extend(
            [DT_INIT, DT_FINI]
                .into_iter()
                .filter_map(|tag| self.dynamic_value(tag)),
        );
        for section in &self.sections {
            if matches!(section.name, b".init" | b".fini") {
                points.push(section.address);
            } else if matches!(
                section.kind,
                sh::SHT_INIT_ARRAY | sh::SHT_FINI_ARRAY | sh::SHT_PREINIT_ARRAY
            ) {
                let slots = (section.address..section.end()).step_by(8);
                points.extend(slots.filter_map(|slot| self.pointer(slot)?.address()));
            }
        }
        points.retain(|&point| point != 0 && self.is_code(point));
        points
    }

    pub fn is_gold_output(&self) -> bool {
        self.section(".note.gnu.gold-version").is_some()
    }
}

/// Without the names in it the binary is merely stripped, so damage is only logged.
fn embedded<'a>(binary: &'a Binary, headers: &Headers<'a>) -> Option<Headers<'a>> {
    let unpacked = binary
        .embedded
        .get_or_init(|| debug_file::embedded(headers))
        .as_ref()?;
    let parsed = (unpacked.as_ref().map_err(String::clone))
        .and_then(|bytes| Headers::parse(bytes).map_err(|failure| failure.to_string()));
    let path = binary.path().display();
    parsed
        .inspect_err(|cause| log::warn!("{path}: cannot read .gnu_debugdata: {cause}"))
        .ok()
}

fn loaded_sections<'a>(headers: &Headers<'a>) -> Result<Vec<Section<'a>>, LoadFailure> {
    let mut loaded = headers.sections.clone();
    loaded.retain(|section| section.is_loaded() && section.size > 0);
    loaded.sort_by_key(|section| section.address);
    // Where sections overlap, as when BOLT reuses the old text, the later start wins.
    for index in 1..loaded.len() {
        let room = loaded[index].address - loaded[index - 1].address;
        let section = &mut loaded[index - 1];
        section.size = section.size.min(room);
        section.bytes = &section.bytes[..section.bytes.len().min(room as usize)];
    }
    loaded.retain(|section| section.size > 0);
    match loaded.iter().filter(|s| s.is_code()).map(|s| s.size).sum() {
        0 if loaded.iter().any(|s| s.has(sh::SHF_EXECINSTR)) => Err(LoadFailure::DebugOnly),
        MAX_CODE_BYTES.. => Err(LoadFailure::TooLarge),
        _ => Ok(loaded),
    }
}
