//! What keeps a family from being fully understood. Whatever claims safety asks here first.

use crate::analysis::cfg::TableBound;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::{FunctionId, Origin};
use crate::support::sorted::distinct;

/// Something that bears on a family, and that the analysis could not read or had to guess.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Unknown {
    /// What it is.
    pub kind: UnknownKind,
    /// The instruction, table or record.
    pub address: u64,
}

/// The kind of an [`Unknown`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum UnknownKind {
    /// Reachable bytes are no known instruction.
    UndecodableInstruction,
    /// An indirect jump is neither through a known table nor a tail call.
    UnresolvedJump,
    /// The size of a jump table is guessed.
    GuessedTable,
    /// An unwind entry or exception table that is, or may be, the family's was not read.
    UnreadUnwindData,
    /// Relocations were not read, so any pointer in the file may be other than it seems.
    UnreadRelocations,
    /// A member only looks like code: nothing declares it, and no certain code leads to it.
    GuessedFunction,
    /// A branch leads to code that is in no function.
    UnreadCode,
}

impl UnknownKind {
    /// A phrase for people.
    pub fn describe(self) -> &'static str {
        match self {
            Self::UndecodableInstruction => "reachable bytes are no known instruction",
            Self::UnresolvedJump => "the targets of an indirect jump are unknown",
            Self::GuessedTable => "the size of a jump table is guessed",
            Self::UnreadUnwindData => "unwind data could not be read",
            Self::UnreadRelocations => "relocations could not be read",
            Self::GuessedFunction => "the function is only a guess",
            Self::UnreadCode => "a branch leads to code in no function",
        }
    }
}

impl BinaryContext<'_> {
    /// Why the family that `id` is in is not fully understood, by kind; empty if it is.
    pub fn unknowns(&self, id: FunctionId) -> Vec<Unknown> {
        let (program, family) = (&self.program, self.relations.family(id));
        let mut found = Vec::new();
        let mut add = |kind, addresses: &mut dyn Iterator<Item = u64>| {
            found.extend(addresses.map(|address| Unknown { kind, address }));
        };
        if let Some(info) = self.families.info_of(family[0]) {
            add(
                UnknownKind::UndecodableInstruction,
                &mut info.undecodable.iter().copied(),
            );
            add(
                UnknownKind::UnresolvedJump,
                &mut info.unresolved.iter().copied(),
            );
            let is_unread = |target| {
                program.image.is_code(target) && program.functions.containing(target).is_none()
            };
            let astray = info
                .outward
                .iter()
                .filter(|it| it.kind.is_transfer() && is_unread(it.target));
            add(UnknownKind::UnreadCode, &mut astray.map(|it| it.site));
            let tables = info.resolved.tables.iter();
            let guessed = tables.filter(|table| table.bound == TableBound::Guessed);
            add(
                UnknownKind::GuessedTable,
                &mut guessed.map(|table| table.address),
            );
        }
        let unwind = &program.unwind;
        let unread = |&member: &FunctionId| match program.fde(member) {
            Some(fde) if !program.lsdas.is_read(fde) => Some(fde.lsda),
            Some(fde) => unwind
                .unread_rules
                .binary_search(&fde.address)
                .ok()
                .map(|_| fde.address),
            // An entry that cannot be read does not say whose it is.
            None => unwind
                .has_lost_entries
                .then_some(program.functions[member].address),
        };
        add(
            UnknownKind::UnreadUnwindData,
            &mut family.iter().filter_map(unread),
        );
        let relocations = program.image.unread_relocations().iter().take(1);
        add(
            UnknownKind::UnreadRelocations,
            &mut relocations.map(|damage| damage.address),
        );
        let members = family.iter().map(|&member| &program.functions[member]);
        let guessed = members.filter(|member| member.origin == Origin::Guessed);
        add(
            UnknownKind::GuessedFunction,
            &mut guessed.map(|member| member.address),
        );
        distinct(found)
    }
}
