//! Where symbols say that each function went. This is only a first guess, which the walk tests.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::files::Files;
use crate::binary::elf::{Image, Symbol, SymbolKind};

/// By function id: the address in the optimised file of each function that is no fragment.
pub(super) fn by_name(files: &Files<'_>) -> Vec<Option<u64>> {
    let (original, optimised) = (files.original.image, files.optimised.image);
    let (functions, relations) = (&files.program.functions, files.context.relations());
    let mut seeds = vec![None; functions.len()];
    // A separate debug file has the addresses from before the rewrite.
    if !optimised.has_own_symbols {
        return seeds;
    }
    let (old, new) = rayon::join(|| namesakes(original), || namesakes(optimised));
    for (id, seed) in functions.ids().zip(&mut seeds) {
        let moved = |symbol: &Symbol<'_>| {
            let (old, new) = (old.get(symbol.name)?, new.get(symbol.name)?);
            // Locals of one name keep their order in the table.
            let position = old.iter().position(|&address| address == symbol.address)?;
            (old.len() == new.len()).then(|| new[position])
        };
        let is_entry = !relations.kind(id).is_fragment() || relations.parents_of(id).is_empty();
        if is_entry && super::walk::is_own_code(files, id) {
            *seed = functions.symbols(id).iter().find_map(moved);
        }
    }
    seeds
}

/// The addresses of the code symbols of each name, in the order of the table.
fn namesakes<'a>(image: &Image<'a>) -> FxHashMap<&'a [u8], SmallVec<[u64; 1]>> {
    let mut found: FxHashMap<_, SmallVec<_>> = FxHashMap::default();
    found.reserve(image.symbols.len());
    for symbol in &image.symbols {
        if symbol.kind <= SymbolKind::Untyped && !symbol.name.starts_with(b"$") {
            found.entry(symbol.name).or_default().push(symbol.address);
        }
    }
    found
}
