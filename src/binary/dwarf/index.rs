//! The one walk over a unit's entries. It notes where records, variables and functions are.
//!
//! Every unit repeats the types that it uses, so a record is only fingerprinted here. One copy
//! of each is read in full later.

use std::ops::Range;

use gimli::{Abbreviation, EntriesRaw, constants as dw};
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::Reader;
use super::entries::{Die, Extent, Value, is_record};
use super::records::Language;
use super::units::{DieRef, Units};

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
    pub is_inlined: bool,
}

pub(super) struct FunctionSite<'a> {
    pub extent: Extent<'a>,
    /// The result type, or else the entry that gives it.
    pub described_by: Option<DieRef>,
    pub frame_base: Option<Value<'a>>,
    /// The symbol, if the function is only declared.
    pub declared: Option<&'a [u8]>,
    /// In `UnitIndex::parameters`.
    pub parameters: Range<u32>,
    pub is_variadic: bool,
}

#[derive(Default)]
pub(super) struct UnitIndex<'a> {
    /// A partial unit has that of the units which import it.
    pub language: Option<Language>,
    pub imports: Vec<u32>,
    /// Each typedef's target, name and namespace.
    pub typedefs: Vec<(DieRef, Option<Value<'a>>, Option<u32>)>,
    pub names: Vec<Name<'a>>,
    /// In the order of their offsets.
    pub records: Vec<RecordSite>,
    /// The typedefs and enums that have a namespace or class, with its name, in the order of their offsets.
    pub nested: Vec<(u32, u32)>,
    /// In the order of their functions.
    pub variables: Vec<VariableSite<'a>>,
    pub functions: Vec<FunctionSite<'a>>,
    /// The type of each parameter, or else the entry that gives it.
    pub parameters: Vec<DieRef>,
    /// What ended the walk early.
    pub error: Option<gimli::Error>,
}

/// What the children of an entry inherit.
#[derive(Default, Clone, Copy)]
struct Enclosing {
    name: Option<u32>,
    scope: Option<Scope>,
    /// Only for direct children.
    record: Option<u32>,
    /// Only for direct children.
    function: Option<u32>,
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

