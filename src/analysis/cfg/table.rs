//! A jump table, with the way in which its entries encode their targets.

/// How the number of a table's entries is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableBound {
    /// From a guard, a mask or the width of the index.
    Proved,
    /// From where the next data begins, or from the first entry that is no target.
    Guessed,
}

impl TableBound {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Proved => "proved",
            Self::Guessed => "guessed",
        }
    }
}

/// A table of branch targets. Each target is `origin + scale * entry`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct JumpTable {
    /// The address of the first entry.
    pub address: u64,
    /// The size of an entry in bytes.
    pub entry_size: u8,
    /// Whether entries are sign-extended.
    pub is_signed: bool,
    /// What each entry is multiplied by; negative if entries are subtracted.
    pub scale: i64,
    /// What the entries count from: the table, a label, or zero if they are addresses.
    pub origin: u64,
    /// The index that selects the first entry, counted from [`base`](Self::base).
    pub first_index: i64,
    /// How the number of entries is known.
    pub bound: TableBound,
    /// The addresses of the jumps that use it.
    pub jumps: Vec<u64>,
    /// One address per entry.
    pub targets: Vec<u64>,
}

impl JumpTable {
    /// The address that the code indexes from. It may lie outside the table.
    pub fn base(&self) -> u64 {
        let bias = self.first_index.wrapping_mul(self.entry_size.into());
        self.address.wrapping_sub(bias as u64)
    }

    /// What an entry with these bits adds to the origin.
    pub(crate) fn distance(&self, entry: u64) -> u64 {
        widened(entry, self.entry_size, self.is_signed).wrapping_mul(self.scale as u64)
    }

    /// Of two readings of one table, a proved size beats a guessed one, and a larger a smaller.
    pub(crate) fn merit(&self) -> impl Ord + use<> {
        (self.bound == TableBound::Proved, self.targets.len())
    }

    /// The address after the last entry.
    pub fn end(&self) -> u64 {
        self.address + self.targets.len() as u64 * u64::from(self.entry_size)
    }
}

/// The value of an entry of `size` bytes, in 64 bits.
pub(crate) fn widened(entry: u64, size: u8, is_signed: bool) -> u64 {
    let spare = u32::from(is_signed) * (64 - 8 * u32::from(size));
    ((entry << spare) as i64 >> spare) as u64
}
