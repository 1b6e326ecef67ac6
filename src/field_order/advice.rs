//! Tries a few orders, and keeps the cheapest if it is worth a change.

use std::ops::Range;

use super::bins::gaps;
use super::demands::Demands;
use super::graph::AccessGraph;
use super::place::{Freedom, LINE, Packing, Piece, place};
use super::{Allocation, Bin, Pin, Verdict};

/// A new order must save one part in this many of the cost.
const MIN_SAVING: u64 = 10;

/// Gives the allocation new offsets if some order is worth the change. `alignment` is its type's.
pub(super) fn advise(allocation: &mut Allocation, demands: &Demands, alignment: Option<u32>) {
    let (size, is_typed) = (allocation.size as u32, alignment.is_some());
    let is_shrinkable = !allocation.escapes && (!is_typed || demands.is_accessed.contains(&false));
    // Guessed weights are too rough to justify a change for the sake of lukewarm bins.
    let is_scattered = size > LINE && (demands.is_profiled || allocation.hot_lines()[0].len() > 1);
    if !is_scattered && !is_shrinkable {
        return;
    }
    let pieces = pieces(allocation, demands, is_typed);
    let widest = allocation
        .bins
        .iter()
        .map(|bin| bin.alignment)
        .max()
        .unwrap_or(1);
    let rounding = alignment.unwrap_or(widest.min(1 << size.trailing_zeros()));
    let heat =
        (0..pieces.len()).map(|piece| allocation.bins.get(piece).map_or(0, |bin| bin.weight));
    let edges = allocation
        .edges
        .iter()
        .map(|edge| (edge.bins[0], edge.bins[1], edge.weight));
    let graph = AccessGraph::new(heat, edges);
    // The empty order keeps the old one, which may be all that a shrinking allocation needs.
    let orders = [Vec::new(), graph.walk(&pieces), graph.by_heat(&pieces)];
    let has_prefix = pieces
        .first()
        .is_some_and(|piece| piece.freedom == Freedom::Fixed);
    let packings = [(false, false), (false, true), (true, false), (true, true)].map(
        |(starts_on_new_line, is_compact)| Packing {
            starts_on_new_line,
            is_compact,
        },
    );
    let packings = packings
        .iter()
        .filter(|packing| has_prefix || !packing.starts_on_new_line);
    let best = orders
        .iter()
        .filter(|order| is_shrinkable || !order.is_empty())
        .flat_map(|order| packings.clone().map(move |&packing| (order, packing)))
        .filter_map(|(order, packing)| place(&pieces, order, rounding, packing, size))
        .map(|placement| (demands.cost(|bin| placement.offsets[bin]), placement))
        .min_by_key(|(cost, placement)| (*cost, placement.size));
    let Some((cost, placement)) = best.filter(|(cost, _)| *cost <= allocation.cost) else {
        return;
    };
    let saves_lines =
        is_scattered && allocation.cost - cost >= allocation.cost.div_ceil(MIN_SAVING);
    let saves_room = is_shrinkable && placement.size < size;
    if saves_lines || saves_room {
        allocation
            .bins
            .iter_mut()
            .zip(placement.offsets)
            .for_each(|(bin, offset)| bin.new_offset = offset);
        // Unseen code may count on the size of an untyped allocation.
        if is_typed || !allocation.escapes {
            allocation.new_size = placement.size.into();
        }
        (allocation.new_cost, allocation.verdict) = (cost, Verdict::Reorder);
    }
}

/// The bins, then the ranges between them that unseen code may use.
fn pieces(allocation: &Allocation, demands: &Demands, is_typed: bool) -> Vec<Piece> {
    let of_bin = |(bin, &is_accessed): (&Bin, &bool)| {
        let freedom = match bin.pin {
            Some(Pin::FlexibleArray) => Freedom::Last,
            Some(_) => Freedom::Fixed,
            None if is_accessed || allocation.escapes => Freedom::Movable,
            None => Freedom::Dropped,
        };
        Piece {
            offset: bin.offset,
            size: bin.size,
            alignment: bin.alignment,
            freedom,
            is_hot: bin.is_hot,
        }
    };
    let of_gap = |gap: Range<u32>| {
        let alignment = 1 << (gap.start | gap.end | 8).trailing_zeros();
        Piece {
            offset: gap.start,
            size: gap.end - gap.start,
            alignment,
            freedom: Freedom::Movable,
            is_hot: false,
        }
    };
    let mut pieces: Vec<_> = allocation
        .bins
        .iter()
        .zip(&demands.is_accessed)
        .map(of_bin)
        .collect();
    if !is_typed && allocation.escapes {
        pieces.extend(gaps(&allocation.bins, allocation.size as u32).map(of_gap));
    }
    pieces
}
