//! Gives an order of members the offsets that a compiler would.

use std::iter::zip;
use std::ops::Range;

use crate::binary::dwarf::Record;
use crate::field_order::{Bin, Pin};

/// A type as pieces to put in order. A piece is a run of bins that move as one.
pub(super) struct Pieces<'p> {
    pub bins: &'p [Bin],
    pub movable: Vec<Range<usize>>,
    /// The bits that the bins before all pieces take.
    pub start: u64,
    /// The bins after all pieces.
    last: Range<usize>,
    record: &'p Record<'p>,
}

impl<'p> Pieces<'p> {
    /// The bins that have a byte in one of the `ranges` stay together.
    pub fn new(record: &'p Record<'p>, bins: &'p [Bin], ranges: &[Range<u32>]) -> Self {
        let is_fixed = |bin: &Bin| bin.pin.is_some_and(Pin::keeps_offset);
        let fixed = bins.iter().take_while(|bin| is_fixed(bin)).count();
        let is_joined = |to: u32| ranges.iter().any(|it| it.start < to && to < it.end);
        let mut movable: Vec<Range<usize>> = Vec::new();
        let mut first = fixed;
        for (position, bin) in bins.iter().enumerate().skip(fixed) {
            match movable.last_mut() {
                Some(piece) if is_joined(bin.offset) => piece.end += 1,
                None if is_joined(bin.offset) => first += 1,
                _ => movable.push(position..position + 1),
            }
        }
        let ends_open = bins.last().and_then(|bin| bin.pin) == Some(Pin::FlexibleArray);
        let has_tail = is_joined(record.size) || ends_open;
        let fixed_end = bins[..first].iter().map(Bin::end).max();
        Self {
            bins,
            last: movable.pop_if(|_| has_tail).unwrap_or_default(),
            movable,
            start: 8 * u64::from(fixed_end.unwrap_or(0)),
            record,
        }
    }

    pub fn size(&self, piece: usize) -> u32 {
        self.bins[self.movable[piece].clone()]
            .iter()
            .map(|bin| bin.size)
            .sum()
    }

    pub fn weight(&self, piece: usize) -> u64 {
        let bins = self.bins[self.movable[piece].clone()].iter();
        bins.map(|bin| bin.weight).max().unwrap_or(0)
    }

    pub fn first(&self, piece: usize) -> &Bin {
        &self.bins[self.movable[piece].start]
    }

    /// The bits of a bin that follows so many others.
    #[inline]
    pub fn bits_after(&self, bin: &Bin, taken: u64) -> Range<u64> {
        if bin.is_bit_fields {
            let members = &self.record.members[bin.members.clone()];
            let end = members.iter().fold(taken, |end, it| it.bits_after(end).end);
            return members[0].bits_after(taken).start..end.next_multiple_of(8);
        }
        let mask = 8 * u64::from(bin.alignment) - 1;
        let start = (taken + mask) & !mask;
        start..start + 8 * u64::from(bin.size)
    }

    /// Sets the offsets of the bins that move, and gives the size; `None` if the order is not allowed.
    pub fn place(&self, order: &[usize], offsets: &mut [u32]) -> Option<u32> {
        let mut taken = self.start;
        let fixed = &self.bins[..self.movable.first().map_or(0, |first| first.start)];
        let mut follows_bits = fixed.last().is_some_and(|bin| bin.is_bit_fields);
        let pieces = order.iter().map(|&piece| &self.movable[piece]);
        for piece in pieces.chain([&self.last]) {
            let mut shift = None;
            for (bin, offset) in zip(&self.bins[piece.clone()], &mut offsets[piece.clone()]) {
                let bits = self.bits_after(bin, taken);
                (*offset, taken) = ((bits.start / 8) as u32, bits.end);
                let moved = offset.wrapping_sub(bin.offset);
                // Two runs of bit-fields would become one word, which threads cannot write apart.
                if std::mem::replace(&mut follows_bits, bin.is_bit_fields) && bin.is_bit_fields
                    || *shift.get_or_insert(moved) != moved
                {
                    return None;
                }
            }
        }
        let size = (taken / 8).next_multiple_of(self.record.alignment.into());
        (size <= self.record.size.into()).then_some(size as u32)
    }
}
