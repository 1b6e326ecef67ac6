//! Pairs that are still to be proved, and the first ones: those that no code gives.

use std::fmt::Display;

use super::files::Files;
use super::finding::{Code, Finding, Pair};

/// How an address is used, which says what must hold of the place that it names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Usage {
    /// A symbol says that a function is there.
    Seed,
    /// Control goes there.
    Transfer,
    /// Code runs past the end of its function, which a compiler's never does.
    RunOn,
    /// Control goes there from bytes that may never run.
    Guess,
    /// The program holds it as a value.
    Pointer,
    /// It may be a number that only looks like an address.
    Lookalike,
}

/// A claim that two addresses correspond.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    pub usage: Usage,
    pub target: Pair,
    /// The instruction or the slot that makes it.
    pub from: Pair,
}

impl Claim {
    pub fn new(usage: Usage, target: Pair, from: Pair) -> Self {
        Self {
            usage,
            target,
            from,
        }
    }
}

/// Collects what the loader's tables and the data claim, and where they differ.
pub(super) struct Roots<'a> {
    pub files: &'a Files<'a>,
    pub claims: Vec<Claim>,
    pub findings: Vec<Finding>,
}

impl<'a> Roots<'a> {
    pub fn find(files: &'a Files<'a>) -> Self {
        let mut roots = Self {
            files,
            claims: Vec::new(),
            findings: Vec::new(),
        };
        roots.compare_loading();
        roots.compare_relocations();
        roots.compare_data();
        roots
    }

    /// Notes that `what`, which is at `slot` in both files, holds these addresses.
    pub fn address<T: Display>(
        &mut self,
        usage: Usage,
        target: Pair,
        slot: u64,
        what: impl Fn() -> T,
    ) {
        if self.files.original.image.is_code(target.original) {
            self.claims
                .push(Claim::new(usage, target, Pair::same(slot)));
        } else if !self.files.is_same_data(target) {
            let cause = format!("{} points elsewhere", what());
            self.differs(Code::TargetDiffers, slot, &cause, target.as_hex());
        }
    }

    /// Reports what each file has at one address.
    pub fn differs(
        &mut self,
        code: Code,
        address: u64,
        cause: &str,
        texts: [impl Into<String>; 2],
    ) {
        let finding = Finding::new(code, Pair::same(address), cause, texts);
        self.findings.push(finding);
    }
}
