//! Finds functions by a name that is incomplete or misspelt.
//!
//! Demangling every symbol would cost more than the analysis. So symbols are first sifted by the
//! identifiers that stand in their mangled form, and only the few that remain are demangled.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::analysis::functions::{FunctionId, Functions};
use crate::support::sorted::distinct;
use crate::symbols::names::{self, FunctionKind};

const MAX_SUGGESTIONS: usize = 5;
const SHORTLIST: usize = 300;
const MAX_WORDS: usize = 6;
/// Edit distance is quadratic, so only this much of a name's end is compared.
const MAX_COMPARED: usize = 200;

/// The functions whose path ends in `query`, leaving aside types, traits and parameters.
pub(crate) fn by_path_end(functions: &Functions<'_>, query: &str) -> Vec<FunctionId> {
    let may_match = names::may_spell(query);
    let fits = |symbol: &[u8]| {
        is_mangled(symbol)
            && may_match(symbol)
            && names::split_fragment(symbol).is_none()
            && last_components(&plain_path(&names::demangle(symbol)), query) == query
    };
    defined(functions)
        .filter(|&id| functions.symbols(id).iter().any(|symbol| fits(symbol.name)))
        .collect()
}

fn defined(functions: &Functions<'_>) -> impl ParallelIterator<Item = FunctionId> {
    let ids = functions.par_ids();
    ids.filter(|&id| functions[id].declared_kind != FunctionKind::Plt)
}

/// The demangled names that `query` may have been meant for, the likeliest first.
pub(crate) fn similar_names(functions: &Functions<'_>, query: &str) -> Vec<String> {
    let query = names::demangle(query.as_bytes());
    let path = plain_path(&query);
    let spelled: Vec<&[u8]> = if is_mangled(query.as_bytes()) {
        identifiers(query.as_bytes()).collect()
    } else {
        path.rsplit("::").map(str::as_bytes).collect()
    };
    let words: Vec<Word<'_>> = spelled.into_iter().take(MAX_WORDS).map(Word::new).collect();
    let mut scored: Vec<_> = defined(functions)
        .flat_map_iter(|id| functions.symbols(id))
        .map(|symbol| {
            (
                Reverse(score(&words, symbol.name)),
                symbol.name.len(),
                symbol.name,
            )
        })
        .filter(|scored| scored.0.0 > 0)
        .collect();
    if scored.len() > SHORTLIST {
        scored.select_nth_unstable(SHORTLIST);
        scored.truncate(SHORTLIST);
    }
    let ranked = scored.into_iter().filter_map(|(_, _, symbol)| {
        let name = names::demangle(symbol);
        let distance = if is_mangled(query.as_bytes()) {
            distance(&query, &names::printable(symbol))?
        } else {
            let whole = plain_path(&name);
            distance(&path, last_components(&whole, &path)).or_else(|| distance(&path, &whole))?
        };
        Some((
            names::split_fragment(symbol).is_some(),
            distance,
            name.len(),
            name,
        ))
    });
    let ranked = distinct(ranked).into_iter().take(MAX_SUGGESTIONS);
    ranked.map(|(.., name)| name).collect()
}

/// One identifier of the query.
struct Word<'w> {
    text: &'w [u8],
    letters: u64,
    finder: memchr::memmem::Finder<'w>,
}

impl<'w> Word<'w> {
    fn new(text: &'w [u8]) -> Self {
        let text = &text[text.len().saturating_sub(MAX_COMPARED)..];
        Self {
            text,
            letters: letters(text),
            finder: memchr::memmem::Finder::new(text),
        }
    }

    /// Zero unless `other` is the word, give or take a few slips.
    fn likeness(&self, other: &[u8]) -> usize {
        let most = most_edits(self.text.len());
        let is_far = self.text.len().abs_diff(other.len()) > most
            || (self.letters & !letters(other)).count_ones() as usize > most;
        if is_far {
            return 0;
        }
        match edits(self.text, other) {
            edits if edits <= most => 4 * (self.text.len() - edits),
            _ => 0,
        }
    }
}

