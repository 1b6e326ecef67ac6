//! The one walk over a unit's entries. It notes where records, variables and functions are.
//!
//! Every unit repeats the types that it uses, so a record is only fingerprinted here. One copy
//! of each is read in full later.

use std::ops::Range;

use gimli::{Abbreviation, constants as dw};

use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::entries::{Die, Extent, Value, is_record};
use super::records::{Language, RecordId};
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
    /// The record that it stands for, once the units are merged.
    pub id: Option<RecordId>,
}

pub(super) struct VariableSite<'a> {
    /// The variable's type, or else the entry that gives it.
    pub described_by: DieRef,
    pub location: Value<'a>,
    pub scope: Option<Scope>,
}

impl VariableSite<'_> {
    pub fn function(&self) -> Option<u32> {
        Some(self.scope?.function)
    }

    pub fn is_inlined(&self) -> bool {
        self.scope.is_some_and(|scope| scope.is_inlined)
    }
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

/// Whether the walk needs an entry's attributes. Most types are read when something refers to them.
fn is_read(entry: &Abbreviation, outer: &Enclosing) -> bool {
    match entry.tag() {
        dw::DW_TAG_formal_parameter if outer.function.is_some() => true,
        dw::DW_TAG_formal_parameter | dw::DW_TAG_variable => has(entry, dw::DW_AT_location),
        dw::DW_TAG_subprogram => {
            outer.record.is_none() && has(entry, dw::DW_AT_declaration) || has_code(entry)
        }
        dw::DW_TAG_member
        | dw::DW_TAG_inheritance
        | dw::DW_TAG_typedef
        | dw::DW_TAG_enumeration_type
        | dw::DW_TAG_namespace
        | dw::DW_TAG_compile_unit
        | dw::DW_TAG_type_unit
        | dw::DW_TAG_imported_unit => true,
        tag => is_record(tag),
    }
}

fn has(entry: &Abbreviation, name: gimli::DwAt) -> bool {
    entry.attributes().iter().any(|it| it.name() == name)
}

fn has_code(entry: &Abbreviation) -> bool {
    has(entry, dw::DW_AT_high_pc) || has(entry, dw::DW_AT_ranges)
}

impl<'a> UnitIndex<'a> {
    pub fn of(units: &Units<'a>, unit: u32) -> Self {
        let mut index = Self::default();
        index.error = index.walk(units, unit).err();
        if !index.variables.is_sorted_by_key(VariableSite::function) {
            index.variables.sort_by_key(VariableSite::function);
        }
        index
    }

    pub fn record_at(&self, offset: u32) -> Option<usize> {
        let found = self.records.binary_search_by_key(&offset, |it| it.offset);
        found.ok()
    }

    /// The parts of a qualified name, the outermost first.
    pub fn path(&self, name: Option<u32>) -> Vec<&'a [u8]> {
        let chain = std::iter::successors(name, |&name| self.names[name as usize].parent);
        let mut parts = Vec::from_iter(chain.take(64).map(|name| self.names[name as usize].text));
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

