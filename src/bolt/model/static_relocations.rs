//! The relocations that `--emit-relocs` keeps, from which llvm-bolt learns what refers to code.

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::reloc::RelocSection;
use goblin::elf::section_header::SHT_RELA;
use goblin::elf::sym::{Sym, Symtab, sym64::SIZEOF_SYM};

use crate::binary::elf::{Image, Section};

const ELF64: Ctx = Ctx {
    container: Container::Big,
    le: Endian::Little,
};

/// llvm-bolt passes over the relocations of these sections.
const PASSED_OVER: [&[u8]; 4] = [b".plt", b".got.plt", b".eh_frame", b".gcc_except_table"];

pub(crate) struct StaticRelocation {
    pub site: u64,
    pub r_type: u32,
    pub symbol: Sym,
    /// Whether the symbol is defined in code.
    pub is_to_code: bool,
    addend: i64,
}

impl StaticRelocation {
    pub fn value(&self) -> u64 {
        self.symbol.st_value.wrapping_add_signed(self.addend)
    }
}

/// Those that have a type which `is_wanted` in the section that they apply to.
pub(crate) fn static_relocations(
    image: &Image<'_>,
    is_wanted: impl Fn(&Section<'_>, u32) -> bool,
) -> Vec<StaticRelocation> {
    let mut found = Vec::new();
    for section in (image.sections.iter()).filter(|it| it.kind == SHT_RELA && !it.is_loaded()) {
        let table = RelocSection::parse(section.bytes, 0, section.bytes.len(), true, ELF64);
        let linked = image.sections.get(section.link as usize);
        let symbols = linked.map_or(&[][..], |it| it.bytes);
        let symbols = Symtab::parse(symbols, 0, symbols.len() / SIZEOF_SYM, ELF64);
        let (Ok(table), Ok(symbols)) = (table, symbols) else {
            continue;
        };
        let relocated = table.get(0).and_then(|it| image.section_at(it.r_offset));
        let Some(relocated) = relocated.filter(|it| {
            section.name.strip_prefix(b".rela") == Some(it.name) && !PASSED_OVER.contains(&it.name)
        }) else {
            continue;
        };
        let wanted = table.iter().filter(|it| is_wanted(relocated, it.r_type));
        found.extend(wanted.filter_map(|entry| {
            let symbol = symbols.get(entry.r_sym)?;
            Some(StaticRelocation {
                site: entry.r_offset,
                r_type: entry.r_type,
                symbol,
                is_to_code: (image.sections.get(symbol.st_shndx)).is_some_and(Section::is_code),
                addend: entry.r_addend.unwrap_or(0),
            })
        }));
    }
    found
}
