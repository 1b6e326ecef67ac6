//! How one family uses one allocation.

use crate::binary::dwarf::{Object, RecordId};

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
    /// The position of the touch before it on the hottest path, if that one is near.
    pub previous: u32,
    /// How many accesses lie between the two, plus one; `Usage::WINDOW` if none is near.
    pub distance: u8,
}

impl Touch {
    pub fn end(&self) -> u32 {
        self.offset + u32::from(self.size)
    }
}

#[derive(Debug, Clone)]
pub(super) struct Usage {
    pub target: Target,
    pub touches: Vec<Touch>,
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
    pub const WINDOW: u8 = 16;

    /// Calls `link` with the position and the weight of each earlier touch that runs close to this one.
    pub fn links_of(&self, touch: &Touch, mut link: impl FnMut(usize, u64)) {
        // A frame without bounds is no one object, and a graph of it would mean nothing.
        if touch.weight == 0 || self.target == Target::Frame && self.escapes {
            return;
        }
        let (mut position, mut distance) = (touch.previous as usize, touch.distance);
        while distance < Self::WINDOW {
            let before = &self.touches[position];
            if before.offset != touch.offset {
                let nearness = u64::from(Self::WINDOW - distance);
                link(
                    position,
                    touch.weight.min(before.weight).saturating_mul(nearness),
                );
            } else if before.weight >= touch.weight {
                // What came before is linked to this offset already.
                break;
            }
            (position, distance) = (before.previous as usize, distance + before.distance);
        }
    }

    pub fn of(target: Target) -> Self {
        Self {
            target,
            touches: Vec::new(),
            escapes: false,
            has_unknown_offset: false,
            site: Site::default(),
        }
    }
}
