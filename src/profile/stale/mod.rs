//! Carries a profile from the build that it was taken from to a newer one.
//!
//! Functions are paired first, and then the blocks of each pair, across fragments and through
//! inlining that came or went. A minimum-cost flow fills in the rest.
//!
//! ```
//! use boltlite::{Binary, BinaryContext, profile::Profile, stale::ProfiledBuild};
//!
//! let binary = Binary::open("inputs/three-way-split/bin")?;
//! let old = BinaryContext::analyze(&binary)?;
//! let profile = Profile::read(b"0 [unknown] 0 1 main 0 0 1\n", &old)?;
//! let new = &old;
//! let carried = ProfiledBuild::new(&old, &profile).carry_to(new, &|_, _| ())?;
//! assert_eq!(carried.summary.lost, 0);
//! assert!(carried.fdata.starts_with(b"0 [unknown] 0 1 main 0 0 1\n"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod blocks;
mod body;
mod counts;
mod describe;
mod dispatch;
mod emit;
mod exceptions;
mod features;
mod graph;
mod indirect;
mod infer;
mod inlining;
mod lines;
mod model;
mod pairing;
mod predict;
mod program;
mod stored;
mod summary;
mod transfer;
mod uncounted;

pub use blocks::Level;
pub use pairing::Evidence;
pub use summary::{Change, FunctionPair, FunctionTally, Loss, Summary, Uncounted};

use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_64;

use crate::analysis::context::BinaryContext;
use crate::profile::{Profile, ProfileKind};
use body::Addresses;
use describe::{Describer, PlacedBody};
use lines::LineMap;
use model::{Body, Function, FunctionIndex};
use pairing::Pairing;

/// Why a profile cannot be carried.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StaleError {
    /// The file is not a stored profile.
    #[error("it is neither an ELF file nor a profile stored by `boltlite hash --profile`")]
    NotStored,
    /// A later release of boltlite stored the profile.
    #[error("it is a stored profile of version {0}, which needs a later boltlite")]
    UnknownVersion(u32),
    /// The stored profile was cut short or edited.
    #[error("the stored profile is damaged: line {line}: {cause}")]
    Damaged {
        /// Counted from 1.
        line: usize,
        /// What is wrong with it.
        cause: String,
    },
    /// The builds are for different processors.
    #[error("the builds differ in architecture: {old} and {new}")]
    Architectures {
        /// That of the profiled build.
        old: String,
        /// That of the new build.
        new: String,
    },
    /// No function with counts has a counterpart.
    #[error("none of the profiled code is in the new build")]
    NothingCarried,
}

/// A build with its profile: all that matching needs, without the binary.
#[derive(Debug, PartialEq)]
pub struct ProfiledBuild {
    architecture: String,
    origin: Origin,
    functions: Vec<Function>,
}

/// What the counts rest on.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Origin {
    /// How many samples, if they are known to be sampled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
    /// Whether they are inferred from samples of addresses, and so are no numbers of executions.
    #[serde(default)]
    is_inferred: bool,
}

/// A profile for the new build.
#[derive(Debug)]
#[non_exhaustive]
pub struct Carried {
    /// The profile, in BOLT's fdata format.
    pub fdata: Vec<u8>,
    /// What became of the old one.
    pub summary: Summary,
}

impl ProfiledBuild {
    /// Joins a binary with a profile that was read for it.
    pub fn new(context: &BinaryContext<'_>, profile: &Profile) -> Self {
        Self {
            architecture: context.architecture().to_string(),
            origin: Origin {
                samples: profile.samples(),
                is_inferred: matches!(profile.kind(), ProfileKind::Samples | ProfileKind::Mixed),
            },
            functions: Describer::new(context).profiled(profile),
        }
    }

