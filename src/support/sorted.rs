//! Look-ups in sorted slices, which stand in for multimaps.

/// The items with `key` in a slice that is sorted by it.
pub(crate) fn run_of<T, K: Ord>(items: &[T], key_of: impl Fn(&T) -> K, key: K) -> &[T] {
    let rest = &items[items.partition_point(|item| key_of(item) < key)..];
    &rest[..rest.partition_point(|item| key_of(item) == key)]
}

/// The distinct values, in ascending order.
pub(crate) fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort_unstable();
    values.dedup();
    values
}
