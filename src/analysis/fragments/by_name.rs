//! Parents by name: a unique name, or else the one namesake from the same source file.

use rustc_hash::FxHashMap;

use super::{Evidence, Parent};
use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::binary::bolt;
use crate::binary::elf::Symbol;
use crate::support::bits;
use crate::support::sorted::run_of;
use crate::symbols::names::{self, FunctionKind};

/// The functions that bear one name.
#[derive(Default)]
pub(super) struct Namesakes {
    /// In ascending order.
    pub all: Vec<FunctionId>,
    /// Those with a FILE symbol, in its order.
    by_file: Vec<(u32, FunctionId)>,
    /// Those that were global in their object file.
    globals: Vec<FunctionId>,
}

/// One name of a fragment that names alone cannot trace to a parent.
pub(super) struct Open<'a> {
    pub fragment: FunctionId,
    pub parent_name: &'a [u8],
    /// The parent, unless the branches say otherwise: the global, as its file has no local.
    pub fallback: Option<FunctionId>,
}

pub(super) struct ByName<'a> {
    pub parents: Vec<Parent>,
    /// In the order of the fragments.
    pub open: Vec<Open<'a>>,
    pub namesakes: FxHashMap<&'a [u8], Namesakes>,
}

pub(super) fn resolve<'a>(program: &Program<'a>) -> ByName<'a> {
    let functions = &program.functions;
    let fragments = functions
        .ids()
        .filter(|&id| functions[id].declared_kind.is_fragment());
    let fragment_names: Vec<(FunctionId, &Symbol<'a>, &[u8])> = fragments
        .flat_map(|id| {
            functions
                .symbols(id)
                .iter()
                .filter_map(move |s| Some((id, s, names::split_fragment(s.name)?.0)))
        })
        .collect();
    let namesakes = namesakes(program, fragment_names.iter().map(|entry| entry.2));
    let (mut parents, mut open) = (Vec::new(), Vec::new());
    for (fragment, symbol, parent_name) in fragment_names {
        let candidates = &namesakes[parent_name];
        let in_file = symbol.file.map_or(&[][..], |file| {
            run_of(&candidates.by_file, |entry| entry.0, file)
        });
        let global = match candidates.globals[..] {
            [global] if in_file.is_empty() => Some(global),
            _ => None,
        };
        let is_from_bolt = symbol
            .file
            .is_some_and(|file| program.image.symbols[file as usize].name == bolt::PSEUDO_FILE);
        let (parent, evidence) = match (&candidates.all[..], in_file, global) {
            (&[only], _, _) => (only, Evidence::UniqueName),
            (_, &[(_, only)], _) => (only, Evidence::SameFile),
            (_, _, Some(global)) if is_from_bolt || !symbol.is_local => {
                (global, Evidence::GlobalName)
            }
            _ => {
                open.push(Open {
                    fragment,
                    parent_name,
                    fallback: global.filter(|_| symbol.file.is_some()),
                });
                continue;
            }
        };
        // Folding can put a function and its own fragment at one address.
        if parent != fragment {
            parents.push(Parent {
                fragment,
                parent,
                evidence,
            });
        }
    }
    ByName {
        parents,
        open,
        namesakes,
    }
}

fn namesakes<'a>(
    program: &Program<'a>,
    wanted: impl Iterator<Item = &'a [u8]>,
) -> FxHashMap<&'a [u8], Namesakes> {
    let mut namesakes: FxHashMap<_, _> = wanted.map(|name| (name, Namesakes::default())).collect();
    let functions = &program.functions;
    if namesakes.is_empty() {
        return namesakes;
    }
    // Hashing every name whole would cost more than all the rest.
    let sketch = |name: &[u8]| {
        (name.len() * 251 + name.get(name.len() / 2).map_or(0, |&it| usize::from(it))) % (1 << 16)
    };
    let mut sketches = vec![0; bits::words_for(1 << 16)];
    namesakes
        .keys()
        .for_each(|name| bits::set(&mut sketches, sketch(name)));
    for id in functions
        .ids()
        .filter(|&id| functions[id].declared_kind != FunctionKind::Plt)
    {
        for symbol in functions
            .symbols(id)
            .iter()
            .filter(|it| bits::get(&sketches, sketch(it.name)))
        {
            let Some(found) = namesakes.get_mut(symbol.name) else {
                continue;
            };
            // GNU ld lists the globals that it made local under a FILE symbol with no name.
            let file = symbol.file.filter(|&file| {
                !program
                    .image
                    .symbols
                    .get(file as usize)
                    .is_some_and(|file| file.name.is_empty())
            });
            found.all.push(id);
            found.by_file.extend(file.map(|file| (file, id)));
            if !symbol.is_local || symbol.is_hidden || file != symbol.file {
                found.globals.push(id);
            }
        }
    }
    for found in namesakes.values_mut() {
        found.all.dedup();
        found.globals.dedup();
        found.by_file.sort_unstable();
        found.by_file.dedup();
    }
    namesakes
}
