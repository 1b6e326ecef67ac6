//! Proves that an optimised binary is the same program as its original.
//!
//! The proof is a bisimulation. A *pair* is an address in each file from which the two run alike.
//! The loader's tables and the pointers in data give the first pairs; `walk` follows each through
//! its family, and meets further pairs at calls and address operands, until none is new. Only the
//! original is analysed. Symbols of the optimised file are hints, and its notes only word findings.
//!
//! ```
//! use boltlite::verify::{Verdict, Verification};
//! use boltlite::{Binary, BinaryContext};
//!
//! let binary = Binary::open("inputs/three-way-split/bin")?;
//! let original = BinaryContext::analyze(&binary)?;
//! let verification = Verification::of(&original, &binary)?;
//! assert!(verification.is_proved());
//! assert_eq!(verification.verdict(original.functions_named("route.cold")[0].id()), Some(Verdict::Proved));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod data;
mod files;
mod finding;
mod identity;
mod loader;
mod options;
mod relocations;
mod roots;
mod runtime_tables;
mod search;
mod seeds;
mod walk;

pub use files::VerifyError;
pub use finding::{Code, Finding, Place, Verdict};

use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::binary::elf::Binary;
use files::{Files, Loaded};
use search::{Goal, Search};

/// What was proved of an optimised file, and what was not.
#[derive(Debug)]
pub struct Verification {
    /// By function id.
    verdicts: Vec<Option<Verdict>>,
    families: FamilyCounts,
    findings: Vec<Finding>,
    rewriting_options: Vec<String>,
}

/// How many families of the original have each verdict.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct FamilyCounts {
    /// See [`Verdict::Proved`].
    pub proved: u64,
    /// See [`Verdict::Differs`].
    pub differs: u64,
    /// See [`Verdict::Unproved`].
    pub unproved: u64,
}

impl Verification {
    /// Compares the two files, on the current rayon thread pool.
    pub fn of(original: &BinaryContext<'_>, optimised: &Binary) -> Result<Self, VerifyError> {
        let loaded = Loaded::read(optimised)?;
        let files = Files::new(original, optimised, &loaded)?;
        let rewriting_options = options::rewriting(files.optimised.image);
        let (findings, unreached) = Search::run(&files, Goal::Proof).conclude(&rewriting_options);
        let mut verdicts = vec![None; original.functions().len()];
        for leader in original.family_leaders() {
            verdicts[leader.index()] = Some(Verdict::Proved);
        }
        let at_fault = findings
            .iter()
            .filter_map(|it| Some((it.function?, it.code.verdict())));
        for (id, verdict) in at_fault.chain(unreached.iter().map(|&id| (id, Verdict::Unproved))) {
            let known = &mut verdicts[original.function(id).leader().id().index()];
            *known = Some(verdict).max(*known);
        }
        let mut families = FamilyCounts::default();
        for verdict in verdicts.iter().flatten() {
            *match verdict {
                Verdict::Proved => &mut families.proved,
                Verdict::Unproved => &mut families.unproved,
                Verdict::Differs => &mut families.differs,
            } += 1;
        }
        let of_family = |it: Function<'_>| verdicts[it.leader().id().index()];
        Ok(Self {
            verdicts: original.functions().map(of_family).collect(),
            families,
            findings,
            rewriting_options,
        })
    }

    /// Whether every family was proved, and all else agrees.
    pub fn is_proved(&self) -> bool {
        (self.findings.iter()).all(|finding| finding.code.verdict() == Verdict::Proved)
    }

    /// The verdict on the family of a function of the original. Stubs and thunks have none, as
    /// they are checked with what leads to them.
    pub fn verdict(&self, id: FunctionId) -> Option<Verdict> {
        self.verdicts[id.index()]
    }

    /// The families, counted by verdict.
    pub fn families(&self) -> FamilyCounts {
        self.families
    }

    /// What differs, then what is unproved, then warnings; each in the original's address order.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The options that make llvm-bolt rewrite instructions, among those that its note records.
    pub fn rewriting_options(&self) -> &[String] {
        &self.rewriting_options
    }
}

/// The instructions of one family of the original, each with its counterparts.
pub(crate) struct PairedFamily {
    /// Its leader.
    pub original: FunctionId,
    /// Whether its instructions and tables agree. Unwind data is not looked at.
    pub is_proved: bool,
    /// The optimised address, then the original one. Jumps and no-ops are left out.
    pub instructions: Vec<(u64, u64)>,
}

/// Pairs the families of which `wanted` accepts an entry in the optimised file. It may give more.
pub(crate) fn pair(
    original: &BinaryContext<'_>,
    optimised: &Binary,
    wanted: impl Fn(u64) -> bool + Sync,
) -> Result<Vec<PairedFamily>, VerifyError> {
    let loaded = Loaded::read(optimised)?;
    let files = Files::new(original, optimised, &loaded)?;
    Ok(Search::run(&files, Goal::Pairs(&wanted)).into_pairs())
}
