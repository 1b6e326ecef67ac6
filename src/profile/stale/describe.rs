//! Builds the model of a binary: every function's names, a summary of the code of those that may
//! need one to be paired, and a body where one is wanted.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{self, Addresses};
use super::features::{self, Extractor, Kind};
use super::indirect::methods;
use super::lines::LineTable;
use super::model::{Body, Function, FunctionIndex, SKETCH_SIZE};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::arch::InstructionKind;
use crate::profile::hashing::{Code, Hasher, Levels};
use crate::profile::{FamilyCounts, Profile};
use crate::support::graph::csr::Csr;
use crate::support::ids::Id;
use crate::support::memo::PerThread;
use crate::support::sorted::distinct;

/// A body with its addresses. Most functions have none, so it is boxed.
pub type PlacedBody = Box<(Body, Addresses)>;

pub struct Describer<'c> {
    pub context: &'c BinaryContext<'c>,
    pub hasher: Hasher<'c>,
    /// By [`FunctionIndex`].
    pub mains: Vec<FunctionId>,
    /// The reverse of `mains`.
    indices: Vec<Option<FunctionIndex>>,
    pub lines: LineTable,
    decoded: PerThread<Decoded<'c>>,
}

/// What a function's summary leaves behind for its body. The buffers serve the next function too.
pub struct Decoded<'c> {
    pub code: Code<'c, Extractor>,
    pub levels: Levels,
    /// The features of the names and strings in each of the code's blocks.
    pub named: Csr,
    is_referred_to: FxHashSet<FunctionId>,
}

impl<'c> Describer<'c> {
    pub fn new(context: &'c BinaryContext<'c>) -> Self {
        let hasher = Hasher::new(context);
        let mains = hasher.functions();
        let mut indices = vec![None; context.functions().len()];
        FunctionIndex::zip(&mains).for_each(|(index, main)| indices[main.index()] = Some(index));
        Self {
            context,
            mains,
            indices,
            hasher,
            lines: LineTable::default(),
            decoded: PerThread::default(),
        }
    }

    pub fn index_of(&self, id: FunctionId) -> Option<FunctionIndex> {
        self.indices[id.index()]
    }

    pub fn address(&self, function: FunctionIndex) -> u64 {
        self.context.function(self.mains[function]).address()
    }

    /// Every function, with a body if it has counts in `profile`.
    ///
    /// Most of a large program never runs. Of that, only the functions that were called are
    /// summarised, and those that must be told from namesakes near the code that ran.
    pub fn profiled(&mut self, profile: &Profile) -> Vec<Function> {
        let mut functions = self.names();
        let counts = |index: usize| profile.counts(self.context.function(self.mains[index]));
        let ran: Vec<bool> = (0..functions.len())
            .map(|at| counts(at).is_some())
            .collect();
        self.lines = self.lines_of(&ran);
        let ran_only = functions
            .par_iter_mut()
            .enumerate()
            .filter(|(at, _)| ran[*at]);
        ran_only.for_each(|(index, function)| {
            self.with_buffers(|decoded| {
                self.summarise(decoded, self.mains[index], function);
                function.body = Some(self.body_of(decoded, counts(index)).0);
            })
        });

        // For each source name near the code that ran, how many functions have it.
        let mut near: FxHashMap<&str, usize> = FxHashMap::default();
        for function in functions.iter().filter(|function| function.body.is_some()) {
            let referred = function.references.iter().map(|&it| &functions[it]);
            near.extend(referred.chain([function]).map(|it| (it.source_name(), 0)));
        }
        for function in &functions {
            near.entry(function.source_name())
                .and_modify(|count| *count += 1);
        }
        let mut is_wanted = super::called_functions(&functions);
        for ((function, is_wanted), ran) in functions.iter().zip(&mut is_wanted).zip(ran) {
            *is_wanted = !ran && (*is_wanted || near.get(function.source_name()) > Some(&1));
        }
        let rest = functions
            .par_iter_mut()
            .enumerate()
            .filter(|(at, _)| is_wanted[*at]);
        rest.for_each(|(index, function)| {
            self.with_buffers(|decoded| self.summarise(decoded, self.mains[index], function))
        });
        functions
    }

