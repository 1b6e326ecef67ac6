//! A field that holds an address, and how to write another address into it.

/// One field of an instruction or of data that names an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reference {
    /// The address that a relocation would have: the field's first byte, or on AArch64 its instruction.
    pub from: u64,
    /// The address that the field names. Both halves of an `adrp` pair give the whole address.
    pub target: u64,
    /// Where `target` leads: past a thunk, or through a PLT stub or a GOT slot to what this file
    /// defines for it. Otherwise `target` itself.
    pub destination: u64,
    /// What lies between `target` and `destination`.
    pub via: Via,
    /// What the address is for.
    pub kind: ReferenceKind,
    /// How the field's value follows from `target`.
    pub encoding: Encoding,
    /// Which bits hold that value.
    pub field: Field,
    /// False if it may be a number that only looks like an address. Then neither may the field
    /// be changed nor its target be moved.
    pub is_certain: bool,
}

/// What an address is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReferenceKind {
    /// A call, direct or through a GOT slot.
    Call,
    /// A jump, direct or through a GOT slot.
    Jump,
    /// A conditional branch.
    Branch,
    /// An instruction computes it.
    Address,
    /// An instruction computes with it, as with the base of an index.
    Arithmetic,
    /// An instruction reads or writes there.
    Access,
    /// An entry of a jump table.
    TableEntry,
    /// Any other word of data.
    Pointer,
    /// An unwind entry or an exception table names it.
    Unwind,
}

impl ReferenceKind {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Jump => "jump",
            Self::Branch => "branch",
            Self::Address => "address",
            Self::Arithmetic => "arithmetic",
            Self::Access => "access",
            Self::TableEntry => "table-entry",
            Self::Pointer => "pointer",
            Self::Unwind => "unwind",
        }
    }

    /// Whether control goes there.
    pub fn is_transfer(self) -> bool {
        matches!(self, Self::Call | Self::Jump | Self::Branch)
    }
}

/// What a reference's target is, if it only passes the reference on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Via {
    /// Nothing of the kind.
    Direct,
    /// A linker's thunk.
    Thunk,
    /// A PLT stub. The loader may bind it to another file's definition.
    Plt,
    /// A slot of the global offset table, which the loader may bind likewise.
    Got,
}

/// How the value of a field follows from its target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// The target less `from + bias`. On x86-64 that sum is the end of the instruction.
    PcRelative {
        /// The bytes from the field to the place that distances count from.
        bias: u8,
    },
    /// The target itself, in an image of fixed address.
    Absolute,
    /// The loader writes the target, as a dynamic relocation says.
    Relocated,
    /// `adrp`: the target's 4 KiB page less the instruction's.
    Page,
    /// The target's low twelve bits, which complete a page.
    PageOffset {
        /// The address of the `adrp` that gives the page; of the first, if paths from several meet.
        page: u64,
    },
    /// The target is `base + scale * value`.
    Distance {
        /// The address that the distance counts from.
        base: u64,
        /// The bytes in one unit; negative if the value is subtracted.
        scale: i32,
    },
}

impl Encoding {
    /// The name used in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PcRelative { .. } => "pc-relative",
            Self::Absolute => "absolute",
            Self::Relocated => "relocated",
            Self::Page => "page",
            Self::PageOffset { .. } => "page-offset",
            Self::Distance { .. } => "distance",
        }
    }
}

/// The bits of a reference, in the little-endian number that starts at [`Reference::from`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field {
    /// The bits that hold the value.
    mask: u64,
    /// The instruction that a linker shortened to this one, without its field; or zero.
    unrelaxed: u32,
    /// How many low bits of the value are left out.
    shift: u8,
    range: FieldRange,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum FieldRange {
    Signed,
    Unsigned,
    /// Signed, with the two highest bits of the mask as the lowest of the value.
    SignedRotated,
    /// Other instructions hold the remaining bits.
    Piece,
}

impl Field {
    pub(crate) fn integer(bytes: u8, is_signed: bool) -> Self {
        let mask = u64::MAX >> (64 - 8 * u32::from(bytes.clamp(1, 8)));
        match is_signed {
            true => Self::signed(mask, 0),
            false => Self::unsigned(mask, 0),
        }
    }

    fn new(mask: u64, shift: u8, range: FieldRange) -> Self {
        Self {
            mask,
            unrelaxed: 0,
            shift,
            range,
        }
    }

    pub(in crate::arch) fn signed(mask: u64, shift: u8) -> Self {
        Self::new(mask, shift, FieldRange::Signed)
    }

