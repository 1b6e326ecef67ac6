//! Structs, classes and unions, each once for the whole program, and questions about their bytes.

use std::ops::{Index, Range};

use gimli::constants as dw;

use super::units::DieRef;

/// Records nest no deeper than this, even if damaged DWARF makes one contain itself.
pub(crate) const MAX_NESTING: usize = 16;
/// Only so many members of a union are compared with each other.
pub(crate) const MAX_ALTERNATIVES: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct RecordId(pub u32);

/// A type that leads to a record. An array has the shape of its elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape {
    pub record: RecordId,
    /// 0 for the record itself, 1 for a pointer to it, and so on.
    pub pointers: u8,
}

impl Shape {
    /// What a pointer of this shape points to.
    pub fn pointee(self) -> Option<Self> {
        Some(Self {
            pointers: self.pointers.checked_sub(1)?,
            ..self
        })
    }

    pub fn by_value(self) -> Option<RecordId> {
        (self.pointers == 0).then_some(self.record)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MemberKind {
    Plain,
    /// With its number of elements, which is 0 for a flexible array.
    Array(u32),
    /// With its width.
    BitField(u32),
    Base,
    VtablePointer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    /// Or C++.
    C,
    Rust,
    Other,
}

impl Language {
    pub(super) fn of(code: u16) -> Self {
        match gimli::DwLang(code) {
            dw::DW_LANG_C | dw::DW_LANG_C89 | dw::DW_LANG_C99 | dw::DW_LANG_C11 | dw::DW_LANG_C17
            | dw::DW_LANG_C_plus_plus | dw::DW_LANG_C_plus_plus_03 | dw::DW_LANG_C_plus_plus_11
            | dw::DW_LANG_C_plus_plus_14 | dw::DW_LANG_C_plus_plus_17 | dw::DW_LANG_C_plus_plus_20
            // C++23 and C23
            | gimli::DwLang(0x3a | 0x3e) => Self::C,
            dw::DW_LANG_Rust => Self::Rust,
            _ => Self::Other,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Public,
    Protected,
    Private,
}

impl Access {
    pub(super) fn of(code: u8) -> Self {
        match gimli::DwAccess(code) {
            dw::DW_ACCESS_public => Self::Public,
            dw::DW_ACCESS_protected => Self::Protected,
            _ => Self::Private,
        }
    }

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Public => "public",
            Self::Protected => "protected",
            Self::Private => "private",
        }
    }
}

/// What the source asks of a member's place, beyond what its type does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spacing {
    Natural,
    /// DWARF states its alignment.
    Aligned,
    /// A hole before it shows an alignment or a nameless bit-field, which DWARF leaves out.
    Inferred,
}

#[derive(Debug, Clone)]
pub(crate) struct Member<'a> {
    pub name: Option<&'a [u8]>,
    pub kind: MemberKind,
    /// For a bit-field, this and `size` cover the bytes that hold its bits.
    pub offset: u32,
    pub size: u32,
    pub alignment: u32,
    /// From the start of the record.
    pub first_bit: u64,
    pub spacing: Spacing,
    pub access: Access,
    pub shape: Option<Shape>,
    /// Whether it is a pointer, or an array of them.
    pub is_pointer: bool,
    pub is_volatile: bool,
    pub is_atomic: bool,
    pub(super) type_: Option<DieRef>,
}

