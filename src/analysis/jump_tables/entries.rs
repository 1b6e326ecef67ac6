//! Reads a table's entries, and decides where it ends.

use super::bounds::{Bound, Proof};
use super::shape::Encoding;
use super::targets::{Target, Targets};
use crate::analysis::cfg::{JumpTable, TableBound};
use crate::analysis::scan::Program;
use crate::binary::elf::Pointer;

/// A bound above this says nothing.
const MAX_ENTRIES: u64 = 1 << 20;
/// An array that starts with this many entries and no label among them is no jump table.
const PATIENCE: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub address: u64,
    /// What the scaled entries are added to.
    pub origin: u64,
    pub encoding: Encoding,
}

impl Layout {
    /// Zero for a pointer into another file.
    pub fn target(&self, program: &Program<'_>, index: u64) -> Option<u64> {
        let Encoding {
            size,
            is_signed,
            scale,
        } = self.encoding;
        let slot = self.address.checked_add(index * u64::from(size))?;
        let entry = match size {
            8 => program
                .image
                .pointer(slot)
                .map(Pointer::address)?
                .unwrap_or(0),
            _ => program.image.integer(slot, size)?,
        };
        let unused = 64 - 8 * u32::from(size);
        let entry = if is_signed {
            ((entry << unused) as i64 >> unused) as u64
        } else {
            entry
        };
        Some(self.origin.wrapping_add(entry.wrapping_mul(scale)))
    }
}

/// What the paths to a jump say of its index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Extent {
    /// Holds on all paths.
    pub bound: Option<Bound>,
    /// The last index that a range check on any path lets through.
    pub checked: Option<u64>,
}

impl From<Option<Bound>> for Extent {
    fn from(bound: Option<Bound>) -> Self {
        let bound = bound.filter(|bound| bound.last < MAX_ENTRIES);
        Self {
            bound,
            checked: bound
                .filter(|bound| bound.proof == Proof::RangeCheck)
                .map(|bound| bound.last),
        }
    }
}

impl Extent {
    pub fn either(self, other: Self) -> Self {
        Self {
            bound: self.bound.zip(other.bound).map(|(a, b)| a.either(b)),
            checked: self.checked.max(other.checked),
        }
    }
}

/// Why an array is no table of this family.
#[derive(Debug, Clone)]
pub(super) enum Reading {
    /// It holds pointers to functions.
    Functions,
    /// It leads into the middle of other functions. It has targets only if its bound is proved.
    Foreign(JumpTable),
    Nonsense,
}

impl Targets<'_, '_> {
    pub(super) fn read(&self, layout: Layout, extent: Extent) -> Result<JumpTable, Reading> {
        let (program, size) = (self.facts.program, u64::from(layout.encoding.size));
        let bound = extent.bound.filter(|bound| bound.proof != Proof::Constant);
        let limit = bound.map_or(MAX_ENTRIES, |bound| bound.last + 1);
        let room = (program.marks.room_after(layout.address, limit * size) / size) as usize;
        let is_inline = self.cfg.member_containing(layout.address).is_some();
        // Data among the code derails the scan, so the label after it may seem misaligned.
        let is_good =
            |target: Target| !target.escapes() && (target != Target::Misaligned || is_inline);
        let mut entries: Vec<(u64, Target)> = Vec::new();
        let mut has_label = false;
        for index in 0..limit {
            let Some(address) = layout.target(program, index) else {
                break;
            };
            let target = self.classify(address);
            has_label |= target.is_label() || target == Target::Misaligned && is_inline;
            entries.push((address, target));
            let is_open_ended = bound.is_none_or(|bound| bound.proof == Proof::Width);
            if is_open_ended && (!is_good(target) || entries.len() > room)
                || !has_label && entries.len() == PATIENCE
            {
                break;
            }
        }
        let good = entries
            .iter()
            .take(room)
            .take_while(|entry| is_good(entry.1))
            .count();
        let is_whole = entries.len() as u64 == limit
            && bound.is_some_and(|bound| is_whole(bound.proof, &entries, good, room));
        let table = |entries: &[(u64, Target)]| JumpTable {
            address: layout.address,
            entry_size: layout.encoding.size,
            is_signed: layout.encoding.is_signed,
            scale: layout.encoding.scale as i64,
            origin: layout.origin,
            first_index: 0,
            bound: if is_whole {
                TableBound::Proved
            } else {
                TableBound::Guessed
            },
            jumps: Vec::new(),
            targets: entries.iter().map(|entry| entry.0).collect(),
        };
        let kept = if is_whole {
            entries.len()
        } else {
            self.guess(layout, extent, &entries[..good])
        };
        let is_label = |entry: &(u64, Target)| {
            entry.1.is_label() || entry.1 == Target::Misaligned && is_inline
        };
        // An array of functions may run on into the labels of the function next door.
        let first_label = entries[..kept].iter().position(is_label);
        let has_own_label = || entries[..kept].iter().any(|entry| entry.1 == Target::Label);
        match entries.first().map(|entry| entry.1) {
            _ if first_label
                .is_some_and(|at| at == 0 || is_whole || size < 8 || has_own_label()) =>
            {
                Ok(table(&entries[..kept]))
            }
            _ if is_whole && entries.iter().all(|entry| entry.1 == Target::OtherLabel) => {
                Err(Reading::Foreign(table(&entries)))
            }
            Some(Target::OtherLabel) => Err(Reading::Foreign(table(&[]))),
            Some(Target::Invalid | Target::Misaligned) | None => Err(Reading::Nonsense),
            Some(_) => Err(Reading::Functions),
        }
    }

