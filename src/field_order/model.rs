//! The results of the layout analysis.

use std::fmt;

use crate::support::sorted::distinct;

/// The allocations of a binary, with advice on the order of their fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Layouts {
    /// The highest expected gain first.
    pub allocations: Vec<Allocation>,
    /// How many of all accesses could be given to an allocation.
    pub coverage: Coverage,
    /// Whether weights are block counts. Otherwise they are guessed from loop depth.
    pub is_profiled: bool,
    /// Whether there is DWARF to give types and names.
    pub has_debug_info: bool,
    /// What kept parts of the DWARF from being read.
    pub warnings: Vec<String>,
}

/// Memory accesses, by weight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// To a member of a type, a global or a heap block.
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

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            attributed: self.attributed.saturating_add(other.attributed),
            unattributed: self.unattributed.saturating_add(other.unattributed),
            stack: self.stack.saturating_add(other.stack),
        }
    }
}

/// What an [`Allocation`] stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AllocationKind {
    /// Every object of a struct, class or union.
    Type,
    /// One global object.
    Global,
    /// The blocks from one call of an allocator.
    Heap,
    /// A local variable or, without DWARF, all the locals of a function.
    Stack,
}

impl AllocationKind {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Type => "type",
            Self::Global => "global",
            Self::Heap => "heap",
            Self::Stack => "stack",
        }
    }
}

/// A piece of memory whose fields could be ordered. Its names are safe to print.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Allocation {
    /// A type's or global's name, `FUNCTION::VARIABLE`, `FUNCTION+0xCALL`, or a frame's function.
    /// Symbols are mangled.
    pub name: String,
    /// The name with symbols demangled.
    pub display_name: String,
    /// What it stands for.
    pub kind: AllocationKind,
    /// The type of a global, heap or stack object.
    pub type_name: Option<String>,
    /// The file that declares its type.
    pub file: Option<String>,
    /// In bytes; 0 if unknown.
    pub size: u64,
    /// The size if the advice is followed; never more than `size`.
    pub new_size: u64,
    /// Whether it may have uses that were not seen. Always so for a type.
    pub escapes: bool,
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
    /// The type in its new order, as source code.
    pub declaration: Option<String>,
    /// The shell command that reorders the source, where `clang-reorder-fields` can name the fields.
    pub command: Option<String>,
}

impl Allocation {
    /// The cache-line touches that the advice is expected to save.
    pub fn gain(&self) -> u64 {
        self.cost.saturating_sub(self.new_cost)
    }

    /// The 64-byte cache lines that the hot accesses touch, now and if the advice is followed.
    pub fn hot_lines(&self) -> [Vec<u32>; 2] {
        let lines = |offset_of: fn(&Bin) -> Option<u32>| {
            let hot = self.bins.iter().filter(|bin| bin.is_hot);
            let spans = hot.filter_map(|bin| Some((offset_of(bin)?, &bin.hot_bytes)));
            distinct(spans.flat_map(|(at, bytes)| {
                (at + bytes.start) / super::LINE..=(at + bytes.end - 1) / super::LINE
            }))
        };
        [lines(|bin| Some(bin.offset)), lines(|bin| bin.new_offset)]
    }
}

/// A member of a type, or a range of an untyped allocation that is accessed.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Bin {
    /// `None` without a type. Members that share bytes, as bit-fields do, are joined by commas.
    pub name: Option<String>,
    /// In bytes.
    pub offset: u32,
    /// In bytes.
    pub size: u32,
    /// In bytes.
    pub alignment: u32,
    /// The old offset if there is no advice; `None` if the bin is unused and can go.
    pub new_offset: Option<u32>,
    /// Reads executed or, without a profile, instructions that read.
    pub reads: u64,
    /// Writes executed or, without a profile, instructions that write.
    pub writes: u64,
    /// Reads and writes, weighted by block counts or loop depth.
    pub weight: u64,
    /// Whether it weighs at least a sixteenth of the heaviest bin or, without a profile, an eighth.
    pub is_hot: bool,
    /// Why it may not move.
    pub pin: Option<Pin>,
    /// Whether its members are bit-fields.
    pub(crate) is_bit_fields: bool,
    /// What its heaviest access covers, from its start.
    pub(crate) hot_bytes: std::ops::Range<u32>,
}

/// Two bins that are used close together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge {
    /// Positions in [`Allocation::bins`], the lower first.
    pub bins: [u32; 2],
    /// How often, times how near.
    pub weight: u64,
}

/// The outcome for one allocation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The new offsets touch fewer cache lines, or take less room.
    Reorder,
    /// No order was found that is worth a change.
    AlreadyGood,
    /// It cannot be reordered safely.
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The size is not a constant.
    UnknownSize,
    /// The size is zero.
    ZeroSize,
    /// The size is past the limit.
    TooLarge,
    /// An untyped allocation is accessed at an offset that is not known, or outside it.
    UnknownOffset,
    /// The address of a local is passed on, and there is no DWARF to bound it.
    UnboundedLocals,
    /// It is an array, and other code may index it.
    EscapingArray,
    /// It has no type, and is only written before it escapes, which says nothing of its use.
    OnlyWritten,
    /// It is a union or a Rust enum.
    Union,
    /// It is packed, and so probably describes outside data.
    Packed,
    /// It has a virtual base, or members that DWARF does not place.
    UnplacedMembers,
    /// A system header, the standard library or the compiler defines it.
    Foreign,
    /// No access to it was found, or none ran.
    NotAccessed,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnknownSize => "unknown size",
            Self::ZeroSize => "zero size",
            Self::TooLarge => "larger than 1 GiB",
            Self::UnknownOffset => "an access at an unknown offset",
            Self::UnboundedLocals => "a local of unknown size has its address taken",
            Self::EscapingArray => "an array that other code may index",
            Self::OnlyWritten => "it is only written before it escapes",
            Self::Union => "its members overlap",
            Self::Packed => "it is packed",
            Self::UnplacedMembers => "it has a virtual base, or members without a fixed place",
            Self::Foreign => "the system or the compiler defines it",
            Self::NotAccessed => "no access to it was seen",
        })
    }
}

/// Why a bin keeps its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pin {
    /// The pointer to the virtual table.
    VtablePointer,
    /// A base class, or a leading struct, which is how C writes one.
    Base,
    /// Another type starts the same way, and shares a union or a cast with this one.
    CommonPrefix,
    /// A trailing array that may be longer than declared.
    FlexibleArray,
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::VtablePointer => "vtable pointer",
            Self::Base => "base",
            Self::CommonPrefix => "shared with another type",
            Self::FlexibleArray => "flexible array",
        })
    }
}
