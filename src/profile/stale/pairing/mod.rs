//! Pairs the functions of two builds, one to one, from the strongest evidence down.
//!
//! Exact keys come first: names, then code. Each pair then vouches for the namesakes among its
//! callers and callees, which is how the instances of a Rust generic are told apart. What is left
//! is scored against the few candidates that share a clue with it; see [`scoring`].

mod scoring;

use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::Serialize;
use smallvec::SmallVec;

use super::model::{Function, FunctionIndex};
use crate::support::graph::csr::Csr;
use crate::support::ids::Id;

/// Equal code says little about a function shorter than this.
const TELLING_INSTRUCTIONS: u32 = 8;

/// Much of a program calls its allocator, so a popular callee vouches for no one.
const MAX_VOUCHING_CALLERS: usize = 4;
/// How alike namesakes must be for a neighbour to vouch for them.
pub const MIN_RESEMBLANCE: f32 = 0.4;

/// Each round pairs what has become certain through the one before.
const SCORE_THRESHOLDS: [f32; 5] = [0.62, 0.5, 0.42, 0.34, 0.3];

/// Why two functions were paired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evidence {
    /// The same symbol name.
    Name,
    /// The same name, but for build hashes and clone suffixes.
    StableName,
    /// The same code.
    Content,
    /// Namesakes that paired functions call, or that call paired functions.
    CallGraph,
    /// Similar callers, callees, strings, code and demangled names.
    Similarity,
}

#[derive(Debug)]
pub struct Pairing {
    pub new_of: Vec<Option<(FunctionIndex, Evidence)>>,
    pub old_of: Vec<Option<FunctionIndex>>,
}

impl Pairing {
    pub fn new(old: &[Function], new: &[Function]) -> Self {
        let mut pairer = Pairer {
            sides: [Side::new(old), Side::new(new)],
            pairing: Self {
                new_of: vec![None; old.len()],
                old_of: vec![None; new.len()],
            },
            fresh: Vec::new(),
        };
        pairer.run();
        pairer.pairing
    }

    pub fn successor(&self, old: FunctionIndex) -> Option<FunctionIndex> {
        self.new_of[old].map(|(new, _)| new)
    }

    /// The pair that a function of side 0 (old) or 1 (new) is in, named by its new function.
    pub fn pair_of(&self, side: usize, function: FunctionIndex) -> Option<FunctionIndex> {
        if side == 0 {
            self.successor(function)
        } else {
            self.old_of[function].map(|_| function)
        }
    }
}

struct Side<'a> {
    functions: &'a [Function],
    sources: Vec<&'a str>,
    callers: Csr<FunctionIndex>,
}

impl<'a> Side<'a> {
    fn new(functions: &'a [Function]) -> Self {
        let references =
            FunctionIndex::all(functions.len())
                .zip(functions)
                .flat_map(|(caller, function)| {
                    function
                        .references
                        .iter()
                        .map(move |&callee| (callee, caller))
                });
        let callers = Csr::grouped(functions.len(), references);
        Self {
            functions,
            sources: functions.iter().map(Function::source_name).collect(),
            callers,
        }
    }
}

/// What to do when several functions on each side share a key.
#[derive(Clone, Copy, PartialEq)]
enum Ties {
    Skip,
    InOrder,
}

struct Pairer<'a> {
    sides: [Side<'a>; 2],
    pairing: Pairing,
    /// Pairs whose neighbours are yet to be looked at.
    fresh: Vec<[FunctionIndex; 2]>,
}

impl<'a> Pairer<'a> {
    fn run(&mut self) {
        let named = |name: &'a str| Some(name).filter(|name| !name.is_empty());
        self.pair_all(Evidence::Name, Ties::InOrder, |f, _| {
            Some((named(&f.name)?, f.hash))
        });
        // Clones are numbered afresh in each build, so their code outranks their names.
        self.pair_all(Evidence::Name, Ties::Skip, |f, source| {
            named(&f.name).filter(|_| source == f.stable_name)
        });
        self.pair_all(Evidence::StableName, Ties::Skip, |f, source| {
            Some((named(source)?, f.hash))
        });
        self.pair_all(Evidence::Name, Ties::Skip, |f, _| named(&f.name));
        self.spread();
        self.pair_all(Evidence::StableName, Ties::Skip, |f, _| {
            named(&f.stable_name)
        });
        self.pair_all(Evidence::StableName, Ties::Skip, |_, source| named(source));
        self.spread();
        self.pair_all(Evidence::Content, Ties::Skip, |f, _| {
            (f.instructions >= TELLING_INSTRUCTIONS).then_some(f.hash)
        });
        self.spread();
        let summarised = |pairer: &Self, side: usize| {
            let mut unpaired = pairer.unpaired(side);
            unpaired.retain(|&f| pairer.sides[side].functions[f].is_summarised());
            unpaired
        };
        let words =
            [0, 1].map(|side| scoring::name_words(&self.sides[side], &summarised(self, side)));
        for threshold in SCORE_THRESHOLDS {
            let unpaired = [summarised(self, 0), summarised(self, 1)];
            for pair in
                scoring::best_pairs(&self.sides, &self.pairing, &unpaired, &words, threshold)
            {
                self.pair(pair, Evidence::Similarity);
            }
            self.spread();
        }
        self.pair_all(Evidence::Content, Ties::InOrder, |f, source| {
            Some((source, f.hash))
        });
    }

