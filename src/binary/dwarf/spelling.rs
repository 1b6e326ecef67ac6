//! Writes a member's declaration as source code.

use gimli::constants as dw;

use super::entries::Die;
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
        let language = |at: DieRef| self.types.indexes[at.unit as usize].language;
        if member.type_.and_then(language) == Some(Language::Rust) {
            return format!("{name}: {}", self.rust_type(member.type_, 0));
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

    fn rust_type(&self, type_: Option<DieRef>, depth: u32) -> String {
        let units = &self.types.units;
        let Some((at, die)) = type_.and_then(|at| Some((at, units.get(at)?))) else {
            return "_".to_owned();
        };
        if die.tag() != dw::DW_TAG_array_type || depth > MAX_DEPTH {
            return printable(units.string(at.unit, die.name).unwrap_or(b"_")).into_owned();
        }
        let length = self.types.dimensions(at).flatten().next().unwrap_or(0);
        format!("[{}; {length}]", self.rust_type(die.type_, depth + 1))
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
        let die = units.get(at)?;
        let index = &self.types.indexes[at.unit as usize];
        let nested = index.nested.binary_search_by_key(&at.offset, |it| it.0);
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
        let declarator = match die.tag() {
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
            dw::DW_TAG_array_type => self.types.dimensions(at).fold(grouped, |text, count| {
                text + &count.map_or("[]".to_owned(), |count| format!("[{count}]"))
            }),
            dw::DW_TAG_subroutine_type => format!("{grouped}({})", self.parameters(at)),
            _ if die.is_stub() => return Some(self.declare(die.origin, declarator.to_owned())),
            dw::DW_TAG_enumeration_type => {
                return Some(join(&format!("enum {}", name?), declarator));
            }
            tag => {
                let type_ = match RecordKind::of(tag) {
                    Some(kind) => self.record(at, kind.keyword(), name.as_deref()),
                    None => name,
                };
                return Some(join(&type_?, declarator));
            }
        };
        Some(self.declare(die.type_, declarator))
    }

    fn qualify(&mut self, qualifier: &str, type_: Option<DieRef>, declarator: &str) -> String {
        let qualified = type_.and_then(|at| self.types.units.get(at));
        if qualified.is_some_and(|die| die.tag() == dw::DW_TAG_pointer_type) {
            return self.declare(type_, join(qualifier, declarator));
        }
        let text = self.declare(type_, declarator.to_owned());
        // GCC qualifies both an array and its elements.
        if text.split(' ').next() == Some(qualifier) {
            text
        } else {
            join(qualifier, &text)
        }
    }

    fn parameters(&mut self, function: DieRef) -> String {
        let tags = [
            dw::DW_TAG_formal_parameter,
            dw::DW_TAG_unspecified_parameters,
        ];
        let parameters = self.types.units.children(function, &tags);
        let spell = |die: &Die<'_>| match die.tag() {
            dw::DW_TAG_formal_parameter => self.declare(die.type_, String::new()),
            _ => "...".to_owned(),
        };
        let spelt = Vec::from_iter(parameters.iter().flatten().map(spell));
        match spelt.join(", ").as_str() {
            "" => "void".to_owned(),
            "..." => String::new(),
            list => list.to_owned(),
        }
    }

    fn record(&mut self, at: DieRef, keyword: &str, own_name: Option<&str>) -> Option<String> {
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
                let members = record.members.iter().map(|it| self.member(it) + "; ");
                format!("{keyword} {{ {}}}", String::from_iter(members))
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
