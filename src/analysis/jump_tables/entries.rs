//! Reads a table's entries, and decides where it ends.

use super::bounds::{Bound, Floor, Proof};
use super::encoding::{IndexRange, MAX_ENTRIES, TableEncoding};
use super::targets::{Target, Targets};
use crate::analysis::cfg::{JumpTable, TableBound};
use crate::analysis::functions::FunctionId;

/// An array that starts with this many entries and no label among them is no jump table.
const MAX_ENTRIES_WITHOUT_LABEL: usize = 256;
/// With no guard to tell, a table is looked for this many entries after the address that code names.
const MAX_UNGUARDED_BIAS: i64 = 8;

/// Why an array is no table of this family.
#[derive(Debug, Clone)]
pub(super) enum Rejection {
    /// It holds pointers to functions.
    Functions,
    /// It leads into the middle of other functions. It has no targets unless its bound is proved,
    /// or its offsets all lead into one function.
    Foreign(JumpTable),
    Nonsense,
}

impl Targets<'_, '_> {
    pub(super) fn entry(&self, encoding: TableEncoding, index: i64) -> Target {
        let target = encoding.target(self.inputs.program, index);
        target.map_or(Target::Invalid, |target| self.classify(target))
    }

    /// The other function that holds the labels of two entries in a row, from `index`.
    fn host(&self, encoding: TableEncoding, index: i64) -> Option<FunctionId> {
        let holder = |index| {
            let target = encoding.target(self.inputs.program, index)?;
            self.inputs
                .program
                .functions
                .containing(target)
                .filter(|_| self.classify(target) == Target::OtherLabel)
        };
        holder(index).filter(|&host| holder(index + 1) == Some(host))
    }

    /// The index of the table's first entry. Code may fold the lowest case into the address that
    /// it names, so that other data lies at index zero.
    fn first_index(&self, encoding: TableEncoding, range: IndexRange) -> i64 {
        let Floor { first, is_checked } = range.floor;
        let entry = |index| self.entry(encoding, index);
        let is_open_ended = range.bound.is_none_or(|bound| bound.proof == Proof::Width);
        let is_in_range = first.unsigned_abs() < MAX_ENTRIES
            && range.bound.is_none_or(|bound| first <= bound.last as i64);
        let is_function_array = || {
            encoding.format.size == 8
                && entry(0) == Target::OtherEntry
                && self.inputs.program.referenced.contains(encoding.address)
        };
        // In a table that starts at zero, only the rare impossible case leads astray.
        let is_after_other_data = || {
            entry(first).is_own()
                && (!entry(0).is_own() || !entry(0).is_label() && !entry(first - 1).is_own())
        };
        // Without names, the start of any function might stand for an impossible case.
        let starts_in_other_data = || match entry(0) {
            Target::MaybeEmpty => !self.inputs.program.referenced.contains(encoding.address),
            other => !other.is_own(),
        };
        match first {
            ..=-1 if is_in_range && (first..0).all(|index| entry(index).is_label()) => first,
            // The base may lie inside another table of addresses. Offsets would not pass for labels.
            1.. if is_in_range
                && is_checked
                && range.bound.is_some()
                && encoding.origin == 0
                && entry(-1).is_label() =>
            {
                first
            }
            1.. if is_in_range && is_after_other_data() => first,
            _ if is_open_ended && starts_in_other_data() && !is_function_array() => {
                let is_start = |&index: &i64| [index, index + 1].map(entry) == [Target::Label; 2];
                let is_borrowed =
                    |&index: &i64| encoding.format.size < 8 && self.host(encoding, index).is_some();
                let mut indices = 0..=MAX_UNGUARDED_BIAS;
                (indices.clone().find(is_start))
                    .or_else(|| indices.find(is_borrowed))
                    .unwrap_or(0)
            }
            _ => 0,
        }
    }

    pub(super) fn read(
        &self,
        encoding: TableEncoding,
        range: IndexRange,
    ) -> Result<JumpTable, Rejection> {
        let first = self.first_index(encoding, range);
        let address = encoding.slot(first).ok_or(Rejection::Nonsense)?;
        let from_first = |last: u64| last.saturating_add_signed(-first);
        let range = IndexRange {
            bound: (range.bound).map(|bound| Bound {
                last: from_first(bound.last),
                ..bound
            }),
            checked: range.checked.map(from_first),
            ..range
        };
        self.read_from(
            TableEncoding {
                address,
                ..encoding
            },
            range,
            first,
        )
    }

