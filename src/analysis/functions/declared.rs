//! The functions that the file itself declares. A symbol's claim beats an FDE's.

use super::{AddressIndex, Extent, Functions, plt};
use crate::arch;
use crate::binary::bolt::is_entry_patch;
use crate::binary::elf::{Image, Section, Symbol, SymbolKind};
use crate::binary::unwind::Fde;
use crate::symbols::names::FunctionKind;

impl<'a> Functions<'a> {
    pub fn declared(image: &Image<'a>, fdes: &[Fde]) -> Self {
        let mut functions = Self {
            extents: Vec::with_capacity(fdes.len()),
            symbols: Vec::with_capacity(image.symbols.len().max(image.exports.len())),
            index: AddressIndex::new(&[]),
            labels: Vec::new(),
            empty_fragments: Vec::new(),
            has_local_names: false,
        };
        let (symbols, fdes) = rayon::join(|| code_symbols(image), || code_fdes(image, fdes));
        let symbol = |&(_, position): &(u64, u32)| match (position as usize)
            .checked_sub(image.symbols.len())
        {
            None => image.symbols[position as usize],
            Some(export) => image.exports[export],
        };
        let mut groups = symbols.chunk_by(|a, b| a.0 == b.0).peekable();
        let mut fdes = fdes.iter().peekable();
        let mut named_until = 0;
        let mut here = Vec::new();
        while let Some(address) = [
            groups.peek().map(|group| group[0].0),
            fdes.peek().map(|fde| fde.0),
        ]
        .into_iter()
        .flatten()
        .min()
        {
            let group = groups
                .next_if(|group| group[0].0 == address)
                .unwrap_or_default();
            // `.dynsym` only repeats what `.symtab` says of an address.
            let from_table =
                group.partition_point(|entry| (entry.1 as usize) < image.symbols.len());
            here.clear();
            here.extend(
                if from_table > 0 {
                    &group[..from_table]
                } else {
                    group
                }
                .iter()
                .map(symbol),
            );
            let fde = fdes.next_if(|fde| fde.0 == address);
            let is_empty_fragment = |s: &mut Symbol<'_>| s.size == 0 && s.fragment.is_some();
            functions
                .empty_fragments
                .extend(here.extract_if(.., is_empty_fragment));
            // A size that runs past its section is damaged, and an FDE knows better.
            let room = image.bytes_from(address).len() as u64;
            let sizes = here.iter().map(|symbol| symbol.size);
            let named_size = sizes
                .filter(|&size| size <= room || fde.is_none())
                .max()
                .unwrap_or(0);
            let size = match fde {
                Some(fde) if named_size == 0 && address >= named_until => fde.2.into(),
                _ => named_size,
            };
            if size == 0 {
                functions.labels.extend(&here);
                continue;
            }
            // A symbol inside another's range takes over the rest of it, unless it has its own FDE.
            let inherited = named_until.saturating_sub(address);
            let size = if fde.is_some() {
                size
            } else {
                size.max(inherited)
            }
            .min(room);
            if named_size > 0 {
                named_until = address + size;
            }
            functions.push(
                image,
                Extent {
                    fde: fde.map(|fde| fde.1),
                    ..Extent::unnamed(address, size)
                },
                &mut here,
            );
        }
        let is_local = |symbol: &Symbol<'_>| {
            symbol.is_local && !symbol.is_hidden && symbol.kind == SymbolKind::Function
        };
        let is_named =
            |extent: &Extent| extent.is_named() || extent.declared_kind == FunctionKind::Original;
        functions.has_local_names = image.symbols.iter().any(is_local)
            || !image.symbols.is_empty() && functions.extents.iter().all(is_named);
        for (range, import) in plt::stubs(image) {
            let start = functions.symbols.len() as u32;
            functions.symbols.extend(import);
            functions.extents.push(Extent {
                declared_kind: FunctionKind::Plt,
                symbols: start..functions.symbols.len() as u32,
                ..Extent::unnamed(range.start, range.end - range.start)
            });
        }
        functions.insert(&[]);
        functions
    }

    fn push(&mut self, image: &Image<'a>, mut extent: Extent, names: &mut Vec<Symbol<'a>>) {
        if let Some(previous) = self.extents.last_mut() {
            previous.size = (extent.address - previous.address).min(previous.size.into()) as u32;
        }
        if names.len() > 1 {
            names.sort_by_key(|s| (s.size == 0, s.fragment.is_none(), s.kind, s.is_local));
            // A label that owns no bytes is no alias of a fragment, nor of a typed function.
            let (keeps_empty, best) = (names[0].fragment.is_none(), names[0].kind);
            names.retain(|s| s.size > 0 || keeps_empty && s.kind <= best);
        }
        let in_old_text = || {
            image
                .section_at(extent.address)
                .is_some_and(Section::is_bolt_old_text)
        };
        match names.first() {
            Some(_) if names.iter().all(|s| is_entry_patch(s.name)) && image.is_bolt_output() => {
                (extent.declared_kind, extent.is_thunk) = (FunctionKind::Original, true);
            }
            Some(first)
                if first.is_local && arch::decoder(image.architecture).is_stub_name(first.name) =>
            {
                extent.is_thunk = true
            }
            Some(first) => extent.declared_kind = first.fragment.unwrap_or(FunctionKind::Main),
            None if in_old_text() => extent.declared_kind = FunctionKind::Original,
            None => {}
        }
        let start = self.symbols.len() as u32;
        self.symbols.append(names);
        self.extents.push(Extent {
            symbols: start..self.symbols.len() as u32,
            ..extent
        });
    }
}

fn holds_functions(image: &Image<'_>, address: u64) -> bool {
    image
        .section_at(address)
        .is_some_and(|section| section.is_code() && !section.is_plt())
}

/// The address and position of each symbol in code, with the exports counted after the table.
fn code_symbols(image: &Image<'_>) -> Vec<(u64, u32)> {
    let may_name_code = |symbol: &Symbol<'_>| match symbol.kind {
        SymbolKind::Function | SymbolKind::Resolver => true,
        SymbolKind::Untyped => !matches!(symbol.name, [] | [b'$', ..] | [b'.', b'L', ..]),
        _ => false,
    };
    // An empty fragment may lie just past the end of its section.
    let is_placed =
        |s: &Symbol<'_>| holds_functions(image, s.address) || s.size == 0 && s.fragment.is_some();
    let all = image.symbols.iter().chain(&image.exports).zip(0..);
    let mut found: Vec<_> = all
        .filter(|(s, _)| may_name_code(s) && is_placed(s))
        .map(|(s, at)| (s.address, at))
        .collect();
    found.sort_by_key(|entry| entry.0);
    found
}

/// The address, position and size of the first FDE at each address in code.
fn code_fdes(image: &Image<'_>, fdes: &[Fde]) -> Vec<(u64, u32, u32)> {
    let all = fdes
        .iter()
        .zip(0..)
        .filter(|(fde, _)| fde.size > 0 && holds_functions(image, fde.address));
    let mut found: Vec<_> = all
        .map(|(fde, position)| (fde.address, position, fde.size))
        .collect();
    found.sort_by_key(|entry| entry.0);
    found.dedup_by_key(|entry| entry.0);
    found
}
