//! What llvm-bolt 22 will do with a binary, and the remedy for each thing.
//!
//! ```
//! use boltlite::preflight::{BoltOptions, Outcome, Preflight};
//! use boltlite::{Binary, BinaryContext, DebugFile};
//!
//! let binary = Binary::open_with("inputs/bad-table-entry/bin", &DebugFile::Ignore)?;
//! let context = BinaryContext::analyze(&binary)?;
//! let options = BoltOptions::parse(["--reorder-blocks=ext-tsp"])?;
//! let preflight = Preflight::predict(&context, &options);
//! assert_eq!(preflight.outcome(), Outcome::Breaks);
//! for problem in preflight.problems() {
//!     println!("{}: {}", problem.rule.code, problem.rule.headline);
//! }
//! assert_eq!(preflight.skip_list(), ["bystander", "dispatch"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Each of `rules` compares the model of how llvm-bolt sees the file with the analysis. The model
// is of the file once the refusals are remedied, so one run shows everything.

mod problem;
mod rules;
mod skip_list;
mod unoptimised;

pub use crate::bolt::model::{BoltOptions, OptionError};
pub use problem::{Outcome, Problem, Remedy, Rule};
pub use unoptimised::Unoptimised;

use crate::analysis::checks::Severity;
use crate::analysis::context::BinaryContext;
use crate::bolt::model::{Bolt, SymbolEdits};

/// The prediction for one run of llvm-bolt.
#[derive(Default)]
pub struct Preflight<'c> {
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
    skip_list: Vec<String>,
    unoptimised: Vec<Unoptimised>,
    pub(crate) edits: SymbolEdits<'c>,
    /// Whether llvm-bolt will work with relocations; not known of a file that it rejects.
    pub(crate) has_relocations: Option<bool>,
}

impl<'c> Preflight<'c> {
    /// `context` must be of the file alone, opened with [`DebugFile::Ignore`](crate::DebugFile),
    /// since llvm-bolt reads no separate debug file.
    pub fn predict(context: &'c BinaryContext<'c>, options: &'c BoltOptions) -> Self {
        if let Some(problem) = rules::rejection(context) {
            return Self {
                problems: vec![problem],
                ..Self::default()
            };
        }
        let bolt = Bolt::new(context, options);
        let mut problems = rules::run(&bolt);
        let first_warning = problems.partition_point(|it| it.rule.outcome != Outcome::Works);
        let warnings = problems.split_off(first_warning);
        let skipped = skip_list::functions(&bolt, &problems);
        Self {
            unoptimised: unoptimised::tally(&bolt, &skipped),
            skip_list: skip_list::lines(&bolt, &skipped),
            has_relocations: Some(bolt.has_relocations),
            edits: bolt.families.edits,
            problems,
            warnings,
        }
    }

    /// The first thing that goes wrong if llvm-bolt is run on the file as it is.
    pub fn outcome(&self) -> Outcome {
        (self.problems.first()).map_or(Outcome::Works, |it| it.rule.outcome)
    }

    /// What makes llvm-bolt fail or the program wrong: by outcome, then by rule, then by address.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// What leaves the program right, but troubles a profiler, a debugger or perf2bolt.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The lines for `--skip-funcs-file`, those of the options' own file included. They name the
    /// symbols as they are once each problem with [`Remedy::Objcopy`] is remedied.
    pub fn skip_list(&self) -> &[String] {
        &self.skip_list
    }

    /// The code that llvm-bolt will not improve, by reason.
    pub fn unoptimised(&self) -> &[Unoptimised] {
        &self.unoptimised
    }

    pub(crate) fn needs(&self, remedy: Remedy) -> bool {
        self.problems.iter().any(|it| it.remedy == remedy)
    }
}

impl Rule {
    /// Every rule: those of problems and warnings, then those of unoptimised code.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        rules::ALL.iter().chain(&unoptimised::ALL).copied()
    }

    /// An error fails the run, a warning does not, and a note counts unoptimised code.
    pub fn severity(&self) -> Severity {
        match self.outcome {
            _ if unoptimised::ALL.iter().any(|it| it.code == self.code) => Severity::Note,
            Outcome::Works => Severity::Warning,
            _ => Severity::Error,
        }
    }
}
