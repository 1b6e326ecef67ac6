//! Reads one entry of a unit.

use gimli::{AttributeValue, DwTag, EntriesRaw, UnitOffset, constants as dw};

use super::Reader;
use super::records::{Access, Language, RecordKind};
use super::units::{DieRef, Units};

pub(super) type Value<'a> = AttributeValue<Reader<'a>>;

/// Entries that nest deeper within a type are taken for damage.
const MAX_DEPTH: isize = 64;

/// The attributes that the analysis reads, of an entry of any kind.
#[derive(Default)]
pub(super) struct Die<'a> {
    tag: u16,
    pub name: Option<Value<'a>>,
    pub type_: Option<DieRef>,
    /// The entry that this one completes, or the unit that it stands for or imports.
    pub origin: Option<DieRef>,
    pub size: Option<u64>,
    pub alignment: Option<u64>,
    /// The length of an array's dimension.
    pub count: Option<u64>,
    /// From the start of the record.
    pub offset: Option<u64>,
    pub has_computed_offset: bool,
    pub bit_size: Option<u64>,
    /// From the start of the record.
    pub data_bit_offset: Option<u64>,
    /// The older form: from the top bit of the storage unit.
    pub bit_offset: Option<i64>,
    pub is_declaration: bool,
    pub is_artificial: bool,
    pub is_vector: bool,
    pub is_complex: bool,
    pub is_float: bool,
    pub language: Option<Language>,
    pub access: Option<Access>,
    /// Read only for a function.
    pub symbol: Option<Value<'a>>,
    /// Read only for a record.
    pub file: Option<u64>,
    /// A variable's location, or a function's frame base.
    pub location: Option<Value<'a>>,
    pub extent: Extent<'a>,
}

impl Die<'_> {
    pub fn tag(&self) -> DwTag {
        DwTag(self.tag)
    }

    /// Whether it only stands for a record that a type unit defines.
    pub fn is_stub(&self) -> bool {
        is_record(self.tag()) && self.size.is_none() && self.origin.is_some()
    }
}

/// The code that an entry covers, not yet decoded.
#[derive(Default, Clone, Copy)]
pub(super) struct Extent<'a> {
    pub low: Option<Value<'a>>,
    /// The end, the length, or a list of ranges.
    pub rest: Option<Value<'a>>,
}

