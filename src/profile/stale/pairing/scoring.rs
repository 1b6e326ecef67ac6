//! Scores the functions that no exact key has paired.
//!
//! A function's clues are its name and the words in it, the pairs among its callers and callees,
//! its strings and parts of its sketch. An index from clue to function yields a bounded number of
//! candidates for each, so the work grows with the number of functions and not with its square.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Pairing, Side};
use crate::profile::stale::model::{Function, FunctionIndex};
use crate::support::sorted::distinct;

/// A clue that more functions share than this names only those at a similar place in the file.
const CANDIDATES_PER_CLUE: usize = 24;
/// A function's rarest clues are followed until it has this many candidates.
const CANDIDATES: usize = 64;

/// A wrong pair costs more than none, since an unpaired function is matched within its callers.
const RENAMED_SCORE: f32 = 0.5;

// The weights of a score's parts. These and the shares below were set by hand, on the tuning pairs
// of `docs/stale-profiles.md`.
const NAME_WEIGHT: f32 = 2.5;
const CODE_WEIGHT: f32 = 4.0;
const CALLERS_WEIGHT: f32 = 2.5;
const CALLEES_WEIGHT: f32 = 1.5;
const STRINGS_WEIGHT: f32 = 1.0;
/// Keeps a pair that has only a name and code from a perfect score.
const DOUBT_WEIGHT: f32 = 0.5;
/// The most that alike names or alike code get, where equal ones get 1, and what equal sizes add to the code's.
const ALIKE_SHARE: f32 = 0.8;
const SIZE_SHARE: f32 = 0.15;
/// What a pair loses for lying at opposite ends of the files.
const DISTANCE_PENALTY: f32 = 0.01;

/// For each function, sorted hashes of the words in its demangled name.
pub(super) type Words = Vec<Vec<u32>>;

pub(super) fn name_words(side: &Side, unpaired: &[FunctionIndex]) -> Words {
    let mut words = vec![Vec::new(); side.functions.len()];
    for &function in unpaired {
        let name = crate::symbols::names::demangle(side.sources[function].as_bytes());
        let hashes: Vec<u32> = split_words(&name)
            .map(|word| xxh3_64(word) as u32)
            .collect();
        // The instances of a template have much the same words, in another order.
        let neighbours = hashes
            .windows(2)
            .map(|pair| pair[0].rotate_left(1) ^ pair[1]);
        // Those words would drown its own name, which so counts as often as there are others.
        let own = xxh3_64(own_name(&name)) as u32;
        let mut all = distinct(hashes.iter().copied().chain(neighbours));
        all.extend((1..=all.len() as u32).map(|copy| own.wrapping_add(copy)));
        words[function] = distinct(all);
    }
    words
}

/// The last identifier of a demangled name that is outside its template arguments and parameters.
fn own_name(name: &str) -> &[u8] {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (mut depth, mut last) = (0u32, &b""[..]);
    for token in name.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b)) {
        match token {
            b"<" | b"(" | b"[" | b"{" => depth += 1,
            b">" | b")" | b"]" | b"}" => depth = depth.saturating_sub(1),
            b"const" => {}
            _ if depth == 0 && is_word(&token[0]) => last = token,
            _ => {}
        }
    }
    last
}

/// Splits at punctuation and where camel case starts a word.
fn split_words(name: &str) -> impl Iterator<Item = &[u8]> {
    let same_word = |a: &u8, b: &u8| {
        a.is_ascii_alphanumeric()
            && b.is_ascii_alphanumeric()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    name.as_bytes()
        .chunk_by(same_word)
        .filter(|word| word[0].is_ascii_alphanumeric())
}

/// For each clue, the positions of the new subjects that have it.
type Index = FxHashMap<u64, SmallVec<[usize; 2]>>;

struct Subject<'a> {
    index: FunctionIndex,
    function: &'a Function,
    source: &'a str,
    words: &'a [u32],
    callers: Vec<u32>,
    callees: Vec<u32>,
}

