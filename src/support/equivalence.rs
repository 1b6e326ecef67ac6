//! Equivalence classes over a sparse set, in the manner of LLVM's `EquivalenceClasses`.

use std::hash::Hash;

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

/// A union-find in which only inserted values take space.
///
/// The leader of a class is its least member, so it does not depend on the order of the unions.
///
/// ```
/// let mut classes = boltlite::EquivalenceClasses::new();
/// classes.union(7, 3);
/// classes.union(9, 7);
/// assert_eq!(classes.leader(9), Some(3));
/// assert!(classes.are_equivalent(3, 9) && !classes.are_equivalent(3, 4));
/// ```
#[derive(Debug, Clone)]
pub struct EquivalenceClasses<T> {
    slots: FxHashMap<T, u32>,
    forest: UnionFind<u32>,
    /// By slot. The least member is current only at a root.
    nodes: Vec<Node<T>>,
}

#[derive(Debug, Clone, Copy)]
struct Node<T> {
    value: T,
    least: T,
    /// The members of a class form a ring.
    next: u32,
}

impl<T> Default for EquivalenceClasses<T> {
    fn default() -> Self {
        Self {
            slots: FxHashMap::default(),
            forest: UnionFind::new_empty(),
            nodes: Vec::new(),
        }
    }
}

impl<T: Copy + Ord + Hash> EquivalenceClasses<T> {
    /// No values and no classes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `value` as a class of its own, unless it is present.
    pub fn insert(&mut self, value: T) {
        self.slot(value);
    }

    /// Whether `value` was inserted.
    pub fn contains(&self, value: T) -> bool {
        self.slots.contains_key(&value)
    }

    /// Merges the classes of `a` and `b`, inserting either if need be. Returns the leader.
    pub fn union(&mut self, a: T, b: T) -> T {
        let [a, b] = [a, b].map(|value| {
            let slot = self.slot(value);
            self.forest.find_mut(slot)
        });
        let (left, right) = (self.nodes[a as usize], self.nodes[b as usize]);
        let least = left.least.min(right.least);
        if self.forest.union(a, b) {
            self.nodes[a as usize] = Node {
                least,
                next: right.next,
                ..left
            };
            self.nodes[b as usize] = Node {
                least,
                next: left.next,
                ..right
            };
        }
        least
    }

    /// The least member of the class of `value`, if that was inserted.
    pub fn leader(&self, value: T) -> Option<T> {
        Some(self.nodes[self.forest.find(*self.slots.get(&value)?) as usize].least)
    }

    /// Whether the two are in one class. Any value is equivalent to itself.
    pub fn are_equivalent(&self, a: T, b: T) -> bool {
        a == b
            || self
                .leader(a)
                .is_some_and(|leader| self.leader(b) == Some(leader))
    }

    /// The class of `value` in ascending order; empty if it was not inserted.
    pub fn members(&self, value: T) -> Vec<T> {
        let first = self.slots.get(&value).copied();
        let next =
            |&slot: &u32| Some(self.nodes[slot as usize].next).filter(|&next| Some(next) != first);
        let mut members: Vec<T> = std::iter::successors(first, next)
            .map(|slot| self.nodes[slot as usize].value)
            .collect();
        members.sort_unstable();
        members
    }

    /// Every class, in the order of the leaders.
    pub fn classes(&self) -> impl Iterator<Item = Vec<T>> {
        let roots = (0..)
            .zip(&self.nodes)
            .filter(|&(slot, _)| self.forest.find(slot) == slot);
        let mut leaders: Vec<T> = roots.map(|(_, root)| root.least).collect();
        leaders.sort_unstable();
        leaders.into_iter().map(|leader| self.members(leader))
    }

    fn slot(&mut self, value: T) -> u32 {
        *self.slots.entry(value).or_insert_with(|| {
            let slot = self.forest.new_set();
            self.nodes.push(Node {
                value,
                least: value,
                next: slot,
            });
            slot
        })
    }
}
