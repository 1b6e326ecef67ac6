//! The parents and families, while they are worked out and once they are.

use std::ops::Deref;

use rustc_hash::FxHashMap;

use crate::analysis::functions::FunctionId;
use crate::analysis::scan::Program;
use crate::support::equivalence::EquivalenceClasses;
use crate::support::sorted::run_of;
use crate::symbols::names::FunctionKind;

/// Why a function is taken for a fragment's parent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Evidence {
    /// Only one function has the fragment's name without its suffix.
    UniqueName,
    /// Of several that have the name, one is under the fragment's FILE symbol.
    SameFile,
    /// Of several that have the name, none is in the fragment's file and one is global.
    GlobalName,
    /// It enters the fragment, or the fragment jumps back into its middle.
    Branches,
    /// gold folded the fragment with one of this function's, and dropped that name.
    Folding,
    /// The unnamed fragment's FDE follows this function's, and its links or frame agree.
    UnwindOrder,
    /// The unnamed fragment is never called, and is linked with this function.
    Structure,
}

impl Evidence {
    /// A short identifier.
    pub fn as_str(self) -> &'static str {
        self.words().0
    }

    /// A phrase for people.
    pub fn describe(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::UniqueName => ("unique-name", "the only function of that name"),
            Self::SameFile => (
                "same-file",
                "the function of that name in the same source file",
            ),
            Self::GlobalName => ("global-name", "the global function of that name"),
            Self::Branches => ("branches", "by the branches between them"),
            Self::Folding => ("folding", "shares the fragment since gold folded it"),
            Self::UnwindOrder => ("unwind-order", "by the order of their unwind entries"),
            Self::Structure => ("structure", "by the frame and the branches between them"),
        }
    }
}

/// That one function is a parent of another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Parent {
    /// The fragment.
    pub fragment: FunctionId,
    /// The function that it was split from.
    pub parent: FunctionId,
    /// How that is known.
    pub evidence: Evidence,
}

/// A named fragment with no parent.
pub(crate) struct Unattached {
    pub fragment: FunctionId,
    /// The first few that could be its parent.
    pub candidates: Vec<FunctionId>,
    pub candidate_count: usize,
}

/// Why a function without a parent could get one, if a jump table turns out to enter it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OrphanKind {
    Named,
    InFrame,
    InSplitSection,
    /// Its FDE follows those of `main`. It `is_apart` if its code does not.
    After {
        main: FunctionId,
        is_apart: bool,
    },
}

pub(super) struct Draft {
    pub kinds: Vec<FunctionKind>,
    pub classes: EquivalenceClasses<FunctionId>,
    pub unattached: Vec<Unattached>,
    pub adoptable: FxHashMap<FunctionId, OrphanKind>,
    parents: FxHashMap<FunctionId, Vec<Parent>>,
}

impl Draft {
    pub fn new(program: &Program<'_>, is_live: &[bool]) -> Self {
        // Without symbols, code that BOLT left in place differs from an old copy only in being used.
        let is_stripped = program.image.symbols.is_empty();
        let kinds = program
            .functions
            .extents()
            .iter()
            .zip(is_live)
            .map(|(extent, &is_live)| match extent.declared_kind {
                FunctionKind::Original if is_live && is_stripped => FunctionKind::Main,
                kind => kind,
            });
        let (classes, unattached, adoptable, parents) = Default::default();
        Self {
            kinds: kinds.collect(),
            classes,
            unattached,
            adoptable,
            parents,
        }
    }

    pub fn attach(&mut self, fragment: FunctionId, parent: FunctionId, evidence: Evidence) {
        self.parents.entry(fragment).or_default().push(Parent {
            fragment,
            parent,
            evidence,
        });
        self.classes.union(fragment, parent);
        self.adoptable.remove(&fragment);
    }

    pub fn parents_of(&self, id: FunctionId) -> &[Parent] {
        self.parents.get(&id).map_or(&[], Vec::as_slice)
    }

    /// The function itself, or else its first parent.
    pub fn main_of(&self, id: FunctionId) -> FunctionId {
        self.parents_of(id).first().map_or(id, |link| link.parent)
    }

    pub fn finish(mut self, is_live: Vec<bool>) -> Relations {
        let mut parents: Vec<Parent> = self.parents.into_values().flatten().collect();
        parents.sort_unstable();
        parents.dedup_by_key(|link| (link.fragment, link.parent));
        self.adoptable.extend(
            self.unattached
                .iter()
                .map(|open| (open.fragment, OrphanKind::Named)),
        );
        let split: Vec<Vec<FunctionId>> = self.classes.classes().collect();
        let mut split_of = FxHashMap::default();
        for (members, position) in split.iter().zip(0..) {
            split_of.extend(members.iter().map(|&id| (id, position)));
        }
        Relations {
            kinds: self.kinds,
            is_live,
            parents,
            split,
            split_of,
            unattached: self.unattached,
            adoptable: self.adoptable,
        }
    }
}

pub(crate) struct Relations {
    kinds: Vec<FunctionKind>,
    is_live: Vec<bool>,
    /// In the order of the fragments.
    pub parents: Vec<Parent>,
    /// The families of more than one member, in the order of their leaders.
    pub split: Vec<Vec<FunctionId>>,
    split_of: FxHashMap<FunctionId, u32>,
    /// In the order of the fragments.
    pub unattached: Vec<Unattached>,
    pub adoptable: FxHashMap<FunctionId, OrphanKind>,
}

impl Relations {
    #[inline]
    pub fn kind(&self, id: FunctionId) -> FunctionKind {
        self.kinds[id.index()]
    }

    /// False for thunks, and for old copies that nothing refers to.
    pub fn is_live(&self, id: FunctionId) -> bool {
        self.is_live[id.index()]
    }

    pub fn parents_of(&self, id: FunctionId) -> &[Parent] {
        run_of(&self.parents, |link| link.fragment, id)
    }

    pub fn family(&self, id: FunctionId) -> Family<'_> {
        match self.split_of.get(&id) {
            Some(&position) => Family::Split(&self.split[position as usize]),
            None => Family::Whole([id]),
        }
    }

    /// The member of its family with the lowest address.
    pub fn leader(&self, id: FunctionId) -> FunctionId {
        self.family(id)[0]
    }

    pub fn are_related(&self, a: FunctionId, b: FunctionId) -> bool {
        self.leader(a) == self.leader(b)
    }

    /// The first member of its family that is no fragment, or else the leader.
    pub fn main_of(&self, id: FunctionId) -> FunctionId {
        let family = self.family(id);
        family
            .iter()
            .copied()
            .find(|&member| !self.kind(member).is_fragment())
            .unwrap_or(family[0])
    }
}

/// The members of one family, in address order.
#[derive(Clone, Copy)]
pub(crate) enum Family<'r> {
    Whole([FunctionId; 1]),
    Split(&'r [FunctionId]),
}

impl Deref for Family<'_> {
    type Target = [FunctionId];

    fn deref(&self) -> &[FunctionId] {
        match self {
            Self::Whole(only) => only,
            Self::Split(members) => members,
        }
    }
}
