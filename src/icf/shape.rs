//! A family with its position taken out, and the total order on such families.

use std::cmp::Ordering;

use xxhash_rust::xxh3::xxh3_64;

use crate::analysis::functions::FunctionId;

/// Why a family names a function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// To run it, which any twin of it would do as well.
    Transfer,
    /// As a value, which the program may compare.
    Address,
}

/// What an operand, a table entry or a landing pad refers to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Referent {
    Nothing,
    /// Equal only to itself: data, an import, or a number.
    Fixed(u64),
    /// A place in the family itself.
    Own {
        member: u32,
        offset: u32,
    },
    /// The family's fragment of no size, where the cases that cannot happen go.
    EmptyFragment,
    /// One of the family's jump tables, by its position.
    Table(u32),
    /// A place in the family of `main`, which compares by its class.
    Function {
        main: FunctionId,
        member: u32,
        offset: u32,
        usage: Use,
    },
}

#[derive(Debug, Clone)]
pub(super) struct Shape {
    /// The main function of the family.
    pub main: FunctionId,
    hash: u64,
    /// Code, tables and unwind data. Every part has a tag or a length, so equal bytes mean equal parts.
    bytes: Box<[u8]>,
    /// The functions that `bytes` leaves out, in order.
    pub links: Box<[(FunctionId, Use)]>,
}

impl Shape {
    /// A total order that ignores the links. The hash only saves time: a collision makes no tie.
    pub fn compare(&self, other: &Self) -> Ordering {
        (self.hash.cmp(&other.hash)).then_with(|| self.bytes.cmp(&other.bytes))
    }
}

/// A shape in the making.
#[derive(Default)]
pub(super) struct Draft {
    bytes: Vec<u8>,
    links: Vec<(FunctionId, Use)>,
}

impl Draft {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.links.clear();
    }

    /// As LEB128, since most are small.
    pub fn number(&mut self, value: impl Into<u64>) {
        let mut value = value.into();
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    pub fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.bytes.extend_from_slice(bytes);
    }

    pub fn referent(&mut self, referent: Referent) {
        let mut put = |tag: u8, fields: &[u64]| {
            self.bytes.push(tag);
            fields.iter().for_each(|&field| self.number(field));
        };
        match referent {
            Referent::Nothing => put(0, &[]),
            Referent::Fixed(address) => put(1, &[address]),
            Referent::Own { member, offset } => put(2, &[member.into(), offset.into()]),
            Referent::EmptyFragment => put(3, &[]),
            Referent::Table(position) => put(4, &[position.into()]),
            Referent::Function {
                main,
                member,
                offset,
                usage,
            } => {
                put(5, &[member.into(), offset.into(), usage as u64]);
                self.links.push((main, usage));
            }
        }
    }

    pub fn finish(&self, main: FunctionId) -> Shape {
        Shape {
            main,
            hash: xxh3_64(&self.bytes),
            bytes: self.bytes.as_slice().into(),
            links: self.links.as_slice().into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Parts = Vec<(Vec<u8>, Referent)>;

    /// Few values and many zeros, so that ties and common prefixes are frequent.
    fn parts() -> impl Strategy<Value = Parts> {
        let own = |member, offset| Referent::Own { member, offset };
        let function = |usage| Referent::Function {
            main: FunctionId::new(0),
            member: 0,
            offset: 0,
            usage,
        };
        let referent = prop::sample::select(vec![
            Referent::Nothing,
            Referent::Fixed(0),
            Referent::Fixed(0x80),
            Referent::Table(0),
            own(0, 1),
            own(1, 0),
            function(Use::Transfer),
            function(Use::Address),
        ]);
        prop::collection::vec((prop::collection::vec(0..2u8, 0..3), referent), 0..3)
    }

    /// With a mask of 0 all hashes collide.
    fn shape(parts: &Parts, hash_mask: u64) -> Shape {
        let mut draft = Draft::default();
        for (bytes, referent) in parts {
            draft.bytes(bytes);
            draft.referent(*referent);
        }
        let mut shape = draft.finish(FunctionId::new(0));
        shape.hash &= hash_mask;
        shape
    }

    proptest! {
        #![proptest_config(crate::support::seeded::seeded(2000))]

        #[test]
        fn the_order_is_total_and_ties_only_equal_parts(
            parts in [parts(), parts(), parts()],
            mask in prop::sample::select(vec![0, 1, u64::MAX]),
        ) {
            let [a, b, c] = parts.each_ref().map(|parts| shape(parts, mask));
            prop_assert!(a.compare(&shape(&parts[0], mask)).is_eq(), "reflexive");
            prop_assert_eq!(a.compare(&b), b.compare(&a).reverse(), "antisymmetric");
            prop_assert_eq!(a.compare(&b).is_eq(), parts[0] == parts[1]);
            if a.compare(&b).is_le() && b.compare(&c).is_le() {
                prop_assert_eq!(a.compare(&c), a.compare(&b).then(b.compare(&c)), "transitive");
            }
        }
    }
}
