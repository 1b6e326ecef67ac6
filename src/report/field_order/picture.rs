//! A small picture of an allocation's cache lines.

use std::collections::BTreeSet;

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
    let placed: Vec<_> = allocation
        .bins
        .iter()
        .map(|bin| (offset_of(bin), bin))
        .collect();
    let size = size as u32;
    let cell = |start: u32| {
        let meets = |from: u32, to: u32| from < start + CELL && start < to;
        let mark = |&(offset, bin): &(u32, &Bin)| match () {
            () if bin.is_hot && meets(offset + bin.hot_bytes.start, offset + bin.hot_bytes.end) => {
                2
            }
            () => usize::from(bin.weight > 0 && meets(offset, offset + bin.size)),
        };
        ['.', '+', '#'][placed.iter().map(mark).max().unwrap_or(0)]
    };
    let count = size.div_ceil(LINE);
    let wanted = hot_lines
        .iter()
        .copied()
        .filter(|&line| line < count)
        .chain(0..count.min(MAX_LINES_DRAWN));
    let mut drawn = BTreeSet::new();
    for line in wanted {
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
            text.extend(
                (line * LINE..size.min((line * LINE).saturating_add(LINE)))
                    .step_by(CELL as usize)
                    .map(cell),
            );
            text += "  ";
        }
        next = line + 1;
    }
    text
}
