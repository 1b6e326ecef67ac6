//! How llvm-bolt pairs fragments with parents: by name and FILE symbol alone. A function is a
//! fragment if `.cold` or `.warm` stands anywhere in its name, and a failed look-up is fatal.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Naming, SymbolEdits, own_symbols};
use crate::analysis::scan::Program;
use crate::binary::elf::{Symbol, SymbolKind};
use crate::support::equivalence::EquivalenceClasses;
use crate::support::sorted::run_of;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failure {
    NoParent,
    /// Several functions have the parent's name, and no FILE symbol tells them apart.
    Namesakes,
}

pub(crate) struct Fragment<'c> {
    pub symbol: &'c Symbol<'c>,
    pub parent_name: &'c [u8],
    /// The address of the parent.
    pub parent: Result<u64, Failure>,
}

pub(crate) struct Families<'c> {
    /// In address order.
    pub fragments: Vec<Fragment<'c>>,
    pub edits: SymbolEdits<'c>,
    /// The start addresses of related functions, after the edits.
    classes: EquivalenceClasses<u64>,
}

/// The symbols that have one name.
#[derive(Default)]
struct Namesakes<'c> {
    global: Option<&'c Symbol<'c>>,
    /// In the order of the table.
    locals: Vec<&'c Symbol<'c>>,
}

impl<'c> Families<'c> {
    pub(crate) fn find(program: &'c Program<'c>, naming: &Naming<'_>) -> Self {
        let fragments = look_up(program, naming);
        let edits = SymbolEdits::plan(own_symbols(&program.image), &fragments);
        let mut classes = EquivalenceClasses::new();
        for fragment in &fragments {
            if let Ok(parent) = fragment.parent
                && parent != fragment.symbol.address
                && !edits.renames.contains_key(fragment.symbol.name)
            {
                classes.union(fragment.symbol.address, parent);
            }
        }
        Self {
            fragments,
            edits,
            classes,
        }
    }

    pub fn is_member(&self, start: u64) -> bool {
        self.classes.contains(start)
    }

    pub fn is_fragment(&self, start: u64) -> bool {
        self.is_member(start) && !run_of(&self.fragments, |it| it.symbol.address, start).is_empty()
    }

    pub fn leader(&self, start: u64) -> u64 {
        self.classes.leader(start).unwrap_or(start)
    }
}

/// The position of each `.cold` and `.warm` in a name.
pub(crate) fn markers(name: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    memchr::memchr_iter(b'.', name)
        .filter(|&dot| matches!(name.get(dot + 1..dot + 5), Some(b"cold" | b"warm")))
}

/// llvm-bolt takes everything from the first slash for its own numbering.
fn parent_name(name: &[u8]) -> Option<&[u8]> {
    markers(name).next()?;
    let name = &name[..memchr::memchr(b'/', name).unwrap_or(name.len())];
    Some(&name[..markers(name).next_back()?])
}

/// The symbols that llvm-bolt makes fragments of, in address order, with their parents' names.
fn fragment_symbols<'c>(
    program: &'c Program<'c>,
    naming: &Naming<'_>,
) -> Vec<(&'c Symbol<'c>, &'c [u8])> {
    let functions = &program.functions;
    let mut found: Vec<_> = own_symbols(&program.image)
        .par_iter()
        .filter_map(|symbol| Some((symbol, parent_name(symbol.name)?)))
        .filter(|(symbol, _)| starts_function(program, naming, symbol))
        .collect();
    found.sort_by_key(|(symbol, _)| symbol.address);
    let is_typed = |symbol: &Symbol<'_>| symbol.kind == SymbolKind::Function;
    let mut kept = Vec::with_capacity(found.len());
    for aliases in found.chunk_by(|a, b| a.0.address == b.0.address) {
        // An untyped symbol names a function only if it is the first to claim the address.
        let function = functions.starting_at(aliases[0].0.address);
        if aliases.iter().any(|it| is_typed(it.0))
            || function.is_some_and(|id| functions.symbols(id).iter().any(is_typed))
        {
            kept.extend(aliases.iter().filter(|it| is_typed(it.0)));
        } else {
            kept.push(aliases[0]);
        }
    }
    kept
}

fn starts_function(program: &Program<'_>, naming: &Naming<'_>, symbol: &Symbol<'_>) -> bool {
    let around = program.functions.containing(symbol.address);
    !matches!(symbol.kind, SymbolKind::File | SymbolKind::ThreadLocal)
        && program.image.is_code(symbol.address)
        && !naming.is_label(symbol.address)
        && around.is_none_or(|id| program.functions[id].address == symbol.address)
}

fn look_up<'c>(program: &'c Program<'c>, naming: &Naming<'_>) -> Vec<Fragment<'c>> {
    let symbols = own_symbols(&program.image);
    let fragments = fragment_symbols(program, naming);
    if fragments.is_empty() {
        return Vec::new();
    }
    let mut by_name: FxHashMap<&[u8], Namesakes<'_>> = fragments
        .iter()
        .map(|it| (it.1, Namesakes::default()))
        .collect();
    let candidates: Vec<_> = (symbols.par_iter())
        .filter(|symbol| symbol.kind != SymbolKind::File && by_name.contains_key(symbol.name))
        .collect();
    for symbol in candidates {
        let namesakes = by_name.entry(symbol.name).or_default();
        if symbol.is_local {
            namesakes.locals.push(symbol);
        } else {
            namesakes.global = Some(symbol);
        }
    }
    // The globals follow all locals, and so count as part of the last file.
    let last_file = symbols.iter().rposition(|it| it.kind == SymbolKind::File);
    let resolve = |(symbol, parent_name): (&'c Symbol<'c>, &'c [u8])| {
        let file = if symbol.is_local {
            symbol.file
        } else {
            last_file.map(|at| at as u32)
        };
        let parent = match by_name[parent_name].pick(symbol, file) {
            Ok(parent) if !starts_function(program, naming, parent) => Err(Failure::NoParent),
            picked => picked.map(|parent| parent.address),
        };
        Fragment {
            symbol,
            parent_name,
            parent,
        }
    };
    fragments.into_iter().map(resolve).collect()
}

impl<'c> Namesakes<'c> {
    fn pick(&self, fragment: &Symbol<'_>, file: Option<u32>) -> Result<&'c Symbol<'c>, Failure> {
        match (self.global, &self.locals[..]) {
            (None, []) => Err(Failure::NoParent),
            (None, &[only]) | (Some(only), &[]) => Ok(only),
            (Some(global), _) if !fragment.is_local => Ok(global),
            _ if file.is_none() => Err(Failure::Namesakes),
            (global, locals) => {
                let in_file = run_of(locals, |local| local.file, file).first();
                in_file.copied().or(global).ok_or(Failure::Namesakes)
            }
        }
    }
}
