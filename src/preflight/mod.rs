//! What llvm-bolt 22 will do with a binary, and the remedy for each thing.
//!
//! `bolt` models how llvm-bolt sees the file, and each of `rules` compares that view with the
//! analysis. The view is of the file once the refusals are remedied, so one run shows everything.

mod problem;
mod rules;
mod skip_list;
mod unoptimised;

pub(crate) use crate::bolt::model::SymbolEdits;
pub(crate) use problem::{Outcome, Problem, Remedy};
pub(crate) use unoptimised::Unoptimised;

use crate::analysis::context::BinaryContext;
use crate::bolt::model::Bolt;

#[derive(Default)]
pub(crate) struct Preflight<'c> {
    /// By rule, then by address.
    pub problems: Vec<Problem>,
    pub edits: SymbolEdits<'c>,
    /// The lines of the file that `--skip-funcs-file` takes, for the binary as edited.
    pub skip_list: Vec<String>,
    pub unoptimised: Vec<Unoptimised>,
}

impl<'c> Preflight<'c> {
    /// `context` must be of the file alone, since llvm-bolt reads no separate debug file.
    pub fn of(context: &'c BinaryContext<'c>) -> Self {
        if let Some(problem) = rules::rejection(context) {
            return Self {
                problems: vec![problem],
                ..Self::default()
            };
        }
        let bolt = Bolt::new(context);
        let problems = rules::run(&bolt);
        let skipped = skip_list::functions(&bolt, &problems);
        Self {
            unoptimised: unoptimised::tally(&bolt, &skipped),
            skip_list: skip_list::lines(&bolt, &skipped),
            edits: bolt.families.edits,
            problems,
        }
    }

    /// The first thing that goes wrong if llvm-bolt is run on the file as it is.
    pub fn outcome(&self) -> Option<Outcome> {
        self.problems.iter().map(|it| it.rule.outcome).min()
    }

    pub fn needs(&self, remedy: Remedy) -> bool {
        self.problems.iter().any(|it| it.remedy == remedy)
    }
}
