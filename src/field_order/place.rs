//! Gives ordered pieces new offsets, as a compiler would lay them out.

use std::collections::VecDeque;

/// The size of a cache line in bytes.
pub const LINE: u32 = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Freedom {
    /// Keeps its offset. Such pieces come before all others.
    Fixed,
    Movable,
    /// Stays at the end.
    Last,
    /// Unused, and left out.
    Dropped,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    pub offset: u32,
    pub size: u32,
    /// A power of two. The offset keeps its remainder by this.
    pub alignment: u32,
    pub freedom: Freedom,
    /// Within a line, hot pieces go first: the object may not start where a line does.
    pub is_hot: bool,
}

impl Piece {
    fn padding_at(&self, cursor: u64) -> u64 {
        u64::from(self.offset).wrapping_sub(cursor) & u64::from(self.alignment - 1)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Packing {
    /// Fills the rest of the line that the fixed pieces end in with cold ones.
    pub starts_on_new_line: bool,
    /// Sorts by alignment, where otherwise the old order is kept if it needs no padding.
    pub is_compact: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Placement {
    /// `None` for a dropped piece.
    pub offsets: Vec<Option<u32>>,
    pub size: u32,
}

/// Places the movable pieces in `leading` first, line by line, and then the rest.
/// `None` if the result would be larger than `limit`.
pub(super) fn place(
    pieces: &[Piece],
    leading: &[usize],
    alignment: u32,
    packing: Packing,
    limit: u32,
) -> Option<Placement> {
    let mut placer = Placer {
        pieces,
        offsets: vec![None; pieces.len()],
        cursor: 0,
        is_compact: packing.is_compact,
    };
    let with = |freedom| (0..pieces.len()).filter(move |&piece| pieces[piece].freedom == freedom);
    for piece in with(Freedom::Fixed) {
        placer.offsets[piece] = Some(pieces[piece].offset);
        placer.cursor = placer
            .cursor
            .max(u64::from(pieces[piece].offset + pieces[piece].size));
    }
    let mut is_taken = vec![false; pieces.len()];
    leading.iter().for_each(|&piece| is_taken[piece] = true);
    if packing.starts_on_new_line {
        let mut room = placer.cursor.next_multiple_of(LINE.into()) - placer.cursor;
        let mut fits = |piece: usize| {
            room.checked_sub(pieces[piece].size.into())
                .map(|left| room = left)
                .is_some()
        };
        let filling: Vec<_> = with(Freedom::Movable)
            .filter(|&piece| !is_taken[piece] && fits(piece))
            .collect();
        filling.iter().for_each(|&piece| is_taken[piece] = true);
        placer.pack(filling);
    }
    let mut rest = leading;
    while !rest.is_empty() {
        let mut room = u64::from(LINE) - placer.cursor % u64::from(LINE);
        let fits = |&&piece: &&usize| {
            room.checked_sub(pieces[piece].size.into())
                .map(|left| room = left)
                .is_some()
        };
        let (line, later) = rest.split_at(rest.iter().take_while(fits).count().max(1));
        placer.pack(line.to_vec());
        rest = later;
    }
    placer.pack(
        with(Freedom::Movable)
            .filter(|&piece| !is_taken[piece])
            .collect(),
    );
    with(Freedom::Last).for_each(|piece| placer.put(piece));
    let size = u32::try_from(placer.cursor.next_multiple_of(alignment.into())).ok()?;
    (size <= limit).then_some(Placement {
        offsets: placer.offsets,
        size,
    })
}

struct Placer<'p> {
    pieces: &'p [Piece],
    offsets: Vec<Option<u32>>,
    cursor: u64,
    is_compact: bool,
}

impl Placer<'_> {
    fn put(&mut self, piece: usize) {
        self.cursor += self.pieces[piece].padding_at(self.cursor);
        self.offsets[piece] = Some(self.cursor as u32);
        self.cursor += u64::from(self.pieces[piece].size);
    }

    /// Places a group, each time taking the piece that needs the least padding.
    fn pack(&mut self, mut group: Vec<usize>) {
        let pieces = self.pieces;
        let class = |&piece: &usize| {
            (
                pieces[piece].is_hot,
                pieces[piece].alignment,
                pieces[piece].padding_at(0),
            )
        };
        group.sort_unstable_by_key(|piece| (class(piece), *piece));
        let classes = group.chunk_by(|a, b| class(a) == class(b));
        let mut queues: Vec<VecDeque<usize>> =
            classes.map(|same| same.iter().copied().collect()).collect();
        loop {
            let preference = |queue: &&mut VecDeque<usize>| {
                let piece = &pieces[queue[0]];
                let largest_first = if self.is_compact {
                    piece.alignment.leading_zeros()
                } else {
                    0
                };
                (
                    piece.padding_at(self.cursor),
                    !piece.is_hot,
                    largest_first,
                    queue[0],
                )
            };
            let best = queues
                .iter_mut()
                .filter(|queue| !queue.is_empty())
                .min_by_key(preference);
            let Some(piece) = best.and_then(VecDeque::pop_front) else {
                return;
            };
            self.put(piece);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Lays out `(size, log2 of alignment, phase, is dropped)` in order, and pins both ends.
    fn record(members: &[(u32, u32, u32, bool)], fixed: usize, has_tail: bool) -> Vec<Piece> {
        let mut cursor = 0u32;
        let piece =
            |(position, &(size, power, phase, is_dropped)): (usize, &(u32, u32, u32, bool))| {
                let alignment = 1 << power;
                let offset = cursor.next_multiple_of(alignment) + phase % alignment;
                cursor = offset + size;
                let freedom = match () {
                    () if position < fixed => Freedom::Fixed,
                    () if has_tail && position + 1 == members.len() => Freedom::Last,
                    () if is_dropped => Freedom::Dropped,
                    () => Freedom::Movable,
                };
                Piece {
                    offset,
                    size,
                    alignment,
                    freedom,
                    is_hot: size % 3 == 0,
                }
            };
        members.iter().enumerate().map(piece).collect()
    }

    proptest! {
        #![proptest_config(crate::support::seeded::seeded(2000))]

        #[test]
        fn a_placement_loses_nothing_overlaps_nothing_and_keeps_alignment(
            members in prop::collection::vec((0..100u32, 0..7u32, prop_oneof![4 => Just(0u32), 1 => 0..8u32], prop::bool::weighted(0.1)), 1..40),
            order in Just((0..40).collect::<Vec<usize>>()).prop_shuffle(),
            (hot, fixed, has_tail) in (0..40usize, 0..4usize, any::<bool>()),
            (starts_on_new_line, is_compact) in any::<(bool, bool)>(),
        ) {
            let pieces = record(&members, fixed, has_tail);
            let is_movable = |&piece: &usize| pieces.get(piece).is_some_and(|piece| piece.freedom == Freedom::Movable);
            let leading: Vec<_> = order.into_iter().filter(is_movable).take(hot).collect();
            let alignment = pieces.iter().map(|piece| piece.alignment).max().unwrap();
            let packing = Packing { starts_on_new_line, is_compact };
            let placement = place(&pieces, &leading, alignment, packing, u32::MAX).unwrap();
            prop_assert_eq!(placement.size % alignment, 0);
            prop_assert!(placement.size == 0 || place(&pieces, &leading, alignment, packing, placement.size - 1).is_none());
            let mut spans = Vec::new();
            for (piece, offset) in pieces.iter().zip(&placement.offsets) {
                prop_assert_eq!(offset.is_none(), piece.freedom == Freedom::Dropped);
                let Some(offset) = *offset else { continue };
                prop_assert_eq!(offset % piece.alignment, piece.offset % piece.alignment);
                prop_assert!(piece.freedom != Freedom::Fixed || offset == piece.offset);
                prop_assert!(offset + piece.size <= placement.size);
                prop_assert!(piece.freedom != Freedom::Last || spans.iter().all(|&(_, end)| end <= offset));
                spans.push((offset, offset + piece.size));
            }
            spans.sort_unstable();
            prop_assert!(spans.windows(2).all(|pair| pair[0].1 <= pair[1].0));
        }
    }
}
