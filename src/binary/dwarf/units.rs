//! Compilation units, and reading one entry of them by reference.

use gimli::{
    AttributeValue, DwTag, Dwarf, EntriesRaw, UnitHeader, UnitOffset, UnitType, constants as dw,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Reader;

pub(super) type Unit<'a> = gimli::Unit<Reader<'a>>;
pub(super) type Value<'a> = AttributeValue<Reader<'a>>;

/// Entries that nest deeper within a type are taken for damage.
const MAX_DEPTH: isize = 64;

/// Where an entry is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct DieRef {
    pub unit: u32,
    pub offset: u32,
}

/// The attributes that the analysis reads, of an entry of any kind.
#[derive(Default)]
pub(super) struct Die<'a> {
    pub name: Option<Value<'a>>,
    pub type_: Option<DieRef>,
    /// The entry that this one completes, or the type unit that it stands for.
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
    pub is_rust: bool,
    /// Read only for a record.
    pub file: Option<u64>,
    /// A variable's location, or a function's frame base.
    pub location: Option<Value<'a>>,
    pub extent: Extent<'a>,
}

/// The code that an entry covers, not yet decoded.
#[derive(Default, Clone, Copy)]
pub(super) struct Extent<'a> {
    pub low: Option<Value<'a>>,
    /// The end, the length, or a list of ranges.
    pub rest: Option<Value<'a>>,
}

pub(super) struct Units<'a> {
    pub dwarf: Dwarf<Reader<'a>>,
    /// Those of `.debug_info` in order, then those of `.debug_types`.
    pub all: Vec<Unit<'a>>,
    /// Why units were left out.
    pub errors: Vec<gimli::Error>,
    starts: Vec<usize>,
    by_signature: FxHashMap<u64, DieRef>,
}

impl<'a> Units<'a> {
    pub fn read(mut dwarf: Dwarf<Reader<'a>>) -> Self {
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let (mut plain, mut typed) = (dwarf.units(), dwarf.type_units());
        let headers: Vec<gimli::Result<UnitHeader<_>>> =
            std::iter::from_fn(|| plain.next().transpose())
                .chain(std::iter::from_fn(|| typed.next().transpose()))
                .collect();
        let parsed: Vec<_> = headers
            .into_par_iter()
            .map(|header| dwarf.unit(header?))
            .collect();
        let errors = parsed
            .iter()
            .filter_map(|unit| unit.as_ref().err().copied())
            .collect();
        let all: Vec<Unit<'a>> = parsed.into_iter().flatten().collect();
        let starts = all
            .iter()
            .map_while(|unit| Some(unit.header.debug_info_offset()?.0))
            .collect();
        let signed = all
            .iter()
            .zip(0..)
            .filter_map(|(unit, index)| match unit.header.type_() {
                UnitType::Type {
                    type_signature,
                    type_offset,
                } => Some((
                    type_signature.0,
                    DieRef {
                        unit: index,
                        offset: type_offset.0 as u32,
                    },
                )),
                _ => None,
            });
        Self {
            by_signature: signed.collect(),
            dwarf,
            all,
            errors,
            starts,
        }
    }

