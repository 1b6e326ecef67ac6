//! llvm-bolt takes every untyped local symbol after a function of no size for a label of that
//! function. So the fragments that clang puts after `frame_dummy` are known only by their FDEs.

use crate::elf::{Symbol, SymbolKind};
use crate::scan::Program;

/// The addresses in code whose symbols all pass for labels, in order.
pub(super) fn mistaken(program: &Program<'_>) -> Vec<u64> {
    let (image, functions) = (&program.image, &program.functions);
    let may_be_label = |symbol: &Symbol<'_>| symbol.is_local && symbol.kind == SymbolKind::Untyped;
    if !image
        .symbols
        .iter()
        .any(|it| may_be_label(it) && it.size > 0)
    {
        return Vec::new();
    }
    let mut symbols: Vec<_> = (image.symbols.iter())
        .filter(|it| !matches!(it.kind, SymbolKind::File | SymbolKind::ThreadLocal))
        .filter(|it| image.is_code(it.address) && !it.name.starts_with(b"$"))
        .collect();
    symbols.sort_by_key(|symbol| symbol.address);
    let (mut mistaken, mut previous) = (Vec::new(), None::<std::ops::Range<u64>>);
    for aliases in symbols.chunk_by(|a, b| a.address == b.address) {
        let address = aliases[0].address;
        match &previous {
            Some(function) if function.contains(&address) => {}
            Some(function) if function.is_empty() && aliases.iter().all(|it| may_be_label(it)) => {
                mistaken.push(address)
            }
            _ => {
                let fde = functions
                    .starting_at(address)
                    .and_then(|id| program.fde(id));
                let sizes = aliases.iter().map(|symbol| symbol.size);
                let size = sizes.fold(fde.map_or(0, |fde| fde.size.into()), u64::max);
                previous = Some(address..address.saturating_add(size));
            }
        }
    }
    mistaken
}