    fn unpaired(&self, side: usize) -> Vec<FunctionIndex> {
        let all = FunctionIndex::all(self.sides[side].functions.len());
        all.filter(|&function| self.pairing.pair_of(side, function).is_none())
            .collect()
    }

    fn pair(&mut self, [old, new]: [FunctionIndex; 2], evidence: Evidence) {
        self.pairing.new_of[old] = Some((new, evidence));
        self.pairing.old_of[new] = Some(old);
        self.fresh.push([old, new]);
    }

    fn pair_all<K: Hash + Eq>(
        &mut self,
        evidence: Evidence,
        ties: Ties,
        key: impl Fn(&'a Function, &'a str) -> Option<K>,
    ) {
        for pair in self.agreeing([&self.unpaired(0), &self.unpaired(1)], ties, key) {
            self.pair(pair, evidence);
        }
    }

    /// The unpaired functions of two lists that have the same key, in the order of the old ones.
    fn agreeing<K: Hash + Eq>(
        &self,
        lists: [&[FunctionIndex]; 2],
        ties: Ties,
        key: impl Fn(&'a Function, &'a str) -> Option<K>,
    ) -> Vec<[FunctionIndex; 2]> {
        let is_spent = |side: usize| {
            lists[side]
                .iter()
                .all(|&f| self.pairing.pair_of(side, f).is_some())
        };
        if is_spent(0) || is_spent(1) {
            return Vec::new();
        }
        let mut groups: FxHashMap<K, [SmallVec<[FunctionIndex; 4]>; 2]> = FxHashMap::default();
        for (
            side,
            Side {
                functions, sources, ..
            },
        ) in self.sides.iter().enumerate()
        {
            for &function in lists[side]
                .iter()
                .filter(|&&f| self.pairing.pair_of(side, f).is_none())
            {
                if let Some(key) = key(&functions[function], sources[function]) {
                    groups.entry(key).or_default()[side].push(function);
                }
            }
        }
        let even = groups.into_values().filter(|[old, new]| {
            old.len() == new.len() && (old.len() == 1 || ties == Ties::InOrder)
        });
        let mut pairs: Vec<_> = even
            .flat_map(|[old, new]| old.into_iter().zip(new).map(Into::into))
            .collect();
        pairs.sort_unstable();
        pairs
    }

    /// Pairs the namesakes around each fresh pair, and around those in turn.
    fn spread(&mut self) {
        while !self.fresh.is_empty() {
            let fresh = std::mem::take(&mut self.fresh);
            for &pair in &fresh {
                let [old, new] = [0, 1].map(|side| &self.sides[side].functions[pair[side]]);
                let callees = [&old.references[..], &new.references[..]];
                for pair in
                    self.agreeing(callees, Ties::InOrder, |f, source| Some((source, f.hash)))
                {
                    self.pair(pair, Evidence::CallGraph);
                }
                let ties = if old.hash == new.hash {
                    Ties::InOrder
                } else {
                    Ties::Skip
                };
                let found = self.agreeing(callees, ties, |_, source| Some(source));
                self.pair_if_alike(found);
            }
            for &pair in &fresh {
                let callers = [0, 1].map(|side| self.sides[side].callers.of(pair[side]));
                if callers
                    .iter()
                    .all(|callers| callers.len() <= MAX_VOUCHING_CALLERS)
                {
                    let found = self.agreeing(callers, Ties::Skip, |_, source| Some(source));
                    self.pair_if_alike(found);
                }
            }
        }
    }

    fn pair_if_alike(&mut self, pairs: Vec<[FunctionIndex; 2]>) {
        for pair in pairs {
            let [old, new] = [0, 1].map(|side| &self.sides[side].functions[pair[side]]);
            if old.resemblance(new) >= MIN_RESEMBLANCE {
                self.pair(pair, Evidence::CallGraph);
            }
        }
    }
}
