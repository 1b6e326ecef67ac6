//! Judges where a table entry leads, on behalf of one family.

use crate::analysis::cfg::{AnalysisInputs, Cfg};
use crate::analysis::fragments::OrphanKind;
use crate::analysis::functions::FunctionId;
use crate::support::sorted::run_of;
use crate::symbols::names;

/// What an address is to a family.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    /// An instruction of a member, other than the function's entry.
    Label,
    /// Inside a member, but off the scan's boundaries.
    Misaligned,
    /// The family's own entry, which an array of functions may hold too.
    Entry,
    /// The end of a member, or an empty fragment of one: a case that cannot happen.
    Unreachable,
    Null,
    /// In a function that has no parent yet and may be this family's fragment. The flag says
    /// that it could not as well be an ordinary function's entry.
    Adoptable(FunctionId, bool),
    /// Where an empty fragment may have been before the names were stripped.
    MaybeEmpty,
    OtherEntry,
    OtherLabel,
    Invalid,
}

impl Target {
    pub fn is_label(self) -> bool {
        matches!(self, Self::Label | Self::Adoptable(_, true))
    }

    /// Whether a table of the family's own may hold it.
    pub fn is_own(self) -> bool {
        !self.escapes() && self != Self::Misaligned
    }

    pub fn escapes(self) -> bool {
        matches!(self, Self::OtherEntry | Self::OtherLabel | Self::Invalid)
    }
}

/// Judges addresses on behalf of one family.
#[derive(Clone, Copy)]
pub(crate) struct Targets<'t, 'c> {
    pub inputs: AnalysisInputs<'c>,
    pub cfg: &'t Cfg<'c>,
}

impl Targets<'_, '_> {
    pub fn classify(&self, target: u64) -> Target {
        let AnalysisInputs {
            program, relations, ..
        } = self.inputs;
        if let Some(member) = self.cfg.member_containing(target) {
            return match target - member.address {
                0 if !relations.kind(member.id).is_fragment() => Target::Entry,
                offset if member.scan.is_boundary(offset) => Target::Label,
                _ => Target::Misaligned,
            };
        }
        let holder = program.functions.containing(target);
        let is_start = holder.is_some_and(|id| program.functions[id].address == target);
        let is_boundary = holder.is_some_and(|id| program.is_boundary(id, target));
        let adoptable =
            holder
                .filter(|_| is_boundary)
                .and_then(|id| match *relations.adoptable.get(&id)? {
                    OrphanKind::Named | OrphanKind::InFrame => Some(Target::Adoptable(id, true)),
                    OrphanKind::After {
                        is_apart: false, ..
                    } if is_start => None,
                    OrphanKind::After { main, .. }
                        if !relations.are_related(main, self.cfg.members()[0].id) =>
                    {
                        None
                    }
                    OrphanKind::After { .. } | OrphanKind::InSplitSection => {
                        Some(Target::Adoptable(id, !is_start))
                    }
                });
        match adoptable {
            _ if target == 0 => Target::Null,
            _ if self.is_own_empty_fragment(target) => Target::Unreachable,
            Some(Target::Adoptable(_, false)) | None
                if self.cfg.member_ending_at(target).is_some() =>
            {
                Target::Unreachable
            }
            Some(adoptable) => adoptable,
            None if program
                .functions
                .may_have_been_empty_fragment(&program.image, target) =>
            {
                Target::MaybeEmpty
            }
            None if is_start => Target::OtherEntry,
            None if is_boundary => Target::OtherLabel,
            None => Target::Invalid,
        }
    }

    pub fn is_own_empty_fragment(&self, target: u64) -> bool {
        let functions = &self.inputs.program.functions;
        run_of(&functions.empty_fragments, |symbol| symbol.address, target)
            .iter()
            .any(|empty| {
                let parent = names::split_fragment(empty.name).map(|(parent, _)| parent);
                self.cfg
                    .members()
                    .iter()
                    .flat_map(|member| functions.symbols(member.id))
                    .any(|symbol| Some(symbol.name) == parent)
            })
    }
}
