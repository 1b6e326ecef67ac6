//! Constants that are distances between addresses, as in x86-64's large code model. A function
//! there adds a constant to a label of its own to find the GOT, and others to that.

use super::Walk;
use crate::verify::finding::Pair;
use crate::verify::roots::Usage;

/// What waits until the whole family has been seen.
#[derive(Default)]
pub(super) struct Distances {
    /// Each instruction with a constant of 64 bits, and its values.
    pub constants: Vec<(Pair, Pair)>,
    /// Each instruction that takes an address inside its own family, and that address.
    pub labels: Vec<(Pair, Pair)>,
}

impl Walk<'_> {
    pub(super) fn settle_distances(&mut self) {
        let image = self.files.original.image;
        let mut constants = std::mem::take(&mut self.distances.constants);
        let labels = std::mem::take(&mut self.distances.labels);

        let is_got =
            |at: u64| (image.got.parts().iter()).any(|it| !it.is_empty() && it.start == at);
        // Compilers give a function one such label; a family with very many has a table of them.
        let is_few = labels.len() <= MAX_LABELS;
        let (mut got, mut explained) = (None, Vec::new());
        for &(at, label) in &labels {
            let candidates = constants
                .iter()
                .filter(|it| is_few && is_got(label.sum(it.1).original));
            match candidates.min_by_key(|it| !label.sum(it.1).is_same()) {
                Some(&(place, distance)) => {
                    if !label.sum(distance).is_same() {
                        self.mismatch(place);
                    }
                    got = Some(Pair::same(label.sum(distance).original));
                    explained.push(place);
                }
                None if self.functions.starting_at(label.original).is_some() => {
                    self.claim(Usage::Pointer, label, at);
                }
                None => self.label(at, label),
            }
        }
        constants.retain(|it| !explained.contains(&it.0));
        for (at, value) in constants {
            match got
                .map(|got| got.sum(value))
                .filter(|it| image.is_code(it.original))
            {
                Some(target) => self.claim(Usage::Pointer, target, at),
                None => self.constant(at, WIDE_BYTES, value),
            }
        }
    }
}

const MAX_LABELS: usize = 16;

/// The size of `movabs`.
const WIDE_BYTES: u64 = 10;
