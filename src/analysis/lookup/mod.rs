//! Finds the functions or data objects that a name stands for. The HTML page searches the same
//! paths, and undoes the same decorations.

mod similar;

pub(crate) use similar::similar_names;

use std::borrow::Cow;

use rayon::prelude::*;

use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::{FunctionId, Functions};
use crate::binary::elf::{Symbol, SymbolKind};
use crate::support::sorted::distinct;
use crate::symbols::names::{self, FunctionKind};
use crate::symbols::path::{last_components, may_spell, plain_path};
use crate::symbols::stable::{source_name, stable_name};

impl BinaryContext<'_> {
    /// The functions that `name` stands for, in address order. Only the closest matches are given.
    ///
    /// | form | example |
    /// |---|---|
    /// | a symbol or an alias | `_ZN3app6Parser5parseEi`, `route.cold` |
    /// | demangled, with or without parameters | `app::Parser::parse(int)` |
    /// | the end of its path | `Parser::parse`, `Parser::parse(int).cold` |
    /// | as boltlite or BOLT prints it | `route+0x10`, `fn_401130`, `free@plt`, `helper/1(*2)` |
    /// | an address in it | `0x401136` |
    ///
    /// ```
    /// # let binary = boltlite::Binary::open("inputs/three-way-split/bin")?;
    /// let context = boltlite::BinaryContext::analyze(&binary)?;
    /// let [cold] = context.functions_named("route.cold/1(*2)")[..] else { panic!() };
    /// assert_eq!(cold.display_name(), "route.cold");
    /// # Ok::<(), boltlite::LoadError>(())
    /// ```
    pub fn functions_named(&self, name: &str) -> Vec<Function<'_>> {
        let functions = &self.program.functions;
        let mut found = match written_address(name) {
            Some(_) => Vec::new(),
            None => by_symbol(functions, name),
        };
        if found.is_empty() {
            found.extend(address_in(name).and_then(|address| functions.containing(address)));
        }
        found.into_iter().map(|id| self.function(id)).collect()
    }

    /// The data objects that `name` stands for, in address order.
    pub(crate) fn objects_named(&self, name: &str) -> Vec<&Symbol<'_>> {
        let objects: Vec<&Symbol<'_>> = self.objects().collect();
        let candidates = || objects.par_iter().map(|&it| (it, it.name));
        let mut found = closest(name, candidates);
        found.sort_by_key(|object| object.address);
        found.dedup_by_key(|object| object.address);
        found
    }

    /// The symbols of data. One that is exported may be given twice.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Symbol<'_>> {
        let image = &self.program.image;
        let symbols = image.symbols.iter().chain(&image.exports);
        symbols.filter(|symbol| match symbol.kind {
            SymbolKind::Object => true,
            // AArch64 marks data with `$d`.
            SymbolKind::Untyped => !symbol.name.starts_with(b"$") && !image.is_code(symbol.address),
            _ => false,
        })
    }
}

/// The value of `0x401136`.
pub(crate) fn written_address(query: &str) -> Option<u64> {
    let digits = query.strip_prefix("0x").or(query.strip_prefix("0X"))?;
    u64::from_str_radix(digits, 16).ok()
}

/// Also that of `fn_401136` and of `401136`, though not of a word such as `add`.
pub(crate) fn address_in(query: &str) -> Option<u64> {
    let bare = without_decoration(query);
    let digits = match bare.strip_prefix("fn_") {
        None => Some(query).filter(|it| it.contains(|c: char| c.is_ascii_digit())),
        digits => digits,
    };
    written_address(query).or_else(|| u64::from_str_radix(digits?, 16).ok())
}

fn by_symbol(functions: &Functions<'_>, query: &str) -> Vec<FunctionId> {
    let stub = without_decoration(query).strip_suffix("@plt");
    let candidates = || {
        let is_stub = |id| functions[id].declared_kind == FunctionKind::Plt;
        let ids = functions
            .par_ids()
            .filter(move |&id| is_stub(id) == stub.is_some());
        ids.flat_map_iter(|id| functions.symbols(id).iter().map(move |it| (id, it.name)))
    };
    distinct(closest(stub.unwrap_or(query), candidates))
}