    /// The parts of a qualified name, the outermost first.
    pub fn path(&self, name: Option<u32>) -> Vec<&'a [u8]> {
        let chain = std::iter::successors(name, |&name| self.names[name as usize].parent);
        let mut parts: Vec<_> = chain
            .take(64)
            .map(|name| self.names[name as usize].text)
            .collect();
        parts.reverse();
        parts
    }

    fn walk(&mut self, units: &Units<'a>, unit: u32) -> gimli::Result<()> {
        let mut entries = units.unit(unit).entries_raw(None)?;
        let (mut stack, mut outer) = (Vec::new(), Enclosing::default());
        while !entries.is_empty() {
            let offset = entries.next_offset().0 as u32;
            let Some(abbreviation) = entries.read_abbreviation()? else {
                outer = stack.pop().unwrap_or_default();
                continue;
            };
            let mut inner = Enclosing {
                record: None,
                function: None,
                ..outer
            };
            let at = DieRef { unit, offset };
            self.note(units, at, &mut entries, abbreviation, &outer, &mut inner)?;
            if abbreviation.has_children() {
                stack.push(std::mem::replace(&mut outer, inner));
            }
        }
        Ok(())
    }

    /// Reads or skips the attributes of one entry.
    #[inline(always)]
    fn note(
        &mut self,
        units: &Units<'a>,
        DieRef { unit, offset }: DieRef,
        entries: &mut EntriesRaw<'_, Reader<'a>>,
        abbreviation: &Abbreviation,
        outer: &Enclosing,
        inner: &mut Enclosing,
    ) -> gimli::Result<()> {
        let attributes = abbreviation.attributes();
        let has = |name| attributes.iter().any(|attribute| attribute.name() == name);
        let has_code = || has(dw::DW_AT_high_pc) || has(dw::DW_AT_ranges);
        let mut read = || units.attributes(unit, entries, abbreviation);
        match abbreviation.tag() {
            dw::DW_TAG_member | dw::DW_TAG_inheritance => {
                let die = read()?;
                if let Some(record) = outer.record.filter(|_| !die.is_declaration)
                    && let Some(fingerprint) = &mut self.records[record as usize].fingerprint
                {
                    let place = die.offset.or(die.data_bit_offset).unwrap_or(0);
                    let name = units.string(unit, die.name).unwrap_or(b"?");
                    *fingerprint = hash(name, *fingerprint ^ place);
                }
            }
            dw::DW_TAG_formal_parameter if outer.function.is_some() => {
                let die = read()?;
                self.add_variable(&die, outer.scope);
                self.parameters.extend(die.type_.or(die.origin));
                if let Some(function) = outer.function {
                    self.functions[function as usize].parameters.end = self.parameters.len() as u32;
                }
            }
            dw::DW_TAG_variable | dw::DW_TAG_formal_parameter if has(dw::DW_AT_location) => {
                self.add_variable(&read()?, outer.scope);
            }
            dw::DW_TAG_subprogram
                if outer.record.is_none() && has(dw::DW_AT_declaration) || has_code() =>
            {
                let (die, function) = (read()?, self.functions.len() as u32);
                (inner.scope, inner.function) = (
                    Some(Scope {
                        offset,
                        function,
                        is_inlined: false,
                    }),
                    Some(function),
                );
                self.add_function(&die, |name| units.string(unit, name));
            }
            dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine if has_code() => {
                inner.scope = outer.scope.map(|scope| Scope {
                    offset,
                    is_inlined: scope.is_inlined
                        || abbreviation.tag() == dw::DW_TAG_inlined_subroutine,
                    ..scope
                });
                entries.skip_attributes(attributes)?;
            }
            dw::DW_TAG_unspecified_parameters | dw::DW_TAG_GNU_formal_parameter_pack => {
                if let Some(function) = outer.function {
                    self.functions[function as usize].is_variadic = true;
                }
                entries.skip_attributes(attributes)?;
            }
            dw::DW_TAG_typedef | dw::DW_TAG_enumeration_type => {
                let die = read()?;
                self.nested.extend(outer.name.map(|name| (offset, name)));
                self.typedefs
                    .extend(die.type_.map(|target| (target, die.name, outer.name)));
            }
            dw::DW_TAG_namespace => {
                let text = units.string(unit, read()?.name);
                inner.name =
                    Some(self.add_name(text.unwrap_or(b"(anonymous namespace)"), outer.name));
            }
            dw::DW_TAG_compile_unit | dw::DW_TAG_type_unit => self.language = read()?.language,
            dw::DW_TAG_imported_unit => self.imports.extend(read()?.origin.map(|root| root.unit)),
            tag if is_record(tag) => {
                let die = read()?;
                let declared = die.origin.filter(|origin| origin.unit == unit);
                let name = declared
                    .and_then(|origin| self.records[self.record_at(origin.offset)?].name)
                    .or_else(|| Some(self.add_name(units.string(unit, die.name)?, outer.name)));
                let size = die.size.filter(|_| !die.is_declaration);
                (inner.name, inner.record) = (name.or(outer.name), Some(self.records.len() as u32));
                self.records.push(RecordSite {
                    offset,
                    name,
                    is_named_by_typedef: false,
                    fingerprint: size.map(|size| hash(b"", size)),
                });
            }
            // Other types are read when something refers to them.
            _ => entries.skip_attributes(attributes)?,
        }
        Ok(())
    }

    fn add_variable(&mut self, die: &Die<'a>, scope: Option<Scope>) {
        if let (Some(location), Some(described_by)) = (die.location, die.type_.or(die.origin)) {
            self.variables.push(VariableSite {
                described_by,
                location,
                scope,
            });
        }
    }

    fn add_function(
        &mut self,
        die: &Die<'a>,
        text: impl Fn(Option<Value<'a>>) -> Option<&'a [u8]>,
    ) {
        let first = self.parameters.len() as u32;
        // GCC declares its built-in functions without their parameters.
        let is_prototype = die.is_declaration
            && text(die.name).is_some_and(|name| !name.starts_with(b"__builtin_"));
        self.functions.push(FunctionSite {
            extent: die.extent,
            described_by: die.type_.or(die.origin),
            frame_base: die.location,
            declared: text(die.symbol.or(die.name).filter(|_| is_prototype)),
            parameters: first..first,
            is_variadic: false,
        });
    }

    pub fn add_name(&mut self, text: &'a [u8], parent: Option<u32>) -> u32 {
        let seed = parent.map_or(0, |parent| self.names[parent as usize].hash);
        self.names.push(Name {
            text,
            parent,
            hash: hash(text, seed),
        });
        self.names.len() as u32 - 1
    }
}
