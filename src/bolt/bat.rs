//! `.note.bolt_bat`, in which `llvm-bolt --enable-bat` says where the code of its output came from.

use gimli::{EndianSlice, LittleEndian, Reader};

const HASH_SIZE: usize = 8;

/// The start of a block, or a call or branch.
#[derive(Debug, PartialEq)]
pub(crate) struct Row {
    pub address: u64,
    /// From the start of the input function.
    pub input_offset: u64,
    pub is_branch: bool,
}

/// One piece of an output function.
#[derive(Debug, PartialEq)]
pub(crate) struct Fragment {
    pub address: u64,
    /// The address of the function's hot piece, which has its name.
    pub hot: u64,
    pub rows: Vec<Row>,
}

/// The fragments in address order, from the contents of the note; `None` if it is damaged.
pub(crate) fn parse(note: &[u8]) -> Option<Vec<Fragment>> {
    let mut parser = Parser {
        bytes: EndianSlice::new(note, LittleEndian),
        address: 0,
    };
    let mut fragments = parser.note().ok()?;
    fragments.sort_by_key(|fragment| fragment.address);
    Some(fragments)
}

struct Parser<'a> {
    bytes: EndianSlice<'a, LittleEndian>,
    /// Every address in the note is a distance from the one before.
    address: u64,
}

impl Parser<'_> {
    fn note(&mut self) -> gimli::Result<Vec<Fragment>> {
        let mut fragments = Vec::new();
        for _ in 0..self.bytes.read_uleb128()? {
            let address = self.next_address()?;
            self.bytes.skip(HASH_SIZE)?;
            let (_blocks, entries) = (self.bytes.read_uleb128()?, self.bytes.read_uleb128()?);
            let rows = self.rows(address, 0)?;
            fragments.push(Fragment {
                address,
                hot: address,
                rows,
            });
            (0..entries).try_for_each(|_| self.bytes.skip_leb128())?;
        }
        let (hot_count, mut parent) = (fragments.len(), 0usize);
        for _ in 0..self.bytes.read_uleb128()? {
            let address = self.next_address()?;
            parent = parent.wrapping_add(self.bytes.read_uleb128()? as usize);
            let hot = fragments[..hot_count].get(parent);
            let hot = hot.ok_or(gimli::Error::BadUnsignedLeb128)?.address;
            let skew = self.bytes.read_uleb128()?;
            let rows = self.rows(address, skew)?;
            fragments.push(Fragment { address, hot, rows });
        }
        Ok(fragments)
    }

    fn next_address(&mut self) -> gimli::Result<u64> {
        self.address = self.address.wrapping_add(self.bytes.read_uleb128()?);
        Ok(self.address)
    }

    /// The first rows keep their distance from the start, plus `skew`, and so store no input offset.
    fn rows(&mut self, start: u64, skew: u64) -> gimli::Result<Vec<Row>> {
        let (count, unmoved) = (self.bytes.read_uleb128()?, self.bytes.read_uleb128()?);
        let branch_bits = self.bytes.split(unmoved.div_ceil(8) as usize)?;
        let (mut rows, mut value) = (Vec::new(), 0u64);
        for row in 0..count {
            let address = self.next_address()?;
            value = if row < unmoved {
                let bit = branch_bits[row as usize / 8] >> (row % 8) & 1;
                address.wrapping_sub(start).wrapping_add(skew) << 1 | u64::from(bit)
            } else {
                value.wrapping_add_signed(self.bytes.read_sleb128()?)
            };
            let is_branch = value & 1 != 0;
            if !is_branch {
                self.bytes.skip(HASH_SIZE)?;
                self.bytes.skip_leb128()?;
            }
            // Of several rows at one address, the last holds.
            rows.pop_if(|last: &mut Row| last.address == address);
            rows.push(Row {
                address,
                input_offset: value >> 1,
                is_branch,
            });
        }
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note() -> Vec<u8> {
        const HASH: [u8; 8] = [0xaa; 8];
        [
            &[1, 0x40][..],
            &HASH,
            &[3, 1],
            // A block and a branch that did not move, then a block from offset 0x10.
            &[3, 2, 0b10, 0],
            &HASH,
            &[0, 4, 2, 0x20 - 9],
            &HASH,
            &[2],
            // The secondary entry, then one cold fragment with the block at offset 6.
            &[0x10, 1, 0x3a, 0, 6, 1, 1, 0, 0],
            &HASH,
            &[1],
        ]
        .concat()
    }

    #[test]
    fn rows_of_hot_and_cold_fragments_are_read() {
        let row = |address, input_offset, is_branch| Row {
            address,
            input_offset,
            is_branch,
        };
        let hot = vec![
            row(0x40, 0, false),
            row(0x44, 4, true),
            row(0x46, 0x10, false),
        ];
        assert_eq!(
            parse(&note()).unwrap(),
            [
                Fragment {
                    address: 0x40,
                    hot: 0x40,
                    rows: hot
                },
                Fragment {
                    address: 0x80,
                    hot: 0x40,
                    rows: vec![row(0x80, 6, false)]
                },
            ]
        );
    }

    #[test]
    fn a_note_that_is_cut_anywhere_is_refused() {
        let note = note();
        assert!((0..note.len()).all(|length| parse(&note[..length]).is_none()));
    }
}
