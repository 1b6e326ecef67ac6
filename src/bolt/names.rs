//! Function names as BOLT spells them: `foo`, `foo/1`, `foo/file.c/1` and `foo@PLT`.
//!
//! A local symbol is numbered among all local symbols of its name, in address order.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::naming::Naming;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::binary::elf::{Symbol, SymbolKind};
use crate::support::sorted::run_of;
use crate::symbols::names::{FunctionKind, strip_digits};

/// BOLT's name for a function that only an FDE declares; its address follows.
const UNNAMED: &str = "__BOLT_FDE_FUNCat";

/// Whether BOLT made the name up for a linker's stub, or for a section of them.
pub(crate) fn is_stub(name: &[u8]) -> bool {
    let by_mold = name.starts_with(b"_PROCEDURE_LINKAGE_TABLE_")
        || memchr::memmem::find(name, b"$plt").is_some();
    name.ends_with(b"@PLT") || name.starts_with(b"__BOLT_PSEUDO_") || by_mold
}

/// In YAML, `foo/1(*2)` says that `foo/1` has two names.
pub(crate) fn without_name_count(name: &[u8]) -> &[u8] {
    let stem = || strip_digits(name.strip_suffix(b")")?)?.strip_suffix(b"(*");
    stem().unwrap_or(name)
}

pub(crate) struct BoltNames<'c> {
    context: &'c BinaryContext<'c>,
    naming: Naming<'c>,
    /// The address of each local symbol, after the [`key`] of its name alone and of its name and file; sorted.
    locals: Vec<(u64, u64)>,
    /// The symbols that mold gives PLT stubs, in address order.
    stubs: Vec<&'c Symbol<'c>>,
}

fn key(name: &[u8], file: &[u8]) -> u64 {
    xxh3_64_with_seed(name, xxh3_64(file))
}