    pub(in crate::arch) fn unsigned(mask: u64, shift: u8) -> Self {
        Self::new(mask, shift, FieldRange::Unsigned)
    }

    pub(in crate::arch) fn rotated(mask: u64, shift: u8) -> Self {
        Self::new(mask, shift, FieldRange::SignedRotated)
    }

    pub(in crate::arch) fn piece(mask: u64, shift: u8) -> Self {
        Self::new(mask, shift, FieldRange::Piece)
    }

    pub(in crate::arch) fn unrelaxed(self, unrelaxed: u32) -> Self {
        Self { unrelaxed, ..self }
    }

    /// Its width in bits.
    pub fn width(self) -> u32 {
        self.mask.count_ones()
    }

    /// How many bytes [`Reference::patch`] touches.
    pub fn size(self) -> usize {
        (self.mask | u64::from(self.unrelaxed)).ilog2() as usize / 8 + 1
    }

    /// Zeroes the field at the start of `bytes`. An instruction that a linker shortened gets
    /// back its longer form.
    #[inline]
    pub(crate) fn blank(self, bytes: &mut [u8]) {
        self.put(bytes, 0);
    }

    #[inline]
    fn put(self, bytes: &mut [u8], bits: u64) {
        let (keep, bits) = match self.unrelaxed {
            0 => (!self.mask, bits),
            word => (0, bits | u64::from(word)),
        };
        for (index, byte) in bytes[..self.size()].iter_mut().enumerate() {
            *byte = *byte & (keep >> (8 * index)) as u8 | (bits >> (8 * index)) as u8;
        }
    }

    fn bits_of(self, value: i64) -> Option<u64> {
        let (units, spare) = (value >> self.shift, 64 - self.width());
        let fits = match self.range {
            FieldRange::Signed | FieldRange::SignedRotated => units << spare >> spare == units,
            FieldRange::Unsigned => (units as u64) << spare >> spare == units as u64,
            FieldRange::Piece => true,
        };
        let is_aligned = self.range == FieldRange::Piece || units << self.shift == value;
        let (units, low) = (units as u64, self.mask.trailing_zeros());
        let bits = match self.range {
            FieldRange::SignedRotated => {
                let top = self.mask.ilog2() - 1;
                (units >> 2 << low) & !(3 << top) | (units & 3) << top
            }
            _ => units << low,
        };
        (fits && is_aligned).then_some(bits & self.mask)
    }
}

/// The new address does not fit the field of a reference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the field at {from:#x} cannot hold the new address of {target:#x}")]
#[non_exhaustive]
pub struct OutOfReach {
    /// The reference's old place.
    pub from: u64,
    /// Its old target.
    pub target: u64,
}

impl Reference {
    pub(crate) fn new(
        from: u64,
        target: u64,
        kind: ReferenceKind,
        encoding: Encoding,
        field: Field,
    ) -> Self {
        Self {
            from,
            target,
            destination: target,
            via: Via::Direct,
            kind,
            encoding,
            field,
            is_certain: true,
        }
    }

    pub(crate) fn certain_if(self, is_certain: bool) -> Self {
        Self { is_certain, ..self }
    }

    /// Rewrites the field, with which `bytes` start, for a layout in which `moved` gives each old
    /// address its new one. For [`Encoding::Relocated`], pass the bytes of the addend.
    ///
    /// Where a linker shortened an `adrp` or its partner, this brings back the longer form.
    ///
    /// # Panics
    ///
    /// If `bytes` is shorter than [`Field::size`].
    pub fn patch(&self, bytes: &mut [u8], moved: impl Fn(u64) -> u64) -> Result<(), OutOfReach> {
        const PAGE: u64 = 0xfff;
        let (from, target) = (moved(self.from), moved(self.target));
        let value = match self.encoding {
            Encoding::PcRelative { bias } => Some(target.wrapping_sub(from + u64::from(bias))),
            Encoding::Absolute | Encoding::Relocated => Some(target),
            Encoding::Page => Some((target & !PAGE).wrapping_sub(from & !PAGE)),
            Encoding::PageOffset { .. } => Some(target & PAGE),
            Encoding::Distance { base, scale } => {
                let (distance, scale) = (target.wrapping_sub(moved(base)) as i64, scale.into());
                (distance.checked_rem(scale) == Some(0)).then(|| (distance / scale) as u64)
            }
        };
        let bits = value.and_then(|value| self.field.bits_of(value as i64));
        let bits = bits.ok_or(OutOfReach {
            from: self.from,
            target: self.target,
        })?;
        self.field.put(bytes, bits);
        Ok(())
    }
}