    /// Carries the profile to another build. `on_progress` hears how many of how many functions are done.
    pub fn carry_to(
        &self,
        new: &BinaryContext<'_>,
        on_progress: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Carried, StaleError> {
        if self.architecture != new.architecture().to_string() {
            return Err(StaleError::Architectures {
                old: self.architecture.clone(),
                new: new.architecture().to_string(),
            });
        }
        let mut describer = Describer::new(new);
        let (new, bodies) = describer.unprofiled(&self.functions);
        let pairing = Pairing::new(&self.functions, &new);
        let successor = |old| Some(&bodies[pairing.successor(old)?].as_ref()?.0);
        let builds = Builds {
            origin: self.origin,
            lines: LineMap::new(&self.functions, successor),
            old: &self.functions,
            new: &new,
            pairing,
            bodies: bodies
                .into_iter()
                .map(|body| body.map(OnceLock::from).unwrap_or_default())
                .collect(),
            source_names: [&self.functions, &new]
                .map(|functions| functions.iter().map(source_name_hash).collect()),
            was_called: called_functions(&self.functions),
            describer,
        };
        let (flows, summary) = program::carry(&builds, on_progress);
        let fdata = emit::fdata(&builds, &flows);
        if fdata.is_empty() {
            Err(StaleError::NothingCarried)
        } else {
            Ok(Carried { fdata, summary })
        }
    }
}

/// The two builds of one run.
struct Builds<'a> {
    old: &'a [Function],
    new: &'a [Function],
    origin: Origin,
    pairing: Pairing,
    lines: LineMap,
    /// For each old function, whether a block that calls it ran.
    was_called: Vec<bool>,
    /// For each old and each new function, a hash of the name of its source function.
    source_names: [Vec<u32>; 2],
    describer: Describer<'a>,
    /// Most of a large program never runs, so a new function's body is built when it is first wanted.
    bodies: Vec<OnceLock<PlacedBody>>,
}

impl Builds<'_> {
    /// An old function's body, if the profile tells what it did.
    fn counted_body(&self, function: FunctionIndex) -> Option<&Body> {
        self.old[function]
            .body
            .as_ref()
            .filter(|body| !body.is_opaque())
    }

    /// Whether the profile shows that a new function's predecessor was called, but not what it did.
    /// BOLT's instrumentation is silent on the functions that it cannot rewrite.
    fn is_opaque(&self, new: FunctionIndex) -> bool {
        self.pairing.old_of[new].is_some_and(|old| {
            self.old[old]
                .body
                .as_ref()
                .map_or(self.was_called[old], Body::is_opaque)
        })
    }

    /// Whether a new function has a predecessor that never ran.
    fn never_ran(&self, new: FunctionIndex) -> bool {
        let old = self.pairing.old_of[new];
        old.is_some_and(|old| self.old[old].body.is_none() && !self.was_called[old])
    }

    fn new_body(&self, function: FunctionIndex) -> &Body {
        &self.described(function).0
    }

    fn described(&self, function: FunctionIndex) -> &(Body, Addresses) {
        self.bodies[function].get_or_init(|| Box::new(self.describer.body(function)))
    }
}

fn source_name_hash(function: &Function) -> u32 {
    xxh3_64(function.source_name().as_bytes()) as u32
}

fn called_functions(functions: &[Function]) -> Vec<bool> {
    let mut is_called = vec![false; functions.len()];
    for body in functions.iter().flat_map(|function| &function.body) {
        let made = body
            .calls
            .iter()
            .filter(|call| body.blocks[call.block as usize].count > 0);
        made.filter_map(|call| call.callee)
            .for_each(|callee| is_called[callee] = true);
    }
    is_called
}

/// At most `width` items of a sorted list, from around the place of `value`.
fn around<T: Ord>(list: &[T], value: T, width: usize) -> &[T] {
    if list.len() <= width {
        return list;
    }
    let start = list
        .partition_point(|item| *item < value)
        .saturating_sub(width / 2)
        .min(list.len() - width);
    &list[start..start + width]
}
