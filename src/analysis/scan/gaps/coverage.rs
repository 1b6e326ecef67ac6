//! How much of the executable bytes is accounted for: as a function, as padding or as constants.

use std::ops::Range;

use super::{FUNCTION_ALIGNMENT, Search, addresses};
use crate::arch::InstructionKind;
use crate::binary::elf::{Image, Section, SymbolKind};

/// An operand that names no code accounts for this many bytes of constants.
const CONSTANT_BYTES: u64 = 4096;

pub(crate) struct Coverage {
    /// The size of the executable sections.
    pub code_bytes: u64,
    /// What is not accounted for, in address order.
    pub unread: Vec<Range<u64>>,
}

impl Coverage {
    pub fn unread_bytes(&self) -> u64 {
        self.unread.iter().map(|gap| gap.end - gap.start).sum()
    }
}

pub(super) fn code_bytes(image: &Image<'_>) -> u64 {
    let sections = image.loaded_sections().iter().filter(|it| it.is_code());
    sections.map(|section| section.bytes.len() as u64).sum()
}

impl Search<'_, '_> {
    /// What is neither a function, nor padding, nor data by its symbols.
    pub(super) fn gaps(&self) -> Vec<Range<u64>> {
        let holds_live_code =
            |it: &&Section<'_>| it.is_code() && !it.is_plt() && !it.is_bolt_old_text();
        let sections = self.image.loaded_sections().iter().filter(holds_live_code);
        let sections = sections.map(|section| self.code_of(section));
        let declared = self
            .functions
            .extents()
            .iter()
            .map(|it| it.address..it.end());
        let walked = self.walked.iter().map(|(&start, it)| start..it.end);
        let gaps = without(without(sections, declared), walked);
        let trimmed = |mut gap| self.trim(&mut gap).then_some(gap);
        let gaps = without(gaps, self.scanner.data.iter().cloned());
        let gaps: Vec<_> = gaps.filter_map(trimmed).collect();
        if gaps.is_empty() {
            return gaps;
        }
        let objects = self.image.symbols.iter().chain(&self.image.exports);
        let mut objects: Vec<_> = objects
            .filter(|it| {
                it.kind == SymbolKind::Object && self.scanner.ranges.code.contains(&it.address)
            })
            .map(|it| it.address..it.address.saturating_add(it.size))
            .collect();
        objects.sort_by_key(|object| object.start);
        without(gaps, objects).filter_map(trimmed).collect()
    }

    pub(super) fn coverage(&self, gaps: &[Range<u64>]) -> Coverage {
        let constants = gaps.iter().flat_map(|gap| {
            let operands = self.operands.range(gap.clone()).map(|(_, operand)| operand);
            operands
                .filter(|it| {
                    it.kind == Some(InstructionKind::Address)
                        || addresses::is_read(self.image, self.scanner.decoder, it)
                })
                .map(|it| it.target..gap.end.min(it.target.saturating_add(CONSTANT_BYTES)))
        });
        Coverage {
            code_bytes: code_bytes(self.image),
            unread: without(gaps.iter().cloned(), constants).collect(),
        }
    }

    /// A segment that stands in for a section may hold headers and data around its code.
    fn code_of(&self, section: &Section<'_>) -> Range<u64> {
        let whole = section.address..section.address + section.bytes.len() as u64;
        if !section.name.is_empty() {
            return whole;
        }
        let declared = self.functions.extents().iter().map(|it| it.address);
        let starts = declared
            .chain(self.walked.keys().copied())
            .filter(|it| whole.contains(it));
        starts.clone().min().unwrap_or(whole.start)..starts.max().unwrap_or(whole.end)
    }

    /// Drops the padding that a gap starts with. False if that is all there is.
    fn trim(&self, gap: &mut Range<u64>) -> bool {
        // Most gaps are of this kind, and reading each would cost a cache miss.
        if gap.end - gap.start < FUNCTION_ALIGNMENT && gap.end.is_multiple_of(FUNCTION_ALIGNMENT) {
            return false;
        }
        gap.start = self.skip_filler(gap.clone());
        !gap.is_empty()
    }
}

/// The parts of `ranges` outside all of `taken`. Both are in the order of their starts.
fn without(
    ranges: impl IntoIterator<Item = Range<u64>>,
    taken: impl IntoIterator<Item = Range<u64>>,
) -> impl Iterator<Item = Range<u64>> {
    let (mut ranges, mut taken) = (ranges.into_iter().peekable(), taken.into_iter().peekable());
    let mut free_from = 0;
    let pieces = std::iter::from_fn(move || {
        let range = ranges.peek()?;
        let start = free_from.max(range.start);
        match taken.next_if(|next| next.start < range.end) {
            Some(next) => {
                free_from = start.max(next.end);
                Some(start..next.start)
            }
            None => {
                free_from = start;
                Some(start..ranges.next()?.end)
            }
        }
    });
    pieces.filter(|piece| !piece.is_empty())
}
