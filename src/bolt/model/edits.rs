//! The changes to `.symtab` that make llvm-bolt accept a file. They leave `.dynsym`, and so the
//! program, as it is.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::families::{Fragment, markers};
use crate::binary::elf::Symbol;

#[derive(Default)]
pub(crate) struct SymbolEdits<'c> {
    /// The names that several globals have. llvm-bolt numbers namesakes only if they are local.
    pub localised: BTreeSet<&'c [u8]>,
    /// For each fragment that has no parent to llvm-bolt, a name that makes it none.
    pub renames: BTreeMap<&'c [u8], Vec<u8>>,
}

impl<'c> SymbolEdits<'c> {
    pub(crate) fn plan(symbols: &'c [Symbol<'c>], fragments: &[Fragment<'c>]) -> Self {
        let mut edits = Self {
            localised: duplicate_globals(symbols),
            renames: BTreeMap::new(),
        };
        if edits.localised.is_empty() && fragments.iter().all(|it| it.parent.is_ok()) {
            return edits;
        }
        let finders = [b"_cold", b"_warm"].map(memmem::Finder::new);
        let mut taken: FxHashSet<Vec<u8>> = (symbols.par_iter())
            .filter(|symbol| finders.iter().any(|it| it.find(symbol.name).is_some()))
            .map(|symbol| symbol.name.to_vec())
            .collect();
        // Parents first: renaming `f.cold` makes an orphan of `f.cold.cold`.
        let mut fragments: Vec<_> = fragments.iter().collect();
        fragments.sort_by_key(|it| it.symbol.name.len());
        for fragment in fragments {
            let (old, parent) = (fragment.symbol.name, fragment.parent_name);
            if fragment.parent.is_err()
                || edits.renames.contains_key(parent)
                || edits.localised.contains(parent)
            {
                edits
                    .renames
                    .entry(old)
                    .or_insert_with(|| plain_name(old, &mut taken));
            }
        }
        edits
    }
}

fn plain_name(old: &[u8], taken: &mut FxHashSet<Vec<u8>>) -> Vec<u8> {
    let mut new = old.to_vec();
    markers(old).for_each(|dot| new[dot] = b'_');
    while !taken.insert(new.clone()) {
        new.push(b'_');
    }
    new
}

fn duplicate_globals<'c>(symbols: &[Symbol<'c>]) -> BTreeSet<&'c [u8]> {
    let globals = symbols
        .iter()
        .filter(|it| !it.is_local && !it.name.is_empty());
    let mut first =
        FxHashMap::with_capacity_and_hasher(globals.clone().count(), Default::default());
    let differs = |symbol: &&Symbol<'c>| {
        let place = (symbol.address, symbol.size);
        *first.entry(symbol.name).or_insert(place) != place
    };
    globals.filter(differs).map(|symbol| symbol.name).collect()
}