    /// Every function, with a summary unless its namesakes in the `old` build have none. One that
    /// is named like one that ran will most likely be wanted whole, so its body is built at once.
    pub fn unprofiled(&mut self, old: &[Function]) -> (Vec<Function>, Vec<Option<PlacedBody>>) {
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        enum Depth {
            Name,
            Summary,
            Body,
        }
        let mut depths: FxHashMap<&str, Depth> =
            FxHashMap::with_capacity_and_hasher(old.len(), Default::default());
        for function in old {
            let depth = match function.body {
                Some(_) if !function.name.is_empty() => Depth::Body,
                _ if function.is_summarised() => Depth::Summary,
                _ => Depth::Name,
            };
            let known = depths.entry(function.source_name()).or_insert(depth);
            *known = depth.max(*known);
        }
        let mut functions = self.names();
        let depth = |function: &Function| {
            *depths
                .get(function.source_name())
                .unwrap_or(&Depth::Summary)
        };
        let depths: Vec<Depth> = functions.iter().map(depth).collect();
        if old
            .iter()
            .flat_map(|function| &function.body)
            .any(Body::has_lines)
        {
            self.lines = self.lines_of(&Vec::from_iter(depths.iter().map(|&it| it > Depth::Name)));
        }
        let describe = |((function, &main), depth): ((&mut Function, &FunctionId), Depth)| {
            if depth == Depth::Name {
                return None;
            }
            self.with_buffers(|decoded| {
                self.summarise(decoded, main, function);
                (depth == Depth::Body).then(|| Box::new(self.body_of(decoded, None)))
            })
        };
        let bodies = functions.par_iter_mut().zip(&self.mains).zip(depths);
        let bodies = bodies.map(describe).collect();
        (functions, bodies)
    }

    /// A function's body, without counts.
    pub fn body(&self, function: FunctionIndex) -> (Body, Addresses) {
        self.with_buffers(|decoded| {
            self.summarise(decoded, self.mains[function], &mut Function::default());
            self.body_of(decoded, None)
        })
    }

    fn names(&self) -> Vec<Function> {
        let named = |&main: &FunctionId| Function {
            name: String::from_utf8_lossy(&self.context.function(main).name().unwrap_or_default())
                .into_owned(),
            stable_name: self.hasher.referents.stable_names[main.index()].to_string(),
            ..Function::default()
        };
        self.mains.iter().map(named).collect()
    }

    fn lines_of(&self, is_wanted: &[bool]) -> LineTable {
        let wanted = FunctionIndex::zip(is_wanted).filter(|(_, is_wanted)| **is_wanted);
        let addresses: Vec<u64> = wanted.map(|(function, _)| self.address(function)).collect();
        LineTable::read(self.context.image(), &addresses)
    }

    fn with_buffers<T>(&self, work: impl FnOnce(&mut Decoded<'c>) -> T) -> T {
        let new = || Decoded {
            code: Code::new(&self.hasher.referents),
            levels: Levels::default(),
            named: Csr::default(),
            is_referred_to: FxHashSet::default(),
        };
        self.decoded.with(new, work)
    }

    fn summarise(&self, decoded: &mut Decoded<'c>, main: FunctionId, function: &mut Function) {
        let (program, code) = (self.context.program(), &mut decoded.code);
        code.load(&self.hasher.referents, main);
        function.hash = decoded.levels.strict(code);
        decoded.named.clear();
        decoded.is_referred_to.clear();
        let mut refer = |id| {
            if id != main && decoded.is_referred_to.insert(id) {
                function.references.extend(self.index_of(id));
            }
        };
        let mut least = [u16::MAX; SKETCH_SIZE];
        for &block in &code.blocks {
            let named = decoded.named.push_with(|features| {
                for site in code.sites(block) {
                    site.function.into_iter().for_each(&mut refer);
                    if site.names != 0 && site.kind != Some(InstructionKind::Branch) {
                        features.push(features::feature(Kind::Name, [site.names]));
                    } else if let (0, None, Some(data)) = (site.names, site.kind, site.target) {
                        match features::string(&program.image, data) {
                            Some(string) => {
                                features.push(string);
                                function.strings.push(string);
                            }
                            None => methods(program, data).for_each(&mut refer),
                        }
                    }
                }
            });
            for &feature in code.collector().of(block).iter().chain(&*named) {
                let bucket = &mut least[feature as usize % SKETCH_SIZE];
                *bucket = (*bucket).min((feature >> 16) as u16);
            }
            function.instructions += code.mnemonics(block).len() as u32;
        }
        function.strings = distinct(std::mem::take(&mut function.strings));
        function.sketch = least.map(|value| value.wrapping_add(1));
    }

    fn body_of(
        &self,
        decoded: &mut Decoded<'c>,
        counts: Option<&FamilyCounts>,
    ) -> (Body, Addresses) {
        decoded.levels.add_looser(&decoded.code);
        body::build(self, decoded, counts)
    }
}
