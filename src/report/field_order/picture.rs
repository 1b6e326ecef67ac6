//! A small picture of an allocation's cache lines.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::field_order::{Allocation, Bin, LINE};

/// The bytes that one character stands for.
pub(super) const CELL: u32 = 8;
/// A larger allocation is drawn by its first lines that hold hot bins.
const MAX_LINES_DRAWN: u32 = 8;

/// One group of cells for each cache line; a number in brackets stands for lines that are left out.
pub(super) fn picture(
    allocation: &Allocation,
    size: u64,
    hot_lines: &[u32],
    offset_of: fn(&Bin) -> u32,
) -> String {
    let size = size as u32;
    let cell = |start: u32| {
        let meets = |bin: &Bin, bytes: &Range<u32>| {
            offset_of(bin) + bytes.start < start + CELL && start < offset_of(bin) + bytes.end
        };
        let bins = || allocation.bins.iter();
        if bins().any(|bin| bin.is_hot && meets(bin, &bin.hot_bytes)) {
            '#'
        } else if bins().any(|bin| bin.weight > 0 && meets(bin, &(0..bin.size))) {
            '+'
        } else {
            '.'
        }
    };
    let count = size.div_ceil(LINE);
    let hot = hot_lines.iter().copied().filter(|&line| line < count);
    let mut drawn = BTreeSet::new();
    for line in hot.chain(0..count.min(MAX_LINES_DRAWN)) {
        if drawn.len() < MAX_LINES_DRAWN as usize {
            drawn.insert(line);
        }
    }
    let (mut text, mut next) = (String::new(), 0);
    for line in drawn.into_iter().chain([count]) {
        if line > next {
            text += &format!("({})  ", line - next);
        }
        if line < count {
            let bytes = line * LINE..size.min((line * LINE).saturating_add(LINE));
            text.extend(bytes.step_by(CELL as usize).map(cell));
            text += "  ";
        }
        next = line + 1;
    }
    text
}