            let mut inner = outer;
            (inner.record, inner.function) = (None, None);
            if is_read(abbreviation, &outer) {
                let die = units.attributes(unit, &mut entries, abbreviation)?;
                self.note(units, DieRef { unit, offset }, &die, &outer, &mut inner);
            } else {
                entries.skip_attributes(abbreviation.attributes())?;
                match abbreviation.tag() {
                    tag @ (dw::DW_TAG_lexical_block | dw::DW_TAG_inlined_subroutine) => {
                        if let Some(scope) = inner.scope.as_mut().filter(|_| has_code(abbreviation))
                        {
                            scope.offset = offset;
                            scope.is_inlined |= tag == dw::DW_TAG_inlined_subroutine;
                        }
                    }
                    dw::DW_TAG_unspecified_parameters | dw::DW_TAG_GNU_formal_parameter_pack => {
                        if let Some(function) = outer.function {
                            self.functions[function as usize].is_variadic = true;
                        }
                    }
                    _ => {}
                }
            }
            if abbreviation.has_children() {
                stack.push(std::mem::replace(&mut outer, inner));
            }
        }
        Ok(())
    }

    /// Takes in an entry that [`is_read`].
    fn note(
        &mut self,
        units: &Units<'a>,
        DieRef { unit, offset }: DieRef,
        die: &Die<'a>,
        outer: &Enclosing,
        inner: &mut Enclosing,
    ) {
        let text = |name| units.string(unit, name);
        let described_by = die.type_.or(die.origin);
        match die.tag() {
            dw::DW_TAG_member | dw::DW_TAG_inheritance => {
                if let Some(record) = outer.record.filter(|_| !die.is_declaration)
                    && let Some(fingerprint) = &mut self.records[record as usize].fingerprint
                {
                    let place = die.offset.or(die.data_bit_offset).unwrap_or(0);
                    *fingerprint = hash(text(die.name).unwrap_or(b"?"), *fingerprint ^ place);
                }
            }
            tag @ (dw::DW_TAG_variable | dw::DW_TAG_formal_parameter) => {
                if let Some((location, described_by)) = die.location.zip(described_by) {
                    self.variables.push(VariableSite {
                        described_by,
                        location,
                        scope: outer.scope,
                    });
                }
                if let (dw::DW_TAG_formal_parameter, Some(function)) = (tag, outer.function) {
                    self.parameters.extend(described_by);
                    self.functions[function as usize].parameters.end = self.parameters.len() as u32;
                }
            }
            dw::DW_TAG_subprogram => {
                let (function, first) = (self.functions.len() as u32, self.parameters.len() as u32);
                inner.function = Some(function);
                inner.scope = Some(Scope {
                    offset,
                    function,
                    is_inlined: false,
                });
                // GCC declares its built-in functions without their parameters.
                let is_prototype = die.is_declaration
                    && text(die.name).is_some_and(|name| !name.starts_with(b"__builtin_"));
                self.functions.push(FunctionSite {
                    extent: die.extent,
                    described_by,
                    frame_base: die.location,
                    declared: text(die.symbol.or(die.name).filter(|_| is_prototype)),
                    parameters: first..first,
                    is_variadic: false,
                });
            }
            dw::DW_TAG_typedef | dw::DW_TAG_enumeration_type => {
                self.nested.extend(outer.name.map(|name| (offset, name)));
                let typedef = die.type_.map(|target| (target, die.name, outer.name));
                self.typedefs.extend(typedef);
            }
            dw::DW_TAG_namespace => {
                let text = text(die.name).unwrap_or(b"(anonymous namespace)");
                inner.name = Some(self.add_name(text, outer.name));
            }
            dw::DW_TAG_compile_unit | dw::DW_TAG_type_unit => self.language = die.language,
            dw::DW_TAG_imported_unit => self.imports.extend(die.origin.map(|root| root.unit)),
            _record => {
                let declared = die.origin.filter(|origin| origin.unit == unit);
                let name = declared
                    .and_then(|origin| self.records[self.record_at(origin.offset)?].name)
                    .or_else(|| Some(self.add_name(text(die.name)?, outer.name)));
                let size = die.size.filter(|_| !die.is_declaration);
                (inner.name, inner.record) = (name.or(outer.name), Some(self.records.len() as u32));
                self.records.push(RecordSite {
                    offset,
                    name,
                    is_named_by_typedef: false,
                    fingerprint: size.map(|size| hash(b"", size)),
                    id: None,
                });
            }
        }
    }

    pub fn add_name(&mut self, text: &'a [u8], parent: Option<u32>) -> u32 {
        let seed = parent.map_or(0, |parent| self.names[parent as usize].hash);
        let hash = hash(text, seed);
        self.names.push(Name { text, parent, hash });
        self.names.len() as u32 - 1
    }
}
