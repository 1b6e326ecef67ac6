//! Look-ups in sorted slices, which stand in for multimaps.

use std::ops::Range;

/// The items with `key` in a slice that is sorted by it.
pub(crate) fn run_of<T, K: Ord>(items: &[T], key_of: impl Fn(&T) -> K, key: K) -> &[T] {
    let rest = &items[items.partition_point(|item| key_of(item) < key)..];
    // Most runs are short, and a search of all the rest would miss the cache again and again.
    let mut bound = 1;
    while rest.get(bound).is_some_and(|item| key_of(item) == key) {
        bound *= 2;
    }
    &rest[..rest[..bound.min(rest.len())].partition_point(|item| key_of(item) == key)]
}

/// The distinct values, in ascending order.
pub(crate) fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// The items whose address lies in `range`, in a slice that is sorted by it.
pub(crate) fn run_within<'a, T>(
    items: &'a [T],
    address: impl Fn(&T) -> u64,
    range: &Range<u64>,
) -> &'a [T] {
    let rest = &items[items.partition_point(|item| address(item) < range.start)..];
    &rest[..rest.partition_point(|item| address(item) < range.end)]
}

/// The first of some sorted and disjoint ranges that shares an address with `range`.
#[inline]
pub(crate) fn first_overlap(ranges: &[Range<u64>], range: Range<u64>) -> Option<&Range<u64>> {
    let next = ranges.get(ranges.partition_point(|it| it.end <= range.start));
    next.filter(|it| it.start < range.end)
}

/// Whether one of some sorted and disjoint ranges holds `address`.
#[inline]
pub(crate) fn any_contains(ranges: &[Range<u64>], address: u64) -> bool {
    first_overlap(ranges, address..address.saturating_add(1)).is_some()
}

/// Sorted and disjoint ranges with the same addresses. Those that touch are joined.
pub(crate) fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches {
            kept.end.max(next.end)
        } else {
            kept.end
        };
        touches
    });
    ranges
}

/// Whether the last of the sorted starts and ends that begins by `address` holds it.
pub(crate) fn is_in_span(spans: &[(u64, u64)], address: u64) -> bool {
    let before = &spans[..spans.partition_point(|span| span.0 <= address)];
    before.last().is_some_and(|span| address < span.1)
}
