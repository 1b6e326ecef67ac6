//! The union-find against a naive model: a list of sets.

use std::collections::BTreeSet;

use boltlite::EquivalenceClasses;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::seeded;

const VALUES: u8 = 24;

/// A pair is a union; a value alone is an insertion.
fn operations() -> impl Strategy<Value = Vec<(u8, Option<u8>)>> {
    vec((0..VALUES, proptest::option::of(0..VALUES)), 0..32)
}

fn apply<'o>(operations: impl Iterator<Item = &'o (u8, Option<u8>)>) -> EquivalenceClasses<u8> {
    let mut classes = EquivalenceClasses::new();
    for &(a, b) in operations {
        match b {
            Some(b) => assert_eq!(Some(classes.union(a, b)), classes.leader(a)),
            None => classes.insert(a),
        }
    }
    classes
}

fn model(operations: &[(u8, Option<u8>)]) -> Vec<Vec<u8>> {
    let mut sets: Vec<BTreeSet<u8>> = Vec::new();
    for &(a, b) in operations {
        let named = BTreeSet::from([a, b.unwrap_or(a)]);
        let touched = sets.extract_if(.., |set| !set.is_disjoint(&named));
        let merged = touched.flatten().chain(named.iter().copied()).collect();
        sets.push(merged);
    }
    sets.sort();
    sets.into_iter().map(Vec::from_iter).collect()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn every_query_agrees_with_the_model(operations in operations()) {
        let (classes, sets) = (apply(operations.iter()), model(&operations));
        prop_assert_eq!(&classes.classes().collect::<Vec<_>>(), &sets);
        for a in 0..VALUES {
            let set = sets.iter().find(|set| set.contains(&a));
            prop_assert_eq!(classes.contains(a), set.is_some());
            prop_assert_eq!(classes.leader(a), set.map(|set| set[0]));
            prop_assert_eq!(classes.members(a), set.cloned().unwrap_or_default());
            for b in 0..VALUES {
                let expected = a == b || set.is_some_and(|set| set.contains(&b));
                prop_assert_eq!(classes.are_equivalent(a, b), expected);
            }
        }
    }

    #[test]
    fn leaders_do_not_depend_on_the_order(operations in operations()) {
        let (forward, backward) = (apply(operations.iter()), apply(operations.iter().rev()));
        for value in 0..VALUES {
            prop_assert_eq!(forward.leader(value), backward.leader(value));
        }
    }
}
