//! Writes a member's declaration as source code.

use gimli::constants as dw;

use super::entries::{Die, is_record};
use super::records::{Language, Member, MemberKind, RecordKind, Records, Spacing};
use super::types::Types;
use super::units::DieRef;
use crate::symbols::names::printable;

/// How many entries one declaration may read; function types could otherwise multiply without end.
const BUDGET: u32 = 2000;
const MAX_DEPTH: u32 = 48;

pub(super) struct Speller<'t, 'a> {
    types: &'t Types<'a>,
    records: &'t Records<'a>,
    budget: u32,
    depth: u32,
    /// False once something could not be spelt as the source has it.
    pub is_exact: bool,
}

impl<'t, 'a> Speller<'t, 'a> {
    pub fn new(types: &'t Types<'a>, records: &'t Records<'a>) -> Self {
        Self {
            types,
            records,
            budget: BUDGET,
            depth: 0,
            is_exact: true,
        }
    }

    /// Without the closing `;` or `,`.
    pub fn member(&mut self, member: &Member<'_>) -> String {
        let name = printable(member.name.unwrap_or_default()).into_owned();
        if member
            .type_
            .is_some_and(|at| self.types.indexes[at.unit as usize].language == Some(Language::Rust))
        {
            return format!("{name}: {}", self.rust_type(member.type_));
        }
        let declaration = self.declare(member.type_, name);
        self.is_exact &= member.spacing != Spacing::Inferred;
        match member.kind {
            MemberKind::BitField(width) => format!("{declaration} : {width}"),
            _ if member.spacing == Spacing::Aligned => format!(
                "{declaration} __attribute__((aligned({})))",
                member.alignment
            ),
            _ => declaration,
        }
    }

    fn rust_type(&self, mut type_: Option<DieRef>) -> String {
        let mut lengths = Vec::new();
        while let Some((at, (tag, die))) =
            type_.and_then(|at| Some((at, self.types.units.get(at)?)))
        {
            if tag != dw::DW_TAG_array_type || lengths.len() > MAX_DEPTH as usize {
                let element = printable(self.types.units.string(at.unit, die.name).unwrap_or(b"_"))
                    .into_owned();
                return lengths
                    .iter()
                    .rev()
                    .fold(element, |inner, length| format!("[{inner}; {length}]"));
            }
            lengths.push(
                self.types
                    .dimensions(at)
                    .into_iter()
                    .flatten()
                    .next()
                    .unwrap_or(0),
            );
            type_ = die.type_;
        }
        "_".to_owned()
    }

    /// Wraps a C declarator in its type.
    fn declare(&mut self, type_: Option<DieRef>, declarator: String) -> String {
        let Some(at) = type_ else {
            return join("void", &declarator);
        };
        if self.budget == 0 || self.depth == MAX_DEPTH {
            self.is_exact = false;
            return declarator;
        }
        self.budget -= 1;
        self.depth += 1;
        let text = self.wrap(at, &declarator);
        self.depth -= 1;
        self.is_exact &= text.is_some();
        text.unwrap_or(declarator)
    }

