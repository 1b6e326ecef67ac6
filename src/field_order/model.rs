//! The results of the layout analysis.

use std::fmt;
use std::ops::Range;

use serde::Serialize;

use crate::support::sorted::distinct;

/// The types that a binary uses, with advice on the order of their fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Layouts {
    /// The highest expected gain first.
    pub allocations: Vec<Allocation>,
    /// How many of all accesses could be given to a type or a global.
    pub coverage: Coverage,
    /// Whether weights are block counts. Otherwise they are guessed from loop depth.
    pub is_profiled: bool,
    /// Whether there is DWARF to give types and names.
    pub has_debug_info: bool,
    /// What kept parts of the DWARF from being read.
    pub warnings: Vec<String>,
}

/// Memory accesses, by weight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// To a member of a type, or to a global.
    pub attributed: u64,
    /// Through pointers of which nothing is known.
    pub unattributed: u64,
    /// To the frame, outside any struct: mostly spills and saved registers.
    pub stack: u64,
}

impl Coverage {
    /// The attributed share, from 0 to 1, of the accesses that are not plain stack traffic.
    pub fn share(&self) -> f64 {
        self.attributed as f64 / (self.attributed as f64 + self.unattributed as f64).max(1.0)
    }
}

impl std::iter::Sum for Coverage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            attributed: sum.attributed.saturating_add(part.attributed),
            unattributed: sum.unattributed.saturating_add(part.unattributed),
            stack: sum.stack.saturating_add(part.stack),
        })
    }
}

/// All objects of one struct, class or union. Its names are safe to print.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Allocation {
    /// The type's name, with its namespaces.
    pub name: String,
    /// The name as reports show it.
    pub display_name: String,
    /// The file that declares it.
    pub file: Option<String>,
    /// In bytes.
    pub size: u64,
    /// The size if the advice is followed; never more than `size`.
    pub new_size: u64,
    /// Whether there is advice.
    pub verdict: Verdict,
    /// In the order of their offsets.
    pub bins: Vec<Bin>,
    /// The field access graph.
    pub edges: Vec<Edge>,
    /// How many cache lines the accesses are expected to touch, by weight.
    pub cost: u64,
    /// The same if the advice is followed.
    pub new_cost: u64,
    /// The accesses of the functions that use it.
    pub coverage: Coverage,
    /// The type in its new order, as source code, if DWARF has all that the source says.
    pub declaration: Option<String>,
    /// The shell command that reorders the source, where `clang-reorder-fields` can do so safely.
    pub command: Option<String>,
    /// What to check when applying the advice by hand.
    pub caution: Option<&'static str>,
}

impl Allocation {
    /// The cache-line touches that the advice is expected to save.
    pub fn gain(&self) -> u64 {
        self.cost.saturating_sub(self.new_cost)
    }

    /// The bytes that belong to no member, now and if the advice is followed.
    pub fn padding(&self) -> [u64; 2] {
        let used: u64 = self.bins.iter().map(|bin| u64::from(bin.size)).sum();
        [self.size, self.new_size].map(|size| size.saturating_sub(used))
    }

    /// The bytes between each bin and the next, or the end.
    pub fn holes(&self) -> impl Iterator<Item = u32> {
        self.bins.iter().map(|bin| bin.hole)
    }

    /// The 64-byte cache lines that the hot accesses touch, now and if the advice is followed.
    pub fn hot_lines(&self) -> [Vec<u32>; 2] {
        let lines = |offset_of: fn(&Bin) -> u32| {
            let hot = self.bins.iter().filter(|bin| bin.is_hot);
            let spans = hot.map(|bin| (offset_of(bin), &bin.hot_bytes));
            distinct(spans.flat_map(|(at, bytes)| {
                (at + bytes.start) / super::LINE..=(at + bytes.end - 1) / super::LINE
            }))
        };
        [lines(|bin| bin.offset), lines(|bin| bin.new_offset)]
    }
}