fn score(words: &[Word<'_>], symbol: &[u8]) -> usize {
    let mut best = [0; MAX_WORDS];
    let mut compare = |identifier: &[u8]| {
        for (word, best) in words.iter().zip(&mut best) {
            // Nothing beats an exact match.
            if *best < 4 * word.text.len() {
                *best = word.likeness(identifier).max(*best);
            }
        }
    };
    if is_mangled(symbol) {
        identifiers(symbol).for_each(&mut compare);
    } else {
        compare(symbol);
        compare(symbol.split(|&byte| byte == b'.').next().unwrap_or(symbol));
    }
    let or_part = |(word, best): (&Word<'_>, usize)| match best {
        0 => word.finder.find(symbol).map_or(0, |_| word.text.len()),
        _ => best,
    };
    words.iter().zip(best).map(or_part).sum()
}

fn is_mangled(name: &[u8]) -> bool {
    name.starts_with(b"_Z") || name.starts_with(b"_R")
}

/// What follows each number in a mangled name, for that length. A digit before the number may
/// belong to something else, so both readings are given.
fn identifiers(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let digit = |byte: u8| byte.is_ascii_digit().then(|| usize::from(byte - b'0'));
    let starts = name.windows(3).enumerate();
    let starts = starts.filter(|(_, at)| at[1].is_ascii_digit() && !at[2].is_ascii_digit());
    starts.flat_map(move |(position, at)| {
        let ones = usize::from(at[1] - b'0');
        let lengths = [digit(at[0]).map(|tens| 10 * tens + ones), Some(ones)];
        let rest = &name[position + 2..];
        lengths
            .into_iter()
            .filter_map(move |length| rest.get(..length?))
    })
}

/// The set of the characters in `text`, roughly, and without their case.
fn letters(text: &[u8]) -> u64 {
    let bit = |byte: &u8| 1 << (byte.to_ascii_uppercase() % 64);
    text.iter().fold(0, |set, byte| set | bit(byte))
}

fn most_edits(length: usize) -> usize {
    (length / 3).min(3)
}

fn edits(a: &[u8], b: &[u8]) -> usize {
    if a == b {
        return 0;
    }
    let lower = |text: &[u8]| {
        String::from_utf8_lossy(&text[text.len().saturating_sub(MAX_COMPARED)..]).to_lowercase()
    };
    strsim::osa_distance(&lower(a), &lower(b))
}

/// `None` if `name` is neither close to `query` nor holds it.
fn distance(query: &str, name: &str) -> Option<usize> {
    let (edits, most) = (
        edits(query.as_bytes(), name.as_bytes()),
        most_edits(query.len()),
    );
    (edits <= most || name.contains(query)).then_some(edits)
}

/// `a::b` of `void a<int>::b(char) const`, and of `<a as c>::b`.
fn plain_path(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let name = match name.strip_prefix('<') {
        Some(inner) => inner
            .split_once(" as ")
            .map_or_else(|| inner.to_owned(), |(own, rest)| format!("{own}<{rest}")),
        None => name,
    };
    let mut depth = 0_usize;
    let outside = name.chars().filter(|&c| {
        let before = depth;
        depth = (depth + usize::from(c == '<')).saturating_sub(usize::from(c == '>'));
        before == 0 && depth == 0 && c != '>'
    });
    let path: String = outside.take_while(|&c| c != '(').collect();
    let path = path.rsplit(' ').next().unwrap_or_default();
    path.trim_end_matches(':').to_owned()
}

/// The end of `path`, with as many components as `model` has.
fn last_components<'p>(path: &'p str, model: &str) -> &'p str {
    let cut = path.rmatch_indices("::").nth(model.matches("::").count());
    cut.map_or(path, |(at, _)| &path[at + 2..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_path_has_no_types() {
        for name in [
            "void a<int, x<y> >::b(char) const",
            "<a as c<d>>::b",
            "<a>::b::<u8>",
            "a::(anonymous namespace)::b()",
        ] {
            assert_eq!(plain_path(name), "a::b", "{name}");
        }
    }

    #[test]
    fn an_identifier_may_follow_a_digit() {
        let found: Vec<&[u8]> = identifiers(b"_ZN2v88internal12ParseProgramEv").collect();
        for wanted in ["v8", "internal", "ParseProgram"] {
            assert!(found.contains(&wanted.as_bytes()), "{wanted}");
        }
    }
}