impl Member<'_> {
    pub fn end(&self) -> u32 {
        self.offset + self.size
    }

    pub fn is_array(&self) -> bool {
        matches!(self.kind, MemberKind::Array(_))
    }

    pub fn is_bit_field(&self) -> bool {
        matches!(self.kind, MemberKind::BitField(_))
    }

    /// The bits that a compiler gives the member if it follows so many others.
    #[inline]
    pub fn bits_after(&self, taken: u64) -> Range<u64> {
        let unit = 8 * u64::from(self.alignment);
        let aligned = (taken + unit - 1) & !(unit - 1);
        let MemberKind::BitField(width) = self.kind else {
            return aligned..aligned + 8 * u64::from(self.size);
        };
        let fits = self.spacing == Spacing::Natural && taken % unit + u64::from(width) <= unit;
        let start = if fits { taken } else { aligned };
        start..start + u64::from(width)
    }

    /// The record that the member holds by value, alone or as an array.
    pub fn embedded(&self) -> Option<RecordId> {
        self.shape?.by_value()
    }

    /// An array that code may index past its declared end.
    pub fn is_open_array(&self) -> bool {
        matches!(self.kind, MemberKind::Array(count) if count <= 1 || count == self.size && count <= 8)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordKind {
    Struct,
    Class,
    Union,
    /// A Rust enum.
    Variants,
}

impl RecordKind {
    pub(super) fn of(tag: gimli::DwTag) -> Option<Self> {
        match tag {
            dw::DW_TAG_structure_type => Some(Self::Struct),
            dw::DW_TAG_class_type => Some(Self::Class),
            dw::DW_TAG_union_type => Some(Self::Union),
            _ => None,
        }
    }

    pub fn default_access(self) -> Access {
        match self {
            Self::Class => Access::Private,
            _ => Access::Public,
        }
    }

    pub fn keyword(self) -> &'static str {
        match self {
            Self::Struct => "struct",
            Self::Class => "class",
            Self::Union => "union",
            Self::Variants => "enum",
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Record<'a> {
    /// With its namespaces.
    pub name: Option<Vec<u8>>,
    pub is_named_by_typedef: bool,
    pub kind: RecordKind,
    pub language: Language,
    pub size: u32,
    pub alignment: u32,
    pub is_aligned_explicitly: bool,
    /// Whether some member is missing, as with a virtual base, or lies where no rule puts it.
    pub is_incomplete: bool,
    /// In the order of their offsets.
    pub members: Vec<Member<'a>>,
    /// Where it is declared.
    pub file: Option<Vec<u8>>,
}

impl<'a> Record<'a> {
    /// The member of a struct that holds the byte at `offset`, and the offset within it.
    #[inline]
    pub fn member_at(&self, offset: u32) -> Option<(&Member<'a>, u32)> {
        let started = self.members.partition_point(|it| it.offset <= offset);
        // Members without a size may stand between.
        let mut nearest = self.members[..started].iter().rev().take(8);
        let member = nearest.find(|member| offset < member.end());
        let member = member.or_else(|| self.open_tail().filter(|tail| tail.offset <= offset))?;
        Some((member, offset - member.offset))
    }

    /// The last member, if it is an array that may run past the record's end.
    pub fn open_tail(&self) -> Option<&Member<'a>> {
        let last = self.members.last()?;
        (last.is_open_array() && self.kind != RecordKind::Union).then_some(last)
    }

    pub fn is_rust(&self) -> bool {
        self.language == Language::Rust
    }

    /// DWARF does not say so; a member or a size out of step does.
    pub fn is_packed(&self) -> bool {
        self.members.iter().any(|member| {
            let is_misplaced = match member.kind {
                MemberKind::BitField(_) => {
                    member.bits_after(member.first_bit).start != member.first_bit
                }
                _ => member.offset % member.alignment != 0,
            };
            is_misplaced || member.alignment > self.alignment
        })
    }

    /// Where the last member ends.
    pub fn extent(&self) -> u32 {
        self.members.iter().map(Member::end).max().unwrap_or(0)
    }

    /// The bytes of the leading members that the two have in common. A first member is often a
    /// tag that each names in its own way, and so is every member where one mirrors the other.
    pub fn common_prefix(&self, other: &Self) -> u32 {
        let pairs = || self.members.iter().zip(&other.members);
        let coincide =
            |(a, b): (&Member<'_>, &Member<'_>)| (a.offset, a.size) == (b.offset, b.size);
        let is_mirror = pairs().all(coincide);
        let same = pairs().take_while(|&(a, b)| {
            coincide((a, b)) && (is_mirror || a.name == b.name || a.offset == 0)
        });
        same.last().map_or(0, |(member, _)| member.end())
    }
}

/// A pointer in a record.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Held {
    /// With what it points to.
    Typed(Shape),
    /// One that leads to no record, by the innermost record that has it and its offset there.
    Untyped(RecordId, u32),
}