impl<'a> Units<'a> {
    pub fn get(&self, at: DieRef) -> Option<Die<'a>> {
        let mut entries = self.entries_at(at)?;
        let abbreviation = entries.read_abbreviation().ok()??;
        self.attributes(at.unit, &mut entries, abbreviation).ok()
    }

    /// The direct children of an entry that have one of these tags.
    pub fn children(&self, at: DieRef, tags: &[DwTag]) -> Option<Vec<Die<'a>>> {
        let mut entries = self.entries_at(at)?;
        let mut children = Vec::new();
        loop {
            let depth = entries.next_depth();
            if let Some(abbreviation) = entries.read_abbreviation().ok()? {
                if depth == 1 && tags.contains(&abbreviation.tag()) {
                    children.push(self.attributes(at.unit, &mut entries, abbreviation).ok()?);
                } else {
                    entries.skip_attributes(abbreviation.attributes()).ok()?;
                }
            }
            match entries.next_depth() {
                ..=0 => return Some(children),
                MAX_DEPTH.. => return None,
                _ => {}
            }
        }
    }

    /// Reads the attributes of the entry whose abbreviation was just read.
    #[inline]
    pub fn attributes(
        &self,
        unit: u32,
        entries: &mut EntriesRaw<'_, Reader<'a>>,
        abbreviation: &gimli::Abbreviation,
    ) -> gimli::Result<Die<'a>> {
        let mut die = Die {
            tag: abbreviation.tag().0,
            ..Die::default()
        };
        let specifications = abbreviation.attributes();
        let mut unread = 0;
        for (position, &specification) in specifications.iter().enumerate() {
            if is_ignored(specification.name(), abbreviation.tag()) {
                continue;
            }
            if unread < position {
                entries.skip_attributes(&specifications[unread..position])?;
            }
            unread = position + 1;
            let attribute = entries.read_attribute_inline(specification)?;
            let raw = attribute.raw_value();
            match specification.name() {
                dw::DW_AT_name => die.name = Some(raw),
                dw::DW_AT_type => die.type_ = self.reference(unit, raw),
                dw::DW_AT_abstract_origin
                | dw::DW_AT_specification
                | dw::DW_AT_signature
                | dw::DW_AT_import => die.origin = self.reference(unit, raw),
                dw::DW_AT_byte_size => die.size = raw.udata_value(),
                dw::DW_AT_alignment => {
                    die.alignment = raw.udata_value().filter(|a| a.is_power_of_two())
                }
                dw::DW_AT_count => die.count = raw.udata_value(),
                dw::DW_AT_upper_bound => {
                    die.count = raw.udata_value().map(|last| last.wrapping_add(1))
                }
                dw::DW_AT_data_member_location => {
                    die.offset = raw.udata_value().or_else(|| self.added_constant(unit, raw));
                    die.has_computed_offset = die.offset.is_none();
                }
                dw::DW_AT_bit_size => die.bit_size = raw.udata_value(),
                dw::DW_AT_data_bit_offset => die.data_bit_offset = raw.udata_value(),
                dw::DW_AT_bit_offset => die.bit_offset = raw.sdata_value(),
                dw::DW_AT_declaration => die.is_declaration = raw != Value::Flag(false),
                dw::DW_AT_artificial => die.is_artificial = true,
                dw::DW_AT_GNU_vector => die.is_vector = true,
                dw::DW_AT_encoding => {
                    die.is_complex = raw.u8_value() == Some(dw::DW_ATE_complex_float.0);
                    die.is_float = raw.u8_value() == Some(dw::DW_ATE_float.0);
                }
                dw::DW_AT_language => die.language = raw.u16_value().map(Language::of),
                dw::DW_AT_accessibility => die.access = raw.u8_value().map(Access::of),
                dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => die.symbol = Some(raw),
                dw::DW_AT_decl_file => die.file = raw.udata_value(),
                dw::DW_AT_location | dw::DW_AT_frame_base => die.location = Some(attribute.value()),
                dw::DW_AT_low_pc => die.extent.low = Some(raw),
                dw::DW_AT_high_pc | dw::DW_AT_ranges => die.extent.rest = Some(attribute.value()),
                // No other attribute gives a member's place or a type's size.
                _ => {}
            }
        }
        if unread < specifications.len() {
            entries.skip_attributes(&specifications[unread..])?;
        }
        Ok(die)
    }

    fn entries_at(&self, at: DieRef) -> Option<EntriesRaw<'_, Reader<'a>>> {
        let offset = UnitOffset(at.offset as usize);
        self.unit(at.unit).entries_raw(Some(offset)).ok()
    }

    /// DWARF 2 writes a member's offset as an expression.
    fn added_constant(&self, unit: u32, value: Value<'a>) -> Option<u64> {
        let mut operations = self.operations(unit, value.exprloc_value()?);
        match (operations.next(), operations.next()) {
            (Ok(Some(gimli::Operation::PlusConstant { value })), Ok(None)) => Some(value),
            _ => None,
        }
    }
}

/// The commonest attributes that nothing here needs. Skipping is faster than reading.
fn is_ignored(name: gimli::DwAt, tag: DwTag) -> bool {
    match name {
        dw::DW_AT_decl_file => !is_record(tag),
        dw::DW_AT_linkage_name => tag != dw::DW_TAG_subprogram,
        dw::DW_AT_decl_line
        | dw::DW_AT_decl_column
        | dw::DW_AT_sibling
        | dw::DW_AT_call_file
        | dw::DW_AT_call_line
        | dw::DW_AT_call_column
        | dw::DW_AT_entry_pc
        | dw::DW_AT_GNU_entry_view
        | dw::DW_AT_GNU_locviews => true,
        _ => false,
    }
}

pub(super) fn is_record(tag: DwTag) -> bool {
    RecordKind::of(tag).is_some()
}
