//! What the addresses in instructions stand for, by stable name.

use std::borrow::Cow;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::binary::elf::{Pointer, SymbolKind};
use crate::symbols::stable::{is_anonymous, stable_name};

/// The thing at an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Referent {
    /// A function's first byte, with the hash of its stable name.
    Function(FunctionId, u64),
    /// An import, or a place in a named object, as a hash.
    Named(u64),
    /// A constant without a name of its own, or a place inside a function.
    Anonymous,
}

struct Object {
    address: u64,
    size: u64,
    name: u64,
}

pub(crate) struct Referents<'c> {
    pub context: &'c BinaryContext<'c>,
    /// The hash of each function's stable name.
    functions: Vec<u64>,
    /// By function; empty if it has no symbol.
    pub stable_names: Vec<Cow<'c, str>>,
    /// In address order.
    objects: Vec<Object>,
}

fn stable(name: &[u8]) -> Cow<'_, str> {
    // A library's symbol version is no part of the name.
    let name = &name[..memchr::memchr(b'@', name).unwrap_or(name.len())];
    match str::from_utf8(name) {
        Ok(name) => stable_name(name),
        Err(_) => stable_name(&String::from_utf8_lossy(name))
            .into_owned()
            .into(),
    }
}

fn name_hash(name: &[u8]) -> u64 {
    xxh3_64(stable(name).as_bytes())
}

impl<'c> Referents<'c> {
    pub fn new(context: &'c BinaryContext<'c>) -> Self {
        let program = context.program();
        let function = |index| {
            let Some((first, aliases)) = program
                .functions
                .symbols(FunctionId::new(index))
                .split_first()
            else {
                return (0, Cow::default());
            };
            let name = stable(first.name);
            // Which alias comes first is up to the linker.
            (
                aliases
                    .iter()
                    .map(|alias| name_hash(alias.name))
                    .fold(xxh3_64(name.as_bytes()), u64::min),
                name,
            )
        };
        let symbols = if program.image.symbols.is_empty() {
            &program.image.exports
        } else {
            &program.image.symbols
        };
        let mut objects: Vec<_> = symbols
            .par_iter()
            .filter(|symbol| symbol.kind == SymbolKind::Object && !is_anonymous(symbol.name))
            .map(|symbol| Object {
                address: symbol.address,
                size: symbol.size,
                name: name_hash(symbol.name),
            })
            .collect();
        objects.sort_unstable_by_key(|object| (object.address, object.size, object.name));
        let (functions, stable_names) = (0..program.functions.len())
            .into_par_iter()
            .map(function)
            .unzip();
        Self {
            context,
            functions,
            stable_names,
            objects,
        }
    }

    /// Looks through the GOT.
    pub fn at(&self, address: u64) -> Referent {
        if !self.context.image().got.contains(&address) {
            return self.directly_at(address);
        }
        match self.context.image().pointer(address) {
            Some(Pointer::Symbol {
                name,
                definition: None,
            }) => Referent::Named(name_hash(name)),
            Some(
                Pointer::Symbol {
                    definition: Some(to),
                    ..
                }
                | Pointer::Address(to)
                | Pointer::Resolved(to),
            ) => self.directly_at(to),
            _ => Referent::Anonymous,
        }
    }

    fn directly_at(&self, address: u64) -> Referent {
        if let Some(id) = self
            .context
            .program()
            .functions
            .starting_at(address)
            .filter(|_| {
                self.context
                    .program()
                    .scanner
                    .ranges
                    .code
                    .contains(&address)
            })
        {
            return Referent::Function(id, self.functions[id.index()]);
        }
        let before = &self.objects[..self
            .objects
            .partition_point(|object| object.address <= address)];
        match before
            .last()
            .map(|object| (object, address - object.address))
        {
            Some((object, offset)) if offset < object.size.max(1) => {
                Referent::Named(object.name.wrapping_add(offset))
            }
            _ => Referent::Anonymous,
        }
    }
}
