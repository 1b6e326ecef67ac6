//! The addresses that code, pointers and symbols refer to, as one bit per byte of the image.

use std::ops::Range;

use crate::binary::elf::{Image, SymbolKind};
use crate::support::bits;

pub(crate) struct ReferencedAddresses {
    /// The addresses of each section that has bytes, and the position of its first bit.
    sections: Vec<(Range<u64>, usize)>,
    words: Vec<u64>,
}

impl ReferencedAddresses {
    /// Starts with the data that symbols and relocations name. The scan adds operands.
    pub(super) fn of_data(image: &Image<'_>) -> Self {
        let (mut sections, mut total) = (Vec::new(), 0);
        for section in image.loaded_sections() {
            sections.push((
                section.address..section.address + section.bytes.len() as u64,
                total,
            ));
            total += section.bytes.len();
        }
        let words = vec![0; bits::words_for(total)];
        let mut referenced = Self { sections, words };
        let objects = image
            .symbols
            .iter()
            .filter(|symbol| symbol.kind == SymbolKind::Object);
        referenced.add(
            objects.flat_map(|object| [object.address, object.address.wrapping_add(object.size)]),
        );
        let code = image.span(|section| section.is_code());
        let pointers = image.relocated_addresses();
        referenced.add(pointers.filter(|target| !code.contains(target)));
        referenced
    }

    pub(super) fn add(&mut self, addresses: impl Iterator<Item = u64>) {
        // Addresses go back and forth between a few sections.
        let mut recent = [&(0..0, 0); 16];
        addresses.for_each(|address| {
            let recent = &mut recent[(address >> 20) as usize % 16];
            if !recent.0.contains(&address) {
                let Some(section) = section(&self.sections, address) else {
                    return;
                };
                *recent = section;
            }
            bits::set(
                &mut self.words,
                recent.1 + (address - recent.0.start) as usize,
            );
        });
    }

    pub fn contains(&self, address: u64) -> bool {
        section(&self.sections, address).is_some_and(|(range, first_bit)| {
            let bit = first_bit + (address - range.start) as usize;
            bits::get(&self.words, bit)
        })
    }

    /// The distance from `address` to the next mark or the end of its section, up to `limit`.
    pub fn room_after(&self, address: u64, limit: u64) -> u64 {
        let Some((range, first_bit)) = section(&self.sections, address) else {
            return 0;
        };
        let limit = limit.min(range.end - address);
        let start = first_bit + (address - range.start) as usize;
        let mut distance = 1;
        while distance < limit {
            let bit = start + distance as usize;
            match self.words[bit / 64] >> (bit % 64) {
                0 => distance += 64 - bit as u64 % 64,
                rest => return limit.min(distance + u64::from(rest.trailing_zeros())),
            }
        }
        limit
    }
}

fn section(sections: &[(Range<u64>, usize)], address: u64) -> Option<&(Range<u64>, usize)> {
    let before = &sections[..sections.partition_point(|(range, _)| range.start <= address)];
    before.last().filter(|(range, _)| range.contains(&address))
}