    /// How many of the good entries before the next data belong to the table.
    fn guess(&self, layout: Layout, extent: Extent, entries: &[(u64, Target)]) -> usize {
        let mut count = entries.len();
        // Almost any byte is a plausible entry, so a range check on some paths is better evidence.
        if let Some(last) = extent.checked.filter(|_| layout.encoding.size < 4) {
            count = count.min(last as usize + 1);
        }
        // A table among the code ends where its first case begins.
        let after = entries
            .iter()
            .map(|entry| entry.0)
            .filter(|&target| target > layout.address)
            .min();
        count = after.map_or(count, |after| {
            count.min(((after - layout.address) / u64::from(layout.encoding.size)) as usize)
        });
        // Zeros that align the next data read as entries for the origin, a label like any other.
        let zeros = entries[..count]
            .iter()
            .rev()
            .take_while(|entry| entry.0 == layout.origin)
            .count();
        let size = u64::from(layout.encoding.size);
        let alignment = 1
            << (layout.address + count as u64 * size)
                .trailing_zeros()
                .min(6);
        if zeros as u64 * size < alignment && extent.checked.is_none() {
            let needs_one = entries[..count - zeros]
                .iter()
                .all(|entry| entry.0 != layout.origin);
            count -= zeros.saturating_sub(needs_one.into());
        }
        let is_absolute = layout.origin == 0;
        let is_padding = |&(address, target): &(u64, Target)| match target {
            Target::Null | Target::MaybeEmpty => true,
            Target::Unreachable | Target::Entry => {
                is_absolute && self.facts.program.functions.starting_at(address).is_some()
            }
            _ => false,
        };
        entries[..count]
            .iter()
            .rposition(|entry| !is_padding(entry))
            .map_or(0, |last| last + 1)
    }
}

/// Whether the table has all the entries that its bound allows, bad ones included. `good` of
/// them come before the first bad one, and `room` before the next data that something refers to.
fn is_whole(proof: Proof, entries: &[(u64, Target)], good: usize, room: usize) -> bool {
    let all_good = || {
        entries
            .iter()
            .all(|entry| !entry.1.escapes() && entry.1 != Target::Misaligned)
    };
    let ends_in_label = entries.last().is_some_and(|entry| entry.1.is_label());
    match proof {
        Proof::RangeCheck => all_good() || good < room || room == entries.len(),
        _ if room < entries.len() => false,
        Proof::Width => all_good() && ends_in_label,
        _ => {
            ends_in_label
                || entries.iter().all(|entry| {
                    !matches!(
                        entry.1,
                        Target::Invalid | Target::Misaligned | Target::Null | Target::OtherEntry
                    )
                })
        }
    }
}
