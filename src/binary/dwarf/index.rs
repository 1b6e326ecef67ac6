//! The one walk over a unit's entries. It notes where records, variables and functions are.
//!
//! Every unit repeats the types that it uses, so a record is only fingerprinted here. One copy
//! of each is read in full later.

use gimli::constants as dw;
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::units::{Die, DieRef, Extent, Units, Value, is_record};

/// A namespace, record or function, as a part of qualified names.
pub(super) struct Name<'a> {
    pub text: &'a [u8],
    pub parent: Option<u32>,
    /// Of the whole qualified name.
    pub hash: u64,
}

pub(super) struct RecordSite {
    pub offset: u32,
    pub name: Option<u32>,
    pub is_named_by_typedef: bool,
    /// Of the size and members; `None` for a declaration.
    pub fingerprint: Option<u64>,
}

pub(super) struct VariableSite<'a> {
    pub at: DieRef,
    /// The variable's type, or else the entry that gives it.
    pub described_by: DieRef,
    pub location: Value<'a>,
    pub scope: Option<Scope>,
}

/// A function, an inlined call or a block.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    /// Of its entry.
    pub offset: u32,
    pub function: u32,
}

pub(super) struct FunctionSite<'a> {
    pub extent: Extent<'a>,
    /// The result type, or else the entry that gives it.
    pub described_by: Option<DieRef>,
    pub frame_base: Option<Value<'a>>,
}

#[derive(Default)]
pub(super) struct UnitIndex<'a> {
    pub is_rust: bool,
    pub names: Vec<Name<'a>>,
    /// In the order of their offsets.
    pub records: Vec<RecordSite>,
    /// In the order of their functions.
    pub variables: Vec<VariableSite<'a>>,
    pub functions: Vec<FunctionSite<'a>>,
    /// What ended the walk early.
    pub error: Option<gimli::Error>,
}

/// What the children of an entry inherit.
#[derive(Default, Clone, Copy)]
struct Enclosing {
    name: Option<u32>,
    scope: Option<Scope>,
    /// Only for direct children.
    record: Option<usize>,
}

impl<'a> UnitIndex<'a> {
    pub fn of(units: &Units<'a>, unit: u32) -> Self {
        let mut index = Self::default();
        index.error = index.walk(units, unit).err();
        let function = |site: &VariableSite<'_>| site.scope.map(|scope| scope.function);
        if !index.variables.is_sorted_by_key(function) {
            index.variables.sort_by_key(function);
        }
        index.variables.shrink_to_fit();
        index
    }

    pub fn record_at(&self, offset: u32) -> Option<usize> {
        self.records
            .binary_search_by_key(&offset, |record| record.offset)
            .ok()
    }

    pub fn qualified_name(&self, name: u32) -> Vec<u8> {
        let chain = std::iter::successors(Some(name), |&name| self.names[name as usize].parent);
        let mut parts: Vec<_> = chain
            .take(64)
            .map(|name| self.names[name as usize].text)
            .collect();
        parts.reverse();
        parts.join(&b"::"[..])
    }

    fn walk(&mut self, units: &Units<'a>, unit: u32) -> gimli::Result<()> {
        let mut entries = units.unit(unit).entries_raw(None)?;
        let mut stack: Vec<Enclosing> = Vec::new();
        let mut typedefs = Vec::new();
        while !entries.is_empty() {
            let at = DieRef {
                unit,
                offset: entries.next_offset().0 as u32,
            };
            let Some(abbreviation) = entries.read_abbreviation()? else {
                stack.pop();
                continue;
            };
            let outer = stack.last().copied().unwrap_or_default();
            let mut inner = Enclosing {
                record: None,
                ..outer
            };
            let has = |name| {
                abbreviation
                    .attributes()
                    .iter()
                    .any(|attribute| attribute.name() == name)
            };
            let mut read = || units.attributes(unit, &mut entries, abbreviation);
            match abbreviation.tag() {
                dw::DW_TAG_member | dw::DW_TAG_inheritance => {
                    let die = read()?;
                    if let Some(record) = outer.record
                        && let Some(fingerprint) = &mut self.records[record].fingerprint
                        && !die.is_declaration
                    {
                        let place = die.offset.or(die.data_bit_offset).unwrap_or(0);
                        *fingerprint = hash(
                            units.string(unit, die.name).unwrap_or(b"?"),
                            *fingerprint ^ place,
                        );
                    }
                }
                dw::DW_TAG_variable | dw::DW_TAG_formal_parameter if has(dw::DW_AT_location) => {
                    let die = read()?;
                    if let (Some(location), Some(described_by)) =
                        (die.location, die.type_.or(die.origin))
                    {
                        self.variables.push(VariableSite {
                            at,
                            described_by,
                            location,
                            scope: outer.scope,
                        });
                    }
                }
                dw::DW_TAG_subprogram if has(dw::DW_AT_low_pc) || has(dw::DW_AT_ranges) => {
                    let Die {
                        extent,
                        type_,
                        origin,
                        location,
                        ..
                    } = read()?;
                    inner.scope = Some(Scope {
                        offset: at.offset,
                        function: self.functions.len() as u32,
                    });
                    self.functions.push(FunctionSite {
                        extent,
                        described_by: type_.or(origin),
                        frame_base: location,
                    });
                }
                dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine
                    if has(dw::DW_AT_high_pc) || has(dw::DW_AT_ranges) =>
                {
                    inner.scope = outer.scope.map(|scope| Scope {
                        offset: at.offset,
                        ..scope
                    });
                    entries.skip_attributes(abbreviation.attributes())?;
                }
                dw::DW_TAG_typedef => {
                    let die = read()?;
                    let target = die.type_.filter(|target| target.unit == unit);
                    typedefs.extend(target.map(|target| (target.offset, die.name, outer.name)));
                }
                dw::DW_TAG_namespace => {
                    let text = units
                        .string(unit, read()?.name)
                        .unwrap_or(b"(anonymous namespace)");
                    inner.name = Some(self.add_name(text, outer.name));
                }
                dw::DW_TAG_compile_unit => self.is_rust = read()?.is_rust,
                tag if is_record(tag) => {
                    let die = read()?;
                    let declared = die.origin.filter(|origin| origin.unit == unit);
                    let name = declared
                        .and_then(|origin| self.records[self.record_at(origin.offset)?].name);
                    let name = name
                        .or_else(|| Some(self.add_name(units.string(unit, die.name)?, outer.name)));
                    let fingerprint = die
                        .size
                        .filter(|_| !die.is_declaration)
                        .map(|size| hash(b"", size));
                    inner = Enclosing {
                        name: name.or(outer.name),
                        record: Some(self.records.len()),
                        ..inner
                    };
                    self.records.push(RecordSite {
                        offset: at.offset,
                        name,
                        is_named_by_typedef: false,
                        fingerprint,
                    });
                }
                _ => entries.skip_attributes(abbreviation.attributes())?,
            }
            if abbreviation.has_children() {
                stack.push(inner);
            }
        }
        for (target, name, parent) in typedefs {
            if let Some(record) = self
                .record_at(target)
                .filter(|&record| self.records[record].name.is_none())
                && let Some(text) = units.string(unit, name)
            {
                self.records[record].name = Some(self.add_name(text, parent));
                self.records[record].is_named_by_typedef = true;
            }
        }
        Ok(())
    }

    fn add_name(&mut self, text: &'a [u8], parent: Option<u32>) -> u32 {
        let seed = parent.map_or(0, |parent| self.names[parent as usize].hash);
        self.names.push(Name {
            text,
            parent,
            hash: hash(text, seed),
        });
        self.names.len() as u32 - 1
    }
}