impl Held {
    pub fn typed(self) -> Option<Shape> {
        match self {
            Self::Typed(pointee) => Some(pointee),
            Self::Untyped(..) => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Records<'a>(pub(super) Vec<Record<'a>>);

impl<'a> Index<RecordId> for Records<'a> {
    type Output = Record<'a>;

    fn index(&self, id: RecordId) -> &Record<'a> {
        &self.0[id.0 as usize]
    }
}

impl<'a> Records<'a> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (RecordId, &Record<'a>)> {
        (0..).map(RecordId).zip(&self.0)
    }

    pub fn matching(&self, wanted: impl Fn(&Record<'a>) -> bool) -> impl Iterator<Item = RecordId> {
        self.iter().filter(move |it| wanted(it.1)).map(|it| it.0)
    }

    /// Where in the record an access `offset` bytes from its start lands. Only an indexed access
    /// goes on to other elements; any other outside it is through a cast.
    pub fn wrap(&self, record: RecordId, offset: i64, is_indexed: bool) -> Option<u32> {
        let size = i64::from(self[record].size);
        match self[record].open_tail() {
            _ if (0..size).contains(&offset) => Some(offset as u32),
            Some(tail) if offset >= size => Some(tail.offset),
            _ if is_indexed => Some(offset.checked_rem_euclid(size)? as u32),
            _ => None,
        }
    }

    /// The record, then each record within it that holds the byte at `offset`, with the byte's
    /// offset there. A union ends the descent: which of its members is live is not known.
    pub fn nesting(&self, record: RecordId, offset: u32) -> impl Iterator<Item = (RecordId, u32)> {
        let inward = |&(record, offset): &(RecordId, u32)| {
            let outer = Some(&self[record]).filter(|outer| outer.kind != RecordKind::Union)?;
            let (member, offset) = outer.member_at(offset)?;
            self.within(member, offset)
        };
        std::iter::successors(Some((record, offset)), inward).take(MAX_NESTING)
    }

    /// Whether an `inner` starts at `offset` of an `outer`.
    pub fn holds(&self, outer: RecordId, offset: u32, inner: RecordId) -> bool {
        self.nesting(outer, offset).any(|found| found == (inner, 0))
    }

    /// The pointer stored at `offset` of the record. Those in a union must agree on a type.
    pub fn held_at(&self, record: RecordId, offset: u32) -> Option<Held> {
        self.held_within(record, offset, 2)
    }

    fn held_within(&self, record: RecordId, offset: u32, unions_left: u8) -> Option<Held> {
        let (id, offset) = self.nesting(record, offset).last()?;
        let innermost = &self[id];
        if innermost.kind != RecordKind::Union {
            let (member, within) = innermost.member_at(offset)?;
            return match member.shape {
                _ if !member.is_pointer || within % 8 != 0 => None,
                Some(shape) => shape.pointee().map(Held::Typed),
                // Rust's collections all keep their pointers in one type.
                None => (!innermost.is_rust()).then_some(Held::Untyped(id, member.offset)),
            };
        }
        let unions_left = unions_left.checked_sub(1)?;
        let alternatives = innermost.members.iter().take(MAX_ALTERNATIVES);
        let members = alternatives.filter(|member| offset < member.size);
        let mut pointees = members.filter_map(|member| match self.within(member, offset) {
            Some((record, offset)) => self.held_within(record, offset, unions_left)?.typed(),
            None => member.shape?.pointee(),
        });
        let first = pointees.next()?;
        let agree = pointees.all(|other| other == first);
        agree.then_some(Held::Typed(first))
    }

    fn within(&self, member: &Member<'_>, offset: u32) -> Option<(RecordId, u32)> {
        let inner = member.embedded()?;
        Some((inner, offset.checked_rem(self[inner].size)?))
    }
}