impl<'c> BoltNames<'c> {
    pub fn new(context: &'c BinaryContext<'c>) -> Self {
        let mut names = Self {
            context,
            naming: Naming::of(context.program()),
            locals: Vec::new(),
            stubs: Vec::new(),
        };
        let image = context.image();
        let plt = image.span(|section| section.is_plt());
        let is_in_plt = |it: &&Symbol<'_>| {
            plt.contains(&it.address) && image.section_at(it.address).is_some_and(|it| it.is_plt())
        };
        names.stubs.extend(
            image
                .own_symbols()
                .iter()
                .filter(|it| it.kind == SymbolKind::Function)
                .filter(is_in_plt),
        );
        names.stubs.sort_by_key(|symbol| symbol.address);
        let symbols = image.symbols.iter();
        // BOLT passes over what is at address 0, as the first thread-local is.
        for symbol in
            symbols.filter(|it| it.is_local && it.kind != SymbolKind::File && it.address != 0)
        {
            for file in [Some(&b""[..]), names.file_of(symbol)]
                .into_iter()
                .flatten()
            {
                names.locals.push((key(symbol.name, file), symbol.address));
            }
        }
        names.locals.sort_unstable();
        names
    }

    /// The name to write in a profile.
    pub fn name(&self, id: FunctionId) -> Vec<u8> {
        let name = self.symbol(id).map(|symbol| self.of_symbol(symbol));
        let stub = || self.spellings(id).next().filter(|_| self.is_stub(id));
        name.or_else(stub).unwrap_or_else(|| self.by_address(id))
    }

    /// The name of a function that has no symbol in `.symtab`.
    pub fn by_address(&self, id: FunctionId) -> Vec<u8> {
        format!("{UNNAMED}{:x}", self.context.function(id).address()).into()
    }

    fn symbol(&self, id: FunctionId) -> Option<&'c Symbol<'c>> {
        if self.is_stub(id) {
            run_of(
                &self.stubs,
                |it| it.address,
                self.context.function(id).address(),
            )
            .first()
            .copied()
        } else {
            self.naming.symbol(id)
        }
    }

    fn is_stub(&self, id: FunctionId) -> bool {
        self.context.function(id).kind() == FunctionKind::Plt
    }

    /// The function's own symbols, and the label that BOLT may take in their place.
    fn symbols(&self, id: FunctionId) -> impl Iterator<Item = &'c Symbol<'c>> {
        let own = self.context.program().functions.symbols(id);
        let is_other = |label: &&Symbol<'_>| own.iter().all(|it| it.name != label.name);
        own.iter().chain(self.symbol(id).filter(is_other))
    }

    /// Every name that a profile may know the function by: `foo/1` before `foo/file.c/1`, aliases last.
    pub fn spellings(&self, id: FunctionId) -> impl Iterator<Item = Vec<u8>> {
        let import = self
            .context
            .program()
            .functions
            .symbols(id)
            .first()
            .filter(|_| self.is_stub(id));
        self.symbols(id).flat_map(move |symbol| {
            let first = if import.is_some_and(|import| std::ptr::eq(import, symbol)) {
                [symbol.name, b"@PLT"].concat()
            } else {
                self.of_symbol(symbol)
            };
            let with_file = self.file_of(symbol).map(|file| self.numbered(symbol, file));
            [Some(first), with_file].into_iter().flatten()
        })
    }

    /// `foo` for a global, `foo/1` for a local.
    pub fn of_symbol(&self, symbol: &Symbol<'c>) -> Vec<u8> {
        if symbol.is_local {
            self.numbered(symbol, b"")
        } else {
            symbol.name.to_vec()
        }
    }

    fn numbered(&self, symbol: &Symbol<'c>, file: &'c [u8]) -> Vec<u8> {
        let prefix: &[u8] = if symbol.name.starts_with(b".L") {
            b"PG"
        } else {
            b""
        };
        let namesakes = run_of(&self.locals, |local| local.0, key(symbol.name, file));
        let earlier = namesakes.partition_point(|local| local.1 < symbol.address);
        let slash: &[u8] = if file.is_empty() { b"" } else { b"/" };
        [
            prefix,
            symbol.name,
            slash,
            file,
            format!("/{}", earlier + 1).as_bytes(),
        ]
        .concat()
    }

    /// The function that each of `wanted` names, if any.
    pub fn resolve<'n>(&self, wanted: impl Iterator<Item = &'n [u8]>) -> Vec<Option<FunctionId>> {
        let wanted: Vec<_> = wanted.collect();
        // Spelling a name costs more than ruling it out by its stem.
        let stem = |name: &'_ [u8]| {
            xxh3_64(&name[..memchr::memchr2(b'/', b'@', name).unwrap_or(name.len())])
        };
        let stems: rustc_hash::FxHashSet<u64> = wanted.iter().map(|name| stem(name)).collect();
        let functions = &self.context.program().functions;
        let is_wanted = |&id: &FunctionId| {
            self.symbols(id)
                .any(|symbol| stems.contains(&stem(symbol.name)))
        };
        let known: FxHashMap<Vec<u8>, FunctionId> = functions
            .ids()
            .filter(is_wanted)
            .flat_map(|id| self.spellings(id).map(move |name| (name, id)))
            .collect();
        let unnamed = |name: &[u8]| {
            let digits = str::from_utf8(name).ok()?.strip_prefix(UNNAMED)?;
            functions.starting_at(u64::from_str_radix(digits, 16).ok()?)
        };
        wanted
            .into_iter()
            .map(|name| known.get(name).copied().or_else(|| unnamed(name)))
            .collect()
    }

    /// Only typed functions get a name with their file in it.
    fn file_of(&self, symbol: &Symbol<'_>) -> Option<&'c [u8]> {
        let file = self
            .context
            .image()
            .symbols
            .get(symbol.file? as usize)?
            .name;
        (symbol.kind == SymbolKind::Function && !file.is_empty()).then_some(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Binary;

    #[test]
    fn namesakes_are_numbered_by_address_and_by_file() {
        let binary = Binary::open("inputs/same-name-statics/bin").unwrap();
        let context = BinaryContext::analyze(&binary).unwrap();
        let names = BoltNames::new(&context);
        let second = context.functions_named("check")[1].id();
        let spellings: Vec<_> = names.spellings(second).collect();
        assert_eq!(spellings, [&b"check/2"[..], b"check/util.c/1"]);
        let main = context.functions_named("main")[0].id();
        let wanted = [
            &spellings[0][..],
            &spellings[1],
            b"main",
            b"frame_dummy",
            b"check/9",
        ];
        assert_eq!(
            names.resolve(wanted.into_iter()),
            [Some(second), Some(second), Some(main), None, None]
        );
    }
}
