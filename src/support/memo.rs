//! What is kept from one job to the next: recent results, and buffers.

use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;

use rustc_hash::FxBuildHasher;

const SLOTS: usize = 4096;

/// Serves a function that is asked the same few questions again and again.
/// Each key has one slot, which it takes over from the key before. So the size is fixed.
pub(crate) struct Memo<K, V> {
    slots: Vec<Option<(K, V)>>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self {
            slots: std::iter::repeat_with(|| None).take(SLOTS).collect(),
        }
    }
}

impl<K: Hash + Eq, V> Memo<K, V> {
    /// `compute` must give equal values for equal keys.
    #[inline(always)]
    pub fn get(&mut self, key: K, compute: impl FnOnce() -> V) -> &V {
        let slot = &mut self.slots[FxBuildHasher.hash_one(&key) as usize % SLOTS];
        if slot.as_ref().is_some_and(|held| held.0 != key) {
            *slot = None;
        }
        &slot.get_or_insert_with(|| (key, compute())).1
    }
}

/// A value for each thread of the pool, made when that first wants it.
pub(crate) struct PerThread<T>(Vec<Mutex<Option<T>>>);

impl<T> Default for PerThread<T> {
    fn default() -> Self {
        Self(
            (0..rayon::current_num_threads())
                .map(|_| Mutex::default())
                .collect(),
        )
    }
}

impl<T> PerThread<T> {
    /// `work` must start no parallel job: while waiting for one, the thread could come here again.
    pub fn with<R>(&self, new: impl FnOnce() -> T, work: impl FnOnce(&mut T) -> R) -> R {
        let thread = rayon::current_thread_index().unwrap_or(0) % self.0.len();
        let mut value = self.0[thread].lock().expect("no other job has panicked");
        work(value.get_or_insert_with(new))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_share_a_slot_keep_their_own_values() {
        let mut memo = Memo::default();
        for key in (0..3 * SLOTS).chain(0..3 * SLOTS) {
            assert_eq!(*memo.get(key, || 2 * key), 2 * key);
            assert_eq!(*memo.get(key, || 1), 2 * key);
        }
    }
}
