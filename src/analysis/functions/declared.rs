//! The functions that the file itself declares. A symbol's claim beats an FDE's.

use std::ops::Range;

use super::{AddressIndex, Extent, Functions, plt};
use crate::arch;
use crate::binary::bolt::is_entry_patch;
use crate::binary::elf::{Image, Section, Symbol, SymbolKind};
use crate::binary::unwind::Fde;
use crate::support::sorted::any_contains;
use crate::symbols::names::FunctionKind;

const GATHERED_SYMBOLS: usize = 256;

impl<'a> Functions<'a> {
    pub fn declared(image: &Image<'a>, fdes: &[Fde]) -> Self {
        let mut functions = Self {
            // Room that stays untouched costs nothing, and growing would copy.
            extents: Vec::with_capacity(2 * fdes.len()),
            symbols: Vec::with_capacity(image.symbols.len() + image.exports.len()),
            index: AddressIndex::new(&[]),
            is_ordinary: Vec::new(),
            labels: Vec::new(),
            empty_fragments: Vec::new(),
            has_local_names: false,
        };
        functions.add_symbols_and_fdes(image, fdes);
        let is_local =
            |it: &Symbol<'_>| it.is_local && !it.is_hidden && it.kind == SymbolKind::Function;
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

    /// Merges the two lists in address order.
    fn add_symbols_and_fdes(&mut self, image: &Image<'a>, fdes: &[Fde]) {
        let (symbols, fdes) = rayon::join(|| code_symbols(image), || code_fdes(image, fdes));
        // Gathered in a loop of their own, so that the cache misses overlap.
        let gather = |run: &[u32]| {
            run.iter()
                .map(|&position| *symbol_at(image, position))
                .collect::<Vec<_>>()
        };
        let mut symbols = symbols.chunks(GATHERED_SYMBOLS).flat_map(gather).peekable();
        let mut fdes = fdes.iter().peekable();
        let (mut named_until, mut here) = (0, Vec::new());
        let is_bolt_output = image.is_bolt_output();
        loop {
            let next = [
                symbols.peek().map(|symbol| symbol.address),
                fdes.peek().map(|fde| fde.address),
            ];
            let Some(address) = next.into_iter().flatten().min() else {
                return;
            };
            here.clear();
            here.extend(std::iter::from_fn(|| {
                symbols.next_if(|it| it.address == address)
            }));
            let fde = fdes.next_if(|fde| fde.address == address);
            let is_empty_fragment = |s: &mut Symbol<'_>| s.size == 0 && s.fragment.is_some();
            self.empty_fragments
                .extend(here.extract_if(.., is_empty_fragment));
            // A size that runs past its section is damaged, and an FDE knows better.
            let room = image.bytes_from(address).len() as u64;
            let sizes = here.iter().map(|symbol| symbol.size);
            let named_size = sizes
                .filter(|&size| size <= room || fde.is_none())
                .max()
                .unwrap_or(0);
            let size = match fde {
                Some(fde) if named_size == 0 && address >= named_until => fde.size.into(),
                Some(_) => named_size,
                None if named_size == 0 => 0,
                // A symbol inside another's range takes over the rest of it, unless it has its own FDE.
                None => named_size.max(named_until.saturating_sub(address)),
            };
            if size == 0 {
                self.labels.extend(&here);
                continue;
            }
            if named_size > 0 {
                named_until = address + size.min(room);
            }
            let extent = Extent {
                fde: fde.map(|fde| fde.position),
                ..Extent::unnamed(address, size.min(room))
            };
            self.push(image, is_bolt_output, extent, &mut here);
        }
    }

    fn push(
        &mut self,
        image: &Image<'a>,
        is_bolt_output: bool,
        mut extent: Extent,
        names: &mut Vec<Symbol<'a>>,
    ) {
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
            Some(_) if is_bolt_output && names.iter().all(|s| is_entry_patch(s.name)) => {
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

/// Exports are counted after the table.
fn symbol_at<'i, 'a>(image: &'i Image<'a>, position: u32) -> &'i Symbol<'a> {
    let in_table = image.symbols.get(position as usize);
    in_table.unwrap_or_else(|| &image.exports[position as usize - image.symbols.len()])
}

/// The sections that hold functions, in address order.
fn function_sections(image: &Image<'_>) -> Vec<Range<u64>> {
    let sections = image.loaded_sections().iter();
    let wanted = sections.filter(|section| section.is_code() && !section.is_plt());
    wanted.map(|it| it.address..it.end()).collect()
}

/// The position of each symbol in code, in address order.
fn code_symbols(image: &Image<'_>) -> Vec<u32> {
    let sections = function_sections(image);
    let may_name_code = |symbol: &Symbol<'_>| match symbol.kind {
        SymbolKind::Function | SymbolKind::Resolver => true,
        SymbolKind::Untyped => !matches!(symbol.name, [] | [b'$', ..] | [b'.', b'L', ..]),
        _ => false,
    };
    // An empty fragment may lie just past the end of its section.
    let is_placed =
        |s: &Symbol<'_>| any_contains(&sections, s.address) || s.size == 0 && s.fragment.is_some();
    let all = image.symbols.iter().chain(&image.exports).zip(0..);
    let mut found: Vec<_> = all
        .filter(|(s, _)| may_name_code(s) && is_placed(s))
        .map(|(s, at)| (s.address, at))
        .collect();
    found.sort_by_key(|entry| entry.0);
    // `.dynsym` only repeats what `.symtab` says of an address.
    let is_export = |position: u32| position as usize >= image.symbols.len();
    found.dedup_by(|later, kept| later.0 == kept.0 && is_export(later.1) && !is_export(kept.1));
    found.into_iter().map(|entry| entry.1).collect()
}

struct CodeFde {
    address: u64,
    /// In `Unwind::fdes`.
    position: u32,
    size: u32,
}

/// The first FDE at each address in code.
fn code_fdes(image: &Image<'_>, fdes: &[Fde]) -> Vec<CodeFde> {
    let sections = function_sections(image);
    let all = fdes
        .iter()
        .zip(0..)
        .filter(|(fde, _)| fde.size > 0 && any_contains(&sections, fde.address));
    let mut found: Vec<_> = all
        .map(|(fde, position)| CodeFde {
            address: fde.address,
            position,
            size: fde.size,
        })
        .collect();
    found.sort_by_key(|fde| fde.address);
    found.dedup_by_key(|fde| fde.address);
    found
}