fn closest<'s, T: Send, I>(query: &str, candidates: impl Fn() -> I) -> Vec<T>
where
    I: ParallelIterator<Item = (T, &'s [u8])>,
{
    let bare = without_decoration(query);
    for name in [query].into_iter().chain((bare != query).then_some(bare)) {
        let exact = candidates().filter(|(_, symbol)| *symbol == name.as_bytes());
        let exact: Vec<T> = exact.map(|(found, _)| found).collect();
        if !exact.is_empty() {
            return exact;
        }
    }
    let spelling = respelled(bare);
    let pattern = Pattern::new(&spelling);
    let may_match = may_spell(&pattern.path);
    let fitting: Vec<(T, Fit)> = candidates()
        .filter(|(_, symbol)| may_match(symbol))
        .filter_map(|(found, symbol)| Some((found, pattern.fit(symbol)?)))
        .collect();
    let best = fitting.iter().map(|it| it.1).min();
    let fitting = fitting.into_iter().filter(|it| Some(it.1) == best);
    fitting.map(|(found, _)| found).collect()
}

/// `f` of `f+0x12`, as findings write it, and of `f/1(*2)` or `f/a.c/1`, as BOLT does.
pub(crate) fn without_decoration(query: &str) -> &str {
    let cut = |text, mark, is_rest: fn(&str) -> bool| match str::rsplit_once(text, mark) {
        Some((name, rest)) if !name.is_empty() && is_rest(rest) => name,
        _ => text,
    };
    let name = cut(query.trim(), "+0x", |rest| {
        u64::from_str_radix(rest, 16).is_ok()
    });
    let name = cut(name, "(*", |rest| {
        rest.trim_end_matches(')').parse::<u32>().is_ok()
    });
    match cut(name, "/", |rest| rest.parse::<u32>().is_ok()) {
        local if local != name => local.split('/').next().unwrap_or(local),
        _ => name,
    }
}

/// What binutils and perf print, as [`names::demangle`] does.
fn respelled(query: &str) -> Cow<'_, str> {
    if let Some(class) = query.strip_prefix("vtable for ") {
        return format!("{{vtable({class})}}").into();
    }
    let clone = query
        .strip_suffix(']')
        .and_then(|it| it.rsplit_once(" [clone "));
    match clone.map(|(name, suffix)| [name, suffix].concat()) {
        Some(name) if names::split_fragment(name.as_bytes()).is_some() => name.into(),
        _ => query.into(),
    }
}

/// How well a symbol fits a query. The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    WithoutParameters,
    Path,
    PathEnd,
    /// The query's types are abridged: `<Lexer as Read>::fill`.
    Words,
}

/// A demangled name, which may be incomplete.
struct Pattern<'q> {
    name: &'q str,
    /// Such as `.cold`.
    suffix: &'q [u8],
    path: String,
}

impl<'q> Pattern<'q> {
    fn new(query: &'q str) -> Self {
        let (name, suffix) = query.split_at(names::stem(query.as_bytes()).len());
        Self {
            name,
            suffix: suffix.as_bytes(),
            path: plain_path(name),
        }
    }

    fn fit(&self, symbol: &[u8]) -> Option<Fit> {
        let stem = names::stem(symbol);
        if symbol[stem.len()..] != *self.suffix {
            return None;
        }
        let name = names::demangle(stem);
        match name.strip_prefix(self.name) {
            Some("") => return Some(Fit::Whole),
            Some(rest) if rest.starts_with('(') && !rest.contains(")::") => {
                return Some(Fit::WithoutParameters);
            }
            _ => {}
        }
        let path = symbol_path(stem, &name);
        if self.path.is_empty() || last_components(&path, &self.path) != self.path {
            None
        } else if self.name == self.path || squeezed(&name).contains(&squeezed(self.name)) {
            Some(if path == self.path {
                Fit::Path
            } else {
                Fit::PathEnd
            })
        } else {
            let mut own = words(&name);
            let is_abridged = words(self.name).all(|word| own.any(|it| it == word));
            (is_abridged && !self.name.contains('(')).then_some(Fit::Words)
        }
    }
}

/// The path that a symbol is found by, given its demangled name. A C function's has no version,
/// and no suffix such as `.isra.0`.
pub(crate) fn symbol_path(symbol: &[u8], demangled: &str) -> String {
    if demangled.as_bytes() != symbol {
        return plain_path(demangled);
    }
    let unversioned = demangled.split('@').next().unwrap_or(demangled);
    source_name(&stable_name(unversioned)).to_owned()
}

/// Without spaces and ABI tags.
fn squeezed(name: &str) -> String {
    let mut pieces = name.split("[abi:");
    let first = pieces.next();
    let untagged = pieces.map(|it| it.split_once(']').map_or(it, |(_, rest)| rest));
    first
        .into_iter()
        .chain(untagged)
        .flat_map(|it| it.split(' '))
        .collect()
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    let pieces = name.split(|c: char| !c.is_alphanumeric() && c != '_');
    pieces.filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Binary;
    use crate::binary::elf::Image;

    #[test]
    fn the_symbols_of_a_real_program_are_found_by_their_names_and_paths() {
        let binary = Binary::open(std::env::current_exe().unwrap()).unwrap();
        let symbols = Image::load(&binary).unwrap().symbols;
        let functions = symbols.iter().filter(|it| it.kind == SymbolKind::Function);
        let functions: Vec<&[u8]> = functions.map(|it| names::stem(it.name)).collect();
        assert!(functions.len() > 1000);
        for &symbol in functions.iter().step_by(7) {
            let name = names::demangle(symbol);
            for query in [symbol_path(symbol, &name), name] {
                let pattern = Pattern::new(&query);
                let is_found = may_spell(&pattern.path)(symbol) && pattern.fit(symbol).is_some();
                assert!(is_found, "`{query}` misses {}", symbol.escape_ascii());
            }
        }
    }
}
