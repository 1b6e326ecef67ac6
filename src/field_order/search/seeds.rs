//! Good orders to start a search from.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use super::placement::Pieces;
use crate::field_order::LINE;
use crate::field_order::demands::{Demands, Span};

/// Pieces that should share a line, group by group. Those that are never accessed are in none.
type Groups = Vec<Vec<usize>>;

/// An order with the least padding that sorting can give.
pub(super) fn compact(pieces: &Pieces<'_>) -> Vec<usize> {
    Packer::arrange(pieces, &Groups::new(), Style::Compact)
}

pub(super) fn by_use(pieces: &Pieces<'_>, demands: &Demands) -> Vec<Vec<usize>> {
    let mut piece_of = vec![None; pieces.bins.len()];
    for (piece, bins) in pieces.movable.iter().enumerate() {
        piece_of[bins.clone()].fill(Some(piece));
    }
    let groupings = [by_region(demands, &piece_of), by_heat(pieces)];
    let styles = [Style::Plain, Style::Compact, Style::Spaced];
    groupings
        .iter()
        .flat_map(|groups| styles.map(|style| Packer::arrange(pieces, groups, style)))
        .collect()
}

/// What the heaviest region uses, then what the next one adds, and so on.
fn by_region(demands: &Demands, piece_of: &[Option<usize>]) -> Groups {
    let mut is_taken = vec![false; piece_of.len()];
    // What a loop does only now and then is another group.
    let regions = demands.regions.iter();
    let mut runs = Vec::from_iter(regions.flat_map(|it| it.chunk_by(|a, b| a.1 / 2 <= b.1)));
    runs.sort_by_key(|run| Reverse(run[0].1));
    let group = |run: &[(Span, u64)]| {
        let used = run.iter().filter_map(|it| piece_of[it.0.bin as usize]);
        Vec::from_iter(used.filter(|&piece| !std::mem::replace(&mut is_taken[piece], true)))
    };
    runs.into_iter().map(group).collect()
}

/// By heat per byte, which suits code that uses the pieces one at a time.
fn by_heat(pieces: &Pieces<'_>) -> Groups {
    // Pieces up to a word long count alike: their order is about use, not about size.
    let heat =
        |piece| (u128::from(pieces.weight(piece)) << 16) / u128::from(pieces.size(piece).max(8));
    let mut used = Vec::from_iter((0..pieces.movable.len()).filter(|&it| heat(it) > 0));
    used.sort_by_key(|&piece| Reverse(heat(piece)));
    used.into_iter().map(|piece| vec![piece]).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// Keeps the old order within a line, where that needs no padding.
    Plain,
    /// Sorts each line by alignment.
    Compact,
    /// Also fills the end of a line with unused pieces, if the next group does not fit there.
    Spaced,
}

struct Packer<'p> {
    pieces: &'p Pieces<'p>,
    style: Style,
    order: Vec<usize>,
    /// In bits.
    taken: u64,
}

impl<'p> Packer<'p> {
    /// Places the groups line by line, and then the rest.
    fn arrange(pieces: &'p Pieces<'p>, groups: &Groups, style: Style) -> Vec<usize> {
        let mut packer = Self {
            pieces,
            style,
            order: Vec::new(),
            taken: pieces.start,
        };
        let mut is_used = vec![false; pieces.movable.len()];
        for &piece in groups.iter().flatten() {
            is_used[piece] = true;
        }
        let mut unused = Vec::from_iter((0..is_used.len()).filter(|&piece| !is_used[piece]));
        let mut rest = &groups[..];
        while !rest.is_empty() {
            let mut room = LINE - (packer.taken / 8) as u32 % LINE;
            let is_partial = room < LINE;
            let mut fits = |size: u32| room.checked_sub(size).map(|left| room = left).is_some();
            let size_of = |group: &[usize]| group.iter().map(|&piece| pieces.size(piece)).sum();
            let count = rest.iter().take_while(|group| fits(size_of(group))).count();
            if count == 0 && is_partial && style == Style::Spaced {
                let fillers = unused.extract_if(.., |&mut piece| fits(pieces.size(piece)));
                packer.pack(fillers.collect());
            }
            let (line, later) = rest.split_at(count.max(1));
            packer.pack(line.concat());
            rest = later;
        }
        packer.pack(unused);
        packer.order
    }

    /// Each time takes the piece that needs the least padding.
    fn pack(&mut self, mut group: Vec<usize>) {
        let (pieces, mut by_alignment) = (self.pieces, BTreeMap::<u32, VecDeque<usize>>::new());
        // Within a line, hot pieces go first: the object may not start where a line does.
        let rank = |piece: usize| (!pieces.first(piece).is_hot, piece);
        group.sort_unstable_by_key(|&piece| rank(piece));
        for piece in group {
            let queue = by_alignment.entry(pieces.first(piece).alignment);
            queue.or_default().push_back(piece);
        }
        loop {
            let preference = |queue: &&mut VecDeque<usize>| {
                let first = pieces.first(queue[0]);
                let widest_first = Reverse(first.alignment * u32::from(self.style != Style::Plain));
                let start = pieces.bits_after(first, self.taken).start;
                (start, widest_first, rank(queue[0]))
            };
            let queues = by_alignment.values_mut().filter(|queue| !queue.is_empty());
            let best = queues.min_by_key(preference);
            let Some(piece) = best.and_then(VecDeque::pop_front) else {
                return;
            };
            let bins = pieces.bins[pieces.movable[piece].clone()].iter();
            self.taken = bins.fold(self.taken, |taken, bin| pieces.bits_after(bin, taken).end);
            self.order.push(piece);
        }
    }
}
