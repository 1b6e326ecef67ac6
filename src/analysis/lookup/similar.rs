//! Finds functions by a name that is misspelt.
//!
//! Demangling every symbol would cost more than the analysis. So symbols are first sifted by the
//! identifiers that stand in their mangled form, and only the few that remain are demangled.

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::analysis::functions::{FunctionId, Functions};
use crate::support::sorted::distinct;
use crate::symbols::names::{self, FunctionKind};
use crate::symbols::path::{last_components, plain_path};

const MAX_SUGGESTIONS: usize = 5;
const SHORTLIST: usize = 300;
const MAX_WORDS: usize = 6;
/// Edit distance is quadratic, so only this much of a name's end is compared.
const MAX_COMPARED: usize = 200;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identifier_may_follow_a_digit() {
        let found: Vec<&[u8]> = identifiers(b"_ZN2v88internal12ParseProgramEv").collect();
        for wanted in ["v8", "internal", "ParseProgram"] {
            assert!(found.contains(&wanted.as_bytes()), "{wanted}");
        }
    }
}