    fn wrap(&mut self, at: DieRef, declarator: &str) -> Option<String> {
        let units = &self.types.units;
        let (tag, die) = units.get(at)?;
        let index = &self.types.indexes[at.unit as usize];
        let nested = index
            .nested
            .binary_search_by_key(&at.offset, |&(offset, _)| offset);
        let mut path = index.path(nested.ok().map(|position| index.nested[position].1));
        let name = units.string(at.unit, die.name).map(|own| {
            path.push(own);
            spelt(&path.join(&b"::"[..]))
        });
        let grouped = if declarator.starts_with(['*', '&']) {
            format!("({declarator})")
        } else {
            declarator.to_owned()
        };
        let declarator = match tag {
            dw::DW_TAG_pointer_type => format!("*{declarator}"),
            dw::DW_TAG_reference_type => format!("&{declarator}"),
            dw::DW_TAG_rvalue_reference_type => format!("&&{declarator}"),
            dw::DW_TAG_restrict_type => join("__restrict", declarator),
            dw::DW_TAG_const_type => return Some(self.qualify("const", die.type_, declarator)),
            dw::DW_TAG_volatile_type => {
                return Some(self.qualify("volatile", die.type_, declarator));
            }
            dw::DW_TAG_atomic_type => return Some(self.qualify("_Atomic", die.type_, declarator)),
            dw::DW_TAG_array_type if die.is_vector => {
                let size = self.types.measure(at).size?;
                format!("{declarator} __attribute__((vector_size({size})))")
            }
            // Neither compiler names a complex type as the language does.
            dw::DW_TAG_base_type if die.is_complex => {
                let part = match die.size? {
                    8 => "float",
                    16 => "double",
                    _ => "long double",
                };
                return Some(join(&format!("_Complex {part}"), declarator));
            }
            dw::DW_TAG_array_type => {
                self.types
                    .dimensions(at)
                    .iter()
                    .fold(grouped, |text, count| match count {
                        Some(count) => format!("{text}[{count}]"),
                        None => format!("{text}[]"),
                    })
            }
            dw::DW_TAG_subroutine_type => format!("{grouped}({})", self.parameters(at)),
            _ if is_record(tag) && die.size.is_none() && die.origin.is_some() => {
                return Some(self.declare(die.origin, declarator.to_owned()));
            }
            _ if is_record(tag) => {
                return Some(join(&self.record(at, tag, name.as_deref())?, declarator));
            }
            dw::DW_TAG_enumeration_type if name.is_some() => {
                return Some(join(&format!("enum {}", name?), declarator));
            }
            _ => return Some(join(&name?, declarator)),
        };
        Some(self.declare(die.type_, declarator))
    }

    fn qualify(&mut self, qualifier: &str, type_: Option<DieRef>, declarator: &str) -> String {
        let text = match type_.and_then(|at| self.types.units.get(at)) {
            Some((dw::DW_TAG_pointer_type, _)) => {
                return self.declare(type_, join(qualifier, declarator));
            }
            _ => self.declare(type_, declarator.to_owned()),
        };
        // GCC qualifies both an array and its elements.
        if text.split(' ').next() == Some(qualifier) {
            text
        } else {
            join(qualifier, &text)
        }
    }

    fn parameters(&mut self, function: DieRef) -> String {
        let wanted = |tag| {
            matches!(
                tag,
                dw::DW_TAG_formal_parameter | dw::DW_TAG_unspecified_parameters
            )
        };
        let parameters = self
            .types
            .units
            .children(function, wanted)
            .unwrap_or_default();
        let spell = |(tag, die): &(_, Die<'_>)| match *tag {
            dw::DW_TAG_formal_parameter => self.declare(die.type_, String::new()),
            _ => "...".to_owned(),
        };
        match parameters
            .iter()
            .map(spell)
            .collect::<Vec<_>>()
            .join(", ")
            .as_str()
        {
            "" => "void".to_owned(),
            "..." => String::new(),
            list => list.to_owned(),
        }
    }

    fn record(&mut self, at: DieRef, tag: gimli::DwTag, own_name: Option<&str>) -> Option<String> {
        let keyword = match tag {
            dw::DW_TAG_union_type => RecordKind::Union,
            dw::DW_TAG_class_type => RecordKind::Class,
            _ => RecordKind::Struct,
        }
        .keyword();
        let records = self.records;
        let Some(record) = self.types.record_id(at).map(|id| &records[id]) else {
            return Some(join(keyword, own_name?));
        };
        Some(match &record.name {
            Some(name) if record.is_named_by_typedef => spelt(name),
            Some(name) => join(keyword, &spelt(name)),
            None if record.is_packed() || record.is_incomplete || record.is_aligned_explicitly => {
                return None;
            }
            None => {
                let members: String = record
                    .members
                    .iter()
                    .map(|member| self.member(member) + "; ")
                    .collect();
                format!("{keyword} {{ {members}}}")
            }
        })
    }
}

/// Source code does not name an anonymous namespace.
fn spelt(name: &[u8]) -> String {
    printable(name).replace("(anonymous namespace)::", "")
}

fn join(type_: &str, declarator: &str) -> String {
    format!("{type_} {declarator}").trim_end().to_owned()
}
