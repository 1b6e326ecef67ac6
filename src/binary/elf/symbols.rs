//! Symbol tables. Names stay bytes, so that one odd name cannot fail a file.

use goblin::elf::section_header::{self as sh, SHN_UNDEF};
use goblin::elf::sym::{self, Sym, Symtab};
use rayon::prelude::*;

use super::headers::{ELF64, Headers, string_at};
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

/// One symbol table, read on demand.
#[derive(Default)]
pub(super) struct SymbolTable<'a> {
    entries: Symtab<'a>,
    strings: &'a [u8],
}

impl<'a> SymbolTable<'a> {
    /// `kind` is `SHT_SYMTAB` or `SHT_DYNSYM`.
    pub fn find(headers: &Headers<'a>, kind: u32) -> Option<Self> {
        let section = headers.of_kind(kind)?;
        let count = section.bytes.len() / sym::sym64::SIZEOF_SYM;
        Some(Self {
            entries: Symtab::parse(section.bytes, 0, count, ELF64).ok()?,
            strings: headers.sections.get(section.link as usize)?.bytes,
        })
    }

    pub fn get(&self, index: usize) -> Option<Sym> {
        self.entries.get(index)
    }

    pub fn name(&self, entry: &Sym) -> &'a [u8] {
        string_at(self.strings, entry.st_name)
    }

    /// The defined symbols, in the order of the table.
    pub fn defined(&self) -> Vec<Symbol<'a>> {
        let mut symbols = Vec::with_capacity(self.entries.len());
        let mut name_offsets = Vec::with_capacity(self.entries.len());
        let mut file = None;
        for entry in self.entries.iter() {
            let Some(kind) = kind(&entry) else { continue };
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
        let named = symbols.par_iter_mut().zip(name_offsets).with_min_len(8192);
        named.for_each(|(symbol, offset)| {
            symbol.name = string_at(self.strings, offset as usize);
            symbol.fragment = names::split_fragment(symbol.name).map(|(_, kind)| kind);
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
