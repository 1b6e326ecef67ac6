//! What the code says of a table before any entry is read: how entries encode targets, and
//! which of them the index can select.

use super::bounds::{Bound, Floor, Proof};
use super::shape::{EntryFormat, Index};
use super::trace::Trace;
use crate::analysis::cfg::widened;
use crate::analysis::scan::Program;
use crate::binary::elf::Pointer;

/// A bound above this says nothing.
pub(super) const MAX_ENTRIES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TableEncoding {
    /// Where the entry for index zero is, or would be.
    pub address: u64,
    /// What the scaled entries are added to.
    pub origin: u64,
    pub format: EntryFormat,
}

impl TableEncoding {
    pub fn slot(&self, index: i64) -> Option<u64> {
        self.address
            .checked_add_signed(index.checked_mul(self.format.size.into())?)
    }

    /// Zero for a pointer into another file.
    pub fn target(&self, program: &Program<'_>, index: i64) -> Option<u64> {
        let EntryFormat {
            size,
            is_signed,
            scale,
        } = self.format;
        let slot = self.slot(index)?;
        let entry = match size {
            8 => program
                .image
                .pointer(slot)
                .map(Pointer::address)?
                .unwrap_or(0),
            _ => program.image.integer(slot, size)?,
        };
        let entry = widened(entry, size, is_signed);
        Some(self.origin.wrapping_add(entry.wrapping_mul(scale)))
    }
}

/// What the paths to a jump say of its index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct IndexRange {
    /// Holds on all paths.
    pub bound: Option<Bound>,
    /// The last index that a range check on any path lets through.
    pub checked: Option<u64>,
    pub floor: Floor,
}

impl Trace {
    /// What this path says of an index.
    pub fn range_of(&self, Index { value, shift }: Index) -> IndexRange {
        let bound = self.bound(value).map(|bound| Bound {
            last: bound.last >> shift,
            ..bound
        });
        let bound = bound.filter(|bound| bound.last < MAX_ENTRIES);
        let floor = self.floor(value);
        IndexRange {
            bound,
            checked: bound
                .filter(|bound| bound.proof == Proof::RangeCheck)
                .map(|bound| bound.last),
            floor: Floor {
                first: floor.first >> shift,
                ..floor
            },
        }
    }
}

impl IndexRange {
    pub fn either(self, other: Self) -> Self {
        Self {
            bound: self.bound.zip(other.bound).map(|(a, b)| a.either(b)),
            checked: self.checked.max(other.checked),
            floor: self.floor.min(other.floor),
        }
    }
}
