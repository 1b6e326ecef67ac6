//! How one family uses one allocation.

use crate::dwarf::{Object, RecordId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Target {
    Type(RecordId),
    /// By position in `Globals`.
    Global(u32),
    /// By the position of the allocating call among the family's operations.
    Heap(u32),
    /// By position in `Locals`.
    Local(u32),
    /// All the locals of a function that DWARF does not describe.
    Frame,
}

impl Target {
    /// Whether all families mean the same by it.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Type(_) | Self::Global(_))
    }
}

/// One instruction's access to one offset.
#[derive(Debug, Clone, Copy)]
pub(super) struct Touch {
    pub offset: u32,
    pub size: u8,
    pub is_write: bool,
    /// The loop that it is in.
    pub region: u32,
    pub weight: u64,
}

impl Touch {
    pub fn end(&self) -> u32 {
        self.offset + u32::from(self.size)
    }
}

/// Two touches, by position, that run close together.
#[derive(Debug, Clone, Copy)]
pub(super) struct Link {
    pub ends: [u32; 2],
    pub weight: u64,
}

#[derive(Debug, Clone)]
pub(super) struct Usage {
    pub target: Target,
    pub touches: Vec<Touch>,
    pub links: Vec<Link>,
    /// Whether code that was not followed may reach the object.
    pub escapes: bool,
    pub has_unknown_offset: bool,
    /// For an object of this family.
    pub site: Site,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Site {
    /// Of the allocating call.
    pub call: Option<u64>,
    pub size: Option<u64>,
    pub record: Option<RecordId>,
    pub variable: Option<Object>,
}

impl Usage {
    /// Touches this many accesses apart are not linked; each access nearer adds one to a link.
    pub const WINDOW: u32 = 16;

    /// A frame without bounds is no one object, and a graph of it would mean nothing.
    pub fn needs_links(&self) -> bool {
        self.target != Target::Frame || !self.escapes
    }

    pub fn of(target: Target) -> Self {
        let (touches, links, site) = Default::default();
        Self {
            target,
            touches,
            links,
            escapes: false,
            has_unknown_offset: false,
            site,
        }
    }
}
