//! Builds the model of a binary: a summary of every function, and a body where one is wanted.

use std::sync::Mutex;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::body::{self, Addresses};
use super::features::{self, Extractor};
use super::indirect::methods;
use super::model::{Body, Function, FunctionIndex, SKETCH_SIZE};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::profile::hashing::{BlockHashes, Code, Hasher, add_looser};
use crate::profile::{FamilyCounts, Profile};
use crate::support::graph::csr::Csr;
use crate::support::sorted::distinct;
use crate::symbols::stable::source_name;

pub struct Describer<'c> {
    pub context: &'c BinaryContext<'c>,
    pub hasher: Hasher<'c>,
    /// By [`FunctionIndex`].
    pub mains: Vec<FunctionId>,
    /// One for each thread, so that all its functions share buffers and what they remember.
    decoded: Vec<Mutex<Option<Decoded<'c>>>>,
}

/// What a function's summary leaves behind for its body. The buffers serve the next function too.
#[derive(Default)]
struct Decoded<'c> {
    code: Code<'c>,
    hashes: Vec<BlockHashes>,
    features: Csr,
    extractor: Extractor,
}

impl<'c> Describer<'c> {
    pub fn new(context: &'c BinaryContext<'c>) -> Self {
        let hasher = Hasher::new(context);
        Self {
            context,
            mains: hasher.functions(),
            hasher,
            decoded: (0..rayon::current_num_threads())
                .map(|_| Mutex::default())
                .collect(),
        }
    }

    pub fn index_of(&self, id: FunctionId) -> Option<FunctionIndex> {
        self.mains
            .binary_search(&id)
            .ok()
            .map(|index| index as FunctionIndex)
    }

    /// Every function, with a body if it has counts in `profile`.
    pub fn profiled(&self, profile: &Profile) -> Vec<Function> {
        let describe = |decoded: &mut Decoded<'c>, &main: &FunctionId| {
            let function = self.summary(decoded, main);
            let counts = profile.counts(self.context.function(main));
            Function {
                body: counts.map(|_| self.body_of(decoded, counts).0),
                ..function
            }
        };
        self.mains
            .par_iter()
            .map(|main| self.with_buffers(|decoded| describe(decoded, main)))
            .collect()
    }

    /// Every function. One that is named like an `old` one that ran will most likely be wanted
    /// whole, so its body is built while it is decoded.
    pub fn unprofiled(&self, old: &[Function]) -> (Vec<Function>, Vec<Option<(Body, Addresses)>>) {
        let ran = old
            .iter()
            .filter(|function| function.body.is_some() && !function.name.is_empty());
        let names: FxHashSet<_> = ran
            .map(|function| source_name(&function.stable_name))
            .collect();
        let describe = |decoded: &mut Decoded<'c>, &main: &FunctionId| {
            let function = self.summary(decoded, main);
            let body = names
                .contains(source_name(&function.stable_name))
                .then(|| self.body_of(decoded, None));
            (function, body)
        };
        self.mains
            .par_iter()
            .map(|main| self.with_buffers(|decoded| describe(decoded, main)))
            .unzip()
    }

    /// A function's body, without counts.
    pub fn body(&self, function: FunctionIndex) -> (Body, Addresses) {
        self.with_buffers(|decoded| {
            self.summary(decoded, self.mains[function as usize]);
            self.body_of(decoded, None)
        })
    }

    /// `work` must start no parallel job: while waiting for one, the thread could come here again.
    fn with_buffers<T>(&self, work: impl FnOnce(&mut Decoded<'c>) -> T) -> T {
        let thread = rayon::current_thread_index().unwrap_or(0) % self.decoded.len();
        let mut decoded = self.decoded[thread]
            .lock()
            .expect("no other job has panicked");
        work(decoded.get_or_insert_default())
    }

    fn summary(&self, decoded: &mut Decoded<'c>, main: FunctionId) -> Function {
        let (
            program,
            Decoded {
                code,
                hashes,
                features,
                extractor,
            },
        ) = (self.context.program(), decoded);
        code.load(&self.hasher.referents, main);
        let name = String::from_utf8_lossy(&self.context.function(main).name().unwrap_or_default())
            .into_owned();
        let mut function = Function {
            stable_name: self.hasher.referents.stable_names[main.index()].to_string(),
            name,
            ..Function::default()
        };
        (function.hash, *hashes) = self.hasher.strict_hashes(code);

        let mut seen = FxHashSet::default();
        let mut refer = |id| {
            function.references.extend(
                Some(id)
                    .filter(|&id| id != main && seen.insert(id))
                    .and_then(|id| self.index_of(id)),
            )
        };
        features.clear();
        for &block in &code.blocks {
            features.push_with(|features| {
                for (instruction, meaning) in code.instructions(block) {
                    extractor.add(instruction, meaning, features);
                    meaning.function.into_iter().for_each(&mut refer);
                    let Some(data) = features::nameless_data(instruction, meaning) else {
                        continue;
                    };
                    match features::string(&program.image, data) {
                        Some(string) => {
                            features.push(string);
                            function.strings.push(string);
                        }
                        None => methods(program, data).for_each(&mut refer),
                    }
                }
            });
            function.instructions += code.instructions(block).len() as u32;
        }
        function.strings = distinct(function.strings);
        function.sketch = sketch(features.all());
        function
    }

    fn body_of(
        &self,
        decoded: &mut Decoded<'c>,
        counts: Option<&FamilyCounts>,
    ) -> (Body, Addresses) {
        add_looser(&decoded.code, &mut decoded.hashes);
        body::build(
            self,
            &decoded.code,
            &decoded.hashes,
            &decoded.features,
            counts,
        )
    }
}

fn sketch(features: &[u32]) -> [u16; SKETCH_SIZE] {
    let mut least = [u16::MAX; SKETCH_SIZE];
    for &feature in features {
        let bucket = &mut least[feature as usize % SKETCH_SIZE];
        *bucket = (*bucket).min((feature >> 16) as u16);
    }
    least.map(|value| value.wrapping_add(1))
}
