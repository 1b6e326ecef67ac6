//! What following the pointers of one family finds.

use super::Coverage;
use crate::binary::dwarf::RecordId;

/// A place that holds a pointer or the bytes behind one, whatever their type. Functions and calls
/// go by the low bits of their addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Node {
    /// Files, sockets and streams.
    Io,
    /// The kernel, other libraries, and code that has no DWARF.
    Outside,
    /// Of a function, by position.
    Parameter(u32, u8),
    /// What a function returns to any caller.
    Returned(u32),
    /// What one call returns.
    Result(u32),
    /// Of a function, by position in its `Locals`.
    Local(u32, u32),
    /// By position in `DebugInfo::globals`.
    Global(u32),
    /// A member that points to no record, in every object of its type.
    Field(Pointer),
}

impl Node {
    /// Whether it is given pointers by code that knows their type.
    pub fn is_holder(&self) -> bool {
        matches!(self, Self::Parameter(..) | Self::Field(_) | Self::Global(_))
    }

    pub fn is_parameter(&self) -> bool {
        matches!(self, Self::Parameter(..))
    }

    /// Whether it lies beyond the program.
    pub fn is_end(&self) -> bool {
        matches!(self, Self::Io | Self::Outside)
    }
}

/// A place in the objects of a type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Pointer {
    pub record: RecordId,
    pub offset: u32,
}

impl Pointer {
    pub fn new(record: RecordId, offset: u32) -> Self {
        Self { record, offset }
    }
}

/// How many bytes behind a pointer are meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Length {
    Exactly(u32),
    /// Not known, but the call has this as its largest constant argument.
    Perhaps(u32),
}

/// Something done with a pointer that may make the order of members matter. `hazards` puts them together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Effect {
    /// A pointer goes from the first node to the second: with this offset, if it has no type.
    Flows(Node, Node, Option<i32>),
    /// A pointer into a record goes to the node.
    Passed(Pointer, Length, Node),
    /// Bytes are copied, either way, between a record and the node.
    Copied(Pointer, Length, Node),
    /// The bytes at this offset of the node are taken for a record.
    Viewed(Node, Option<i32>, RecordId),
    /// What the node points to is accessed without a type, at this offset and for so many bytes, if that is known.
    Read(Node, u32, Option<u32>),
    /// A parameter is accessed atomically, without a type, at this offset.
    AtomicThrough(Node, u32),
    Atomic(Pointer),
    /// Items of this size are read from or written to a file, through a pointer of no known type.
    Transferred(u32),
    /// So many leading bytes are read through a pointer of another type.
    Punned(RecordId, u8),
    /// The bytes of one record are taken for another.
    Cast(Pointer, RecordId),
    /// So many bytes are cleared or copied as one.
    Range(Pointer, u32),
    /// A loop steps through the record by so many bytes.
    Walked(Pointer, u32),
}

impl Effect {
    /// The function that is given a pointer, or gives one.
    pub fn callee(&self) -> Option<u32> {
        match *self {
            Self::Flows(_, Node::Parameter(function, _), _)
            | Self::Passed(.., Node::Parameter(function, _))
            | Self::Flows(Node::Returned(function), ..) => Some(function),
            _ => None,
        }
    }
}

/// The accesses that one region of code makes to some bytes of a type.
#[derive(Debug, Clone, Copy)]
pub(super) struct Touch {
    pub at: Pointer,
    pub size: u8,
    pub is_write: bool,
    /// The loop that they are in.
    pub region: u32,
    pub weight: u64,
}

#[derive(Default)]
pub(super) struct Observations {
    /// In the order of their records, and then of their regions.
    pub touches: Vec<Touch>,
    pub effects: Vec<Effect>,
    pub coverage: Coverage,
    /// Whether some of the family's code or variables could not be read.
    pub is_partial: bool,
}

impl Observations {
    /// Leaves the buffers for the next family. The copies take no more room than they need.
    pub fn take(&mut self, is_partial: bool) -> Self {
        self.touches.sort_by_key(|it| (it.at.record, it.region));
        Self {
            touches: self.touches.drain(..).collect(),
            effects: self.effects.drain(..).collect(),
            coverage: std::mem::take(&mut self.coverage),
            is_partial,
        }
    }
}