    pub fn unit(&self, index: u32) -> &Unit<'a> {
        &self.all[index as usize]
    }

    pub fn get(&self, at: DieRef) -> Option<(DwTag, Die<'a>)> {
        let mut entries = self.entries_at(at)?;
        let abbreviation = entries.read_abbreviation().ok()??;
        Some((
            abbreviation.tag(),
            self.attributes(at.unit, &mut entries, abbreviation).ok()?,
        ))
    }

    /// The direct children of an entry whose tags `wanted` accepts.
    pub fn children(
        &self,
        at: DieRef,
        wanted: impl Fn(DwTag) -> bool,
    ) -> Option<Vec<(DwTag, Die<'a>)>> {
        let mut entries = self.entries_at(at)?;
        let mut children = Vec::new();
        loop {
            let depth = entries.next_depth();
            if let Some(abbreviation) = entries.read_abbreviation().ok()? {
                if depth == 1 && wanted(abbreviation.tag()) {
                    children.push((
                        abbreviation.tag(),
                        self.attributes(at.unit, &mut entries, abbreviation).ok()?,
                    ));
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

    pub fn string(&self, unit: u32, value: Option<Value<'a>>) -> Option<&'a [u8]> {
        Some(
            self.dwarf
                .attr_string(self.unit(unit), value?)
                .ok()?
                .slice(),
        )
    }

    /// The path of a file in the unit's line table, as the compiler was given it.
    pub fn file(&self, unit: u32, index: u64) -> Option<Vec<u8>> {
        let header = self.unit(unit).line_program.as_ref()?.header();
        let file = header.file(index)?;
        let name = self.string(unit, Some(file.path_name()))?;
        if file.directory_index() == 0 || name.starts_with(b"/") {
            return Some(name.to_vec());
        }
        Some([self.string(unit, file.directory(header))?, name].join(&b'/'))
    }

    /// Reads the attributes of the entry whose abbreviation was just read.
    pub fn attributes(
        &self,
        unit: u32,
        entries: &mut EntriesRaw<'_, Reader<'a>>,
        abbreviation: &gimli::Abbreviation,
    ) -> gimli::Result<Die<'a>> {
        let mut die = Die::default();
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
                dw::DW_AT_abstract_origin | dw::DW_AT_specification | dw::DW_AT_signature => {
                    die.origin = self.reference(unit, raw);
                }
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
                dw::DW_AT_declaration => die.is_declaration = true,
                dw::DW_AT_artificial => die.is_artificial = true,
                dw::DW_AT_GNU_vector => die.is_vector = true,
                dw::DW_AT_encoding => {
                    die.is_complex = raw.u8_value() == Some(dw::DW_ATE_complex_float.0)
                }
                dw::DW_AT_language => die.is_rust = raw.u16_value() == Some(dw::DW_LANG_Rust.0),
                dw::DW_AT_decl_file => die.file = raw.udata_value(),
                dw::DW_AT_location | dw::DW_AT_frame_base => die.location = Some(attribute.value()),
                dw::DW_AT_low_pc => die.extent.low = Some(raw),
                dw::DW_AT_high_pc | dw::DW_AT_ranges => die.extent.rest = Some(attribute.value()),
                _ => {}
            }
        }
        if unread < specifications.len() {
            entries.skip_attributes(&specifications[unread..])?;
        }
        Ok(die)
    }

    fn entries_at(&self, at: DieRef) -> Option<EntriesRaw<'_, Reader<'a>>> {
        self.unit(at.unit)
            .entries_raw(Some(UnitOffset(at.offset as usize)))
            .ok()
    }

    fn reference(&self, unit: u32, value: Value<'a>) -> Option<DieRef> {
        match value {
            Value::UnitRef(offset) => Some(DieRef {
                unit,
                offset: offset.0 as u32,
            }),
            Value::DebugTypesRef(signature) => self.by_signature.get(&signature.0).copied(),
            Value::DebugInfoRef(offset) => {
                let unit = self
                    .starts
                    .partition_point(|&start| start <= offset.0)
                    .checked_sub(1)?;
                Some(DieRef {
                    unit: unit as u32,
                    offset: (offset.0 - self.starts[unit]) as u32,
                })
            }
            _ => None,
        }
    }

    /// DWARF 2 writes a member's offset as an expression.
    fn added_constant(&self, unit: u32, value: Value<'a>) -> Option<u64> {
        match value
            .exprloc_value()?
            .operations(self.unit(unit).encoding())
            .next()
        {
            Ok(Some(gimli::Operation::PlusConstant { value })) => Some(value),
            _ => None,
        }
    }
}

/// The commonest attributes that nothing here needs. Skipping is faster than reading.
fn is_ignored(name: gimli::DwAt, tag: DwTag) -> bool {
    if name == dw::DW_AT_decl_file {
        return !is_record(tag);
    }
    matches!(
        name,
        dw::DW_AT_decl_line
            | dw::DW_AT_decl_column
            | dw::DW_AT_sibling
            | dw::DW_AT_call_file
            | dw::DW_AT_call_line
            | dw::DW_AT_call_column
            | dw::DW_AT_entry_pc
            | dw::DW_AT_GNU_entry_view
            | dw::DW_AT_GNU_locviews
            | dw::DW_AT_linkage_name
    )
}

pub(super) fn is_record(tag: DwTag) -> bool {
    matches!(
        tag,
        dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type
    )
}