impl Subject<'_> {
    fn clues(&self) -> impl Iterator<Item = u64> {
        let lists = [
            self.words,
            &self.callers,
            &self.callees,
            &self.function.strings,
        ];
        let listed = (0u64..)
            .zip(lists)
            .flat_map(|(kind, list)| list.iter().map(move |&value| kind << 32 | u64::from(value)));
        let bands = self
            .function
            .sketch
            .chunks(4)
            .filter(|band| band.iter().any(|&value| value != 0));
        let bands = bands.map(|band| {
            band.iter()
                .fold(0, |bits, &value| bits << 16 | u64::from(value))
        });
        listed.chain(bands).chain([
            xxh3_64_with_seed(self.source.as_bytes(), 1),
            self.function.hash,
        ])
    }

    /// From 0 to 1, with `dice` to say how alike two lists are.
    fn score(&self, other: &Self, dice: impl Fn(&[u32], &[u32]) -> f32) -> f32 {
        let (a, b) = (self.function, other.function);
        let name = if self.source == other.source {
            1.0
        } else {
            ALIKE_SHARE * dice(self.words, other.words).powi(2)
        };
        let size = (a.instructions.min(b.instructions) + 1) as f32
            / (a.instructions.max(b.instructions) as f32 + 1.0);
        let code = if a.hash == b.hash {
            1.0
        } else {
            ALIKE_SHARE * a.resemblance(b) + SIZE_SHARE * size
        };
        let (mut sum, mut weights) = (
            NAME_WEIGHT * name + CODE_WEIGHT * code,
            NAME_WEIGHT + CODE_WEIGHT + DOUBT_WEIGHT,
        );
        for (weight, ours, theirs) in [
            (CALLERS_WEIGHT, &self.callers, &other.callers),
            (CALLEES_WEIGHT, &self.callees, &other.callees),
            (STRINGS_WEIGHT, &a.strings, &b.strings),
        ] {
            if !(ours.is_empty() && theirs.is_empty()) {
                sum += weight * dice(ours, theirs);
                weights += weight;
            }
        }
        sum / weights
    }
}

/// The share of two sorted lists' elements that are in both.
fn dice(a: &[u32], b: &[u32]) -> f32 {
    let (short, long) = if a.len() < b.len() { (a, b) } else { (b, a) };
    let shared = short
        .iter()
        .filter(|value| long.binary_search(value).is_ok())
        .count();
    2.0 * shared as f32 / (a.len() + b.len()).max(1) as f32
}

/// The most that [`dice`] can be for lists of these lengths, which rules out most candidates.
fn highest_dice(a: &[u32], b: &[u32]) -> f32 {
    2.0 * a.len().min(b.len()) as f32 / (a.len() + b.len()).max(1) as f32
}

/// The best-scoring pairs at or above `threshold`, each function in at most one.
pub(super) fn best_pairs(
    sides: &[Side; 2],
    pairing: &Pairing,
    unpaired: &[Vec<FunctionIndex>; 2],
    words: &[Words; 2],
    threshold: f32,
) -> Vec<[FunctionIndex; 2]> {
    let [old, new] = [0, 1].map(|side| {
        let pairs = |functions: &[FunctionIndex]| {
            distinct(
                functions
                    .iter()
                    .filter_map(|&f| Some(pairing.pair_of(side, f)?.0)),
            )
        };
        let subject = |&index: &FunctionIndex| {
            let function = &sides[side].functions[index];
            Subject {
                index,
                function,
                source: sides[side].sources[index],
                words: &words[side][index],
                callers: pairs(sides[side].callers.of(index)),
                callees: pairs(&function.references),
            }
        };
        unpaired[side].iter().map(subject).collect::<Vec<_>>()
    });
    let mut index = Index::default();
    for (position, subject) in new.iter().enumerate() {
        subject
            .clues()
            .for_each(|clue| index.entry(clue).or_default().push(position));
    }

    let mut scored: Vec<(f32, usize, usize)> = old
        .par_iter()
        .enumerate()
        .flat_map_iter(|(position, subject)| {
            let expected = position * new.len() / old.len();
            let new = &new;
            candidates(subject, &index, expected)
                .into_iter()
                .filter_map(move |candidate| {
                    // Among equals, the one at a similar place in the file wins.
                    let distance = candidate.abs_diff(expected) as f32 / new.len() as f32;
                    let is_namesake = subject.source == new[candidate].source;
                    let least = if is_namesake {
                        threshold
                    } else {
                        threshold.max(RENAMED_SCORE)
                    };
                    let reaching = |score: f32| {
                        Some(score - DISTANCE_PENALTY * distance).filter(|&score| score >= least)
                    };
                    reaching(subject.score(&new[candidate], highest_dice))?;
                    Some((
                        reaching(subject.score(&new[candidate], dice))?,
                        position,
                        candidate,
                    ))
                })
        })
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut taken = [vec![false; old.len()], vec![false; new.len()]];
    scored.retain(|&(_, a, b)| {
        let free = !taken[0][a] && !taken[1][b];
        if free {
            (taken[0][a], taken[1][b]) = (true, true);
        }
        free
    });
    scored
        .into_iter()
        .map(|(_, a, b)| [old[a].index, new[b].index])
        .collect()
}

fn candidates(subject: &Subject, index: &Index, expected: usize) -> Vec<usize> {
    let mut lists: Vec<_> = subject
        .clues()
        .filter_map(|clue| index.get(&clue))
        .collect();
    lists.sort_by_key(|list| list.len());
    let mut candidates = Vec::new();
    for list in lists {
        if candidates.len() >= CANDIDATES {
            break;
        }
        candidates.extend(crate::profile::stale::around(
            list,
            expected,
            CANDIDATES_PER_CLUE,
        ));
    }
    distinct(candidates)
}