/// A member of a type.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Bin {
    /// Members that share bytes, as bit-fields do, are joined by commas.
    pub name: String,
    /// In bytes.
    pub offset: u32,
    /// In bytes.
    pub size: u32,
    /// The bytes between it and the next bin, or the end.
    pub hole: u32,
    /// In bytes.
    pub alignment: u32,
    /// Reads executed or, without a profile, instructions that read.
    pub reads: u64,
    /// Writes executed or, without a profile, instructions that write.
    pub writes: u64,
    /// Reads and writes, weighted by block counts or loop depth.
    pub weight: u64,
    /// Whether it weighs at least a sixteenth of the heaviest bin or, without a profile, an eighth.
    #[serde(rename = "hot")]
    pub is_hot: bool,
    /// Why it may not move.
    #[serde(rename = "pinned")]
    pub pin: Option<Pin>,
    /// The old offset if there is no advice.
    pub new_offset: u32,
    /// Their positions in the record.
    #[serde(skip)]
    pub(crate) members: Range<usize>,
    /// Whether its members are bit-fields.
    #[serde(skip)]
    pub(crate) is_bit_fields: bool,
    /// What its heaviest access covers, from its start.
    #[serde(skip)]
    pub(crate) hot_bytes: Range<u32>,
}

impl Bin {
    pub(crate) fn end(&self) -> u32 {
        self.offset + self.size
    }
}

/// Two bins that are used in the same loops or functions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Edge {
    /// Positions in [`Allocation::bins`], the lower first.
    pub bins: [u32; 2],
    /// The line touches that they save by sharing a line.
    pub weight: u64,
}

/// The outcome for one allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The new offsets touch fewer cache lines, or take less room.
    Reorder,
    /// No order touches fewer lines.
    AlreadyGood,
    /// It cannot be reordered safely, or not to much effect.
    Refused(Refusal),
}

impl Verdict {
    /// Why there is no advice; `None` if there is some.
    pub fn reason(self) -> Option<String> {
        match self {
            Self::Reorder => None,
            Self::AlreadyGood => Some("the order is already good".to_owned()),
            Self::Refused(refusal) => Some(refusal.to_string()),
        }
    }
}

/// Why an allocation gets no advice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The size is zero.
    #[error("zero size")]
    ZeroSize,
    /// It is a union or a Rust enum.
    #[error("its members overlap")]
    Union,
    /// It is packed or part of a packed type, and so probably describes outside data.
    #[error("it is packed, or part of a type that is")]
    Packed,
    /// It has a virtual base, or gaps that DWARF does not explain.
    #[error("it has a virtual base, or members whose places DWARF does not explain")]
    UnplacedMembers,
    /// A system header, the standard library or the compiler defines it.
    #[error("the system or the compiler defines it")]
    Foreign,
    /// Its language's rules of layout are not known.
    #[error("it is not written in C, C++ or Rust")]
    Language,
    /// It may describe a device or shared memory.
    #[error("it has volatile members")]
    Volatile,
    /// Its order may be there to avoid false sharing.
    #[error("its atomics lie on separate cache lines")]
    SeparateAtomics,
    /// Its bytes are read from or written to a file, a socket or a stream.
    #[error("its bytes reach I/O")]
    Io,
    /// An exported function or object leads to it.
    #[error("it is part of the exported interface")]
    Exported,
    /// A linker script or a tool may read it.
    #[error("an object of it lies in a special section")]
    OwnSection,
    /// Code that cannot be seen may know its order.
    #[error("it reaches a system call, an import or code without DWARF")]
    Outside,
    /// What the unread part does with it is not known.
    #[error("a function that uses it could not be read in full")]
    UnreadCode,
    /// What the unread part does with it is not known.
    #[error("part of the DWARF could not be read")]
    UnreadDwarf,
    /// Fewer than two members are free to move.
    #[error("its members must keep their places")]
    Pinned,
    /// A better order may exist, but none was found that is worth a change.
    #[error("no order was found that saves a tenth of its line touches")]
    SmallGain,
    /// No access to it was found, or none ran.
    #[error("no access to it was seen")]
    NotAccessed,
}

/// Why a bin keeps its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pin {
    /// The pointer to the virtual table.
    VtablePointer,
    /// A base class, or a leading struct, which is how C writes one.
    Base,
    /// It, or a later member, is reached through another type or by its offset.
    CommonPrefix,
    /// A trailing array that may be longer than declared.
    FlexibleArray,
    /// It is cleared, copied or read along with its neighbours, and moves only with them.
    Range,
}

impl Pin {
    pub(super) fn keeps_offset(self) -> bool {
        !matches!(self, Self::FlexibleArray | Self::Range)
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::VtablePointer => "vtable pointer",
            Self::Base => "base",
            Self::CommonPrefix => "shared with another type",
            Self::FlexibleArray => "flexible array",
            Self::Range => "with its neighbours",
        })
    }
}

impl Serialize for Pin {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
