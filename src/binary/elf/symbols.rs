//! Symbol tables. Names stay bytes, so that one odd name cannot fail a file.

use goblin::elf::section_header::{self as sh, SHN_UNDEF};
use goblin::elf::sym::{self, Sym};
use rayon::prelude::*;

use super::headers::{Headers, string_at};
use super::{Image, SymbolVersion};
use crate::symbols::names::{self, FunctionKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SymbolKind {
    Function,
    /// The resolver of an indirect function; calls by this name go to what it returns.
    Resolver,
    Untyped,
    Object,
    /// Its address is an offset into thread-local storage.
    ThreadLocal,
    /// The name of a source file, which heads that file's local symbols.
    File,
}

/// A symbol that the file defines.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Symbol<'a> {
    pub name: &'a [u8],
    pub address: u64,
    pub size: u64,
    /// For a local symbol, the position in its table of the FILE symbol before it.
    pub file: Option<u32>,
    pub kind: SymbolKind,
    pub is_local: bool,
    /// A global that the linker may have made local.
    pub is_hidden: bool,
    /// What the name says it is, if a fragment. Noted while the name is still in the cache.
    pub fragment: Option<FunctionKind>,
}

/// An entry of `.dynsym`: an export or an import.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct DynamicSymbol<'a> {
    /// Its position in the table.
    pub index: usize,
    /// Its name, which need not be UTF-8.
    pub name: &'a [u8],
    /// The version that it has or asks for.
    pub version: Option<SymbolVersion<'a>>,
    /// Whether this file defines it.
    pub is_defined: bool,
    /// `value` as an address in this file; none for a thread-local, a constant or a plain import.
    /// An import has one if its stub in the PLT stands for its address.
    pub address: Option<u64>,
    /// `st_value`.
    pub value: u64,
    /// Where the file stores `value`.
    pub value_offset: u64,
    /// Its size in bytes.
    pub size: u64,
    /// `st_info`: binding and type.
    pub info: u8,
    /// `st_other`: visibility.
    pub other: u8,
}

impl<'a> Image<'a> {
    pub fn dynamic_symbol(&self, index: usize) -> Option<DynamicSymbol<'a>> {
        let entry = self.dynsym.get(index)?;
        let is_address = entry.st_value != 0
            && entry.st_type() != sym::STT_TLS
            && entry.st_shndx as u32 != sh::SHN_ABS;
        Some(DynamicSymbol {
            index,
            name: self.dynsym.name(&entry),
            version: self.versions.of(index),
            is_defined: entry.st_shndx as u32 != SHN_UNDEF,
            address: is_address.then_some(entry.st_value),
            value: entry.st_value,
            value_offset: self.dynsym.offset + (index * sym::sym64::SIZEOF_SYM) as u64 + 8,
            size: entry.st_size,
            info: entry.st_info,
            other: entry.st_other,
        })
    }

    /// Exports and imports, in the order of the table.
    pub fn dynamic_symbols(&self) -> impl Iterator<Item = DynamicSymbol<'a>> {
        (1..).map_while(|index| self.dynamic_symbol(index))
    }
}

const NAMES_AT_ONCE: usize = 32;

/// One symbol table, read on demand.
#[derive(Default)]
pub(super) struct SymbolTable<'a> {
    entries: &'a [[u8; sym::sym64::SIZEOF_SYM]],
    /// By section index: whether it holds code.
    is_code: Vec<bool>,
    strings: &'a [u8],
    offset: u64,
}

impl<'a> SymbolTable<'a> {
    /// `kind` is `SHT_SYMTAB` or `SHT_DYNSYM`.
    pub fn find(headers: &Headers<'a>, kind: u32) -> Option<Self> {
        let section = headers.of_kind(kind)?;
        Some(Self {
            entries: section.bytes.as_chunks().0,
            is_code: headers
                .sections
                .iter()
                .map(|it| it.has(sh::SHF_EXECINSTR))
                .collect(),
            strings: headers.sections.get(section.link as usize)?.bytes,
            offset: section.offset,
        })
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<Sym> {
        // Goblin's reader, which checks each field apart, costs a fifteenth of a whole analysis.
        let (words, _) = self.entries.get(index)?.as_chunks();
        let [head, st_value, st_size] = [0, 1, 2].map(|word| u64::from_le_bytes(words[word]));
        Some(Sym {
            st_name: head as u32 as usize,
            st_info: (head >> 32) as u8,
            st_other: (head >> 40) as u8,
            st_shndx: (head >> 48) as usize,
            st_value,
            st_size,
        })
    }

    pub fn name(&self, entry: &Sym) -> &'a [u8] {
        string_at(self.strings, entry.st_name)
    }

    /// The defined symbols, in the order of the table, less the marks of data in data sections.
    pub fn defined(&self) -> Vec<Symbol<'a>> {
        let mut symbols = Vec::with_capacity(self.entries.len());
        let mut name_offsets = Vec::with_capacity(self.entries.len());
        let mut file = None;
        for entry in (0..).map_while(|index| self.get(index)) {
            let Some(kind) = kind(&entry) else { continue };
            if kind == SymbolKind::Untyped
                && self.is_code.get(entry.st_shndx) == Some(&false)
                && matches!(
                    self.strings.get(entry.st_name..),
                    Some([b'$', b'd', 0 | b'.', ..])
                )
            {
                continue;
            }
            if kind == SymbolKind::File {
                file = Some(symbols.len() as u32);
            }
            let is_local = entry.st_bind() == sym::STB_LOCAL;
            name_offsets.push(entry.st_name as u32);
            symbols.push(Symbol {
                name: &[],
                address: entry.st_value,
                size: entry.st_size,
                file: file.filter(|_| is_local),
                kind,
                is_local,
                is_hidden: entry.st_visibility() != sym::STV_DEFAULT,
                fragment: None,
            });
        }
        let runs = symbols
            .par_chunks_mut(NAMES_AT_ONCE)
            .zip(name_offsets.par_chunks(NAMES_AT_ONCE));
        runs.with_min_len(256).for_each(|(symbols, offsets)| {
            // Names are scattered. Touching them in a loop of their own lets the cache misses overlap.
            let firsts = offsets
                .iter()
                .map(|&offset| self.strings.get(offset as usize).copied().unwrap_or(0));
            std::hint::black_box(firsts.fold(0, |all, first| all | first));
            for (symbol, &offset) in symbols.iter_mut().zip(offsets) {
                symbol.name = string_at(self.strings, offset as usize);
                symbol.fragment = names::split_fragment(symbol.name).map(|(_, kind)| kind);
            }
        });
        symbols
    }
}

fn kind(entry: &Sym) -> Option<SymbolKind> {
    Some(match (entry.st_type(), entry.st_shndx as u32) {
        (sym::STT_FILE, _) => SymbolKind::File,
        (_, SHN_UNDEF | sh::SHN_ABS) => return None,
        (sym::STT_FUNC, _) => SymbolKind::Function,
        (sym::STT_GNU_IFUNC, _) => SymbolKind::Resolver,
        (sym::STT_NOTYPE, _) => SymbolKind::Untyped,
        (sym::STT_OBJECT, _) => SymbolKind::Object,
        (sym::STT_TLS, _) => SymbolKind::ThreadLocal,
        _ => return None,
    })
}