    fn read_from(
        &self,
        encoding: TableEncoding,
        range: IndexRange,
        first_index: i64,
    ) -> Result<JumpTable, Rejection> {
        let (program, size) = (self.inputs.program, u64::from(encoding.format.size));
        let bound = range.bound.filter(|bound| bound.proof != Proof::Constant);
        let limit = bound.map_or(MAX_ENTRIES, |bound| bound.last + 1);
        // The base of a table that is biased like this one may point into it.
        let room = match first_index {
            0 => {
                program
                    .referenced
                    .room_after(encoding.address, limit * size)
                    / size
            }
            _ => limit,
        } as usize;
        let is_inline = self.cfg.member_containing(encoding.address).is_some();
        // Data among the code derails the scan, so the label after it may seem misaligned.
        let is_good =
            |target: Target| !target.escapes() && (target != Target::Misaligned || is_inline);
        let mut entries: Vec<(u64, Target)> = Vec::new();
        let mut has_label = false;
        for index in 0..limit {
            let Some(address) = encoding.target(program, index as i64) else {
                break;
            };
            let target = self.classify(address);
            has_label |= target.is_label() || target == Target::Misaligned && is_inline;
            entries.push((address, target));
            let is_open_ended = bound.is_none_or(|bound| bound.proof == Proof::Width);
            if is_open_ended && (!is_good(target) || entries.len() > room)
                || !has_label && entries.len() == MAX_ENTRIES_WITHOUT_LABEL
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
            address: encoding.address,
            entry_size: encoding.format.size,
            is_signed: encoding.format.is_signed,
            scale: encoding.format.scale as i64,
            origin: encoding.origin,
            first_index,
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
            self.guess(encoding, range, &entries[..good])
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
                Err(Rejection::Foreign(table(&entries)))
            }
            Some(Target::OtherLabel) => {
                let is_hosted = |&index: &i64| size < 8 && self.host(encoding, index).is_some();
                let pairs = (0..limit as i64 - 1).take_while(is_hosted).count() as i64;
                let targets = (0..pairs + i64::from(pairs > 0))
                    .filter_map(|index| encoding.target(program, index));
                Err(Rejection::Foreign(JumpTable {
                    targets: targets.collect(),
                    bound: TableBound::Guessed,
                    ..table(&[])
                }))
            }
            Some(Target::Invalid | Target::Misaligned) | None => Err(Rejection::Nonsense),
            // What was found in a gap may as well be a case that was cut off.
            Some(_) if size < 8 && !program.functions.is_declared_at(entries[0].0) => {
                Err(Rejection::Nonsense)
            }
            Some(_) => Err(Rejection::Functions),
        }
    }

    /// How many of the good entries before the next data belong to the table.
    fn guess(
        &self,
        encoding: TableEncoding,
        range: IndexRange,
        entries: &[(u64, Target)],
    ) -> usize {
        let mut count = entries.len();
        // Almost any byte is a plausible entry, so a range check on some paths is better evidence.
        if let Some(last) = range.checked.filter(|_| encoding.format.size < 4) {
            count = count.min(last as usize + 1);
        }
        // A table among the code ends where its first case begins.
        let after = entries
            .iter()
            .map(|entry| entry.0)
            .filter(|&target| target > encoding.address)
            .min();
        count = after.map_or(count, |after| {
            count.min(((after - encoding.address) / u64::from(encoding.format.size)) as usize)
        });
        // Zeros that align the next data read as entries for the origin, a label like any other.
        let zeros = entries[..count]
            .iter()
            .rev()
            .take_while(|entry| entry.0 == encoding.origin)
            .count();
        let size = u64::from(encoding.format.size);
        let alignment = 1
            << (encoding.address + count as u64 * size)
                .trailing_zeros()
                .min(6);
        if zeros as u64 * size < alignment && range.checked.is_none() {
            let needs_one = entries[..count - zeros]
                .iter()
                .all(|entry| entry.0 != encoding.origin);
            count -= zeros.saturating_sub(needs_one.into());
        }
        let is_absolute = encoding.origin == 0;
        let is_padding = |&(address, target): &(u64, Target)| match target {
            Target::Null | Target::MaybeEmpty => true,
            Target::Unreachable | Target::Entry => {
                is_absolute && self.inputs.program.functions.starting_at(address).is_some()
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
    let all_good = || entries.iter().all(|entry| entry.1.is_own());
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
