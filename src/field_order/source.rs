//! Advice as source code: the new declaration, and the command that applies it.

use std::fmt::Write;

use super::Bin;
use crate::binary::dwarf::{DebugInfo, Member, MemberKind, Record, RecordId, Spacing};
use crate::symbols::names::printable;
use crate::symbols::shell;

/// Comments line up after the declarations that are at most this long.
const MAX_ALIGNED_WIDTH: usize = 48;

/// A type with its members in their new order.
pub(super) struct Reordered<'r, 'd> {
    debug: &'r DebugInfo<'d>,
    id: RecordId,
    record: &'r Record<'r>,
    /// The declared members, each with its bin.
    members: Vec<(&'r Member<'r>, &'r Bin)>,
    has_constructor: bool,
}

impl<'r, 'd> Reordered<'r, 'd> {
    pub fn new(debug: &'r DebugInfo<'d>, id: RecordId, bins: &'r [Bin]) -> Self {
        let record = &debug.records[id];
        let mut members = Vec::new();
        for bin in bins {
            let own = record.members[bin.members.clone()].iter();
            members.extend(own.map(|member| (member, bin)));
        }
        members.retain(|(it, _)| !matches!(it.kind, MemberKind::Base | MemberKind::VtablePointer));
        members.sort_by_key(|(_, bin)| (bin.new_offset, bin.size > 0));

        Self {
            debug,
            id,
            record,
            members,
            has_constructor: !record.is_rust() && debug.has_constructor(id),
        }
    }

    /// What the user must check, or do by hand, and why.
    pub fn caution(&self) -> Option<&'static str> {
        let any = |is_so: &dyn Fn(&Member<'_>) -> bool| {
            self.members.iter().any(|(member, _)| is_so(member))
        };
        Some(match () {
            () if self.record.is_rust() => {
                "fields are dropped in the order of their declarations; check that none depends on it, and keep each one's visibility"
            }
            () if self.has_constructor => {
                "members are constructed and destroyed in the order of their declarations; check that none depends on it"
            }
            () if any(&|member| member.access != self.members[0].0.access) => {
                "its members differ in access, which each must keep"
            }
            () if any(&|member| member.spacing == Spacing::Inferred) => {
                "it has a nameless bit-field or an alignment that DWARF leaves out; keep that before its member"
            }
            () => return None,
        })
    }

    /// `None` if DWARF lacks something that the source says.
    pub fn declaration(&self) -> Option<String> {
        let (mut text, end) = self.frame()?;
        let separator = if self.record.is_rust() { "," } else { ";" };
        let spell =
            |(member, _): &(&Member<'_>, _)| Some(self.debug.declaration(member)? + separator);
        let lines = self.members.iter().map(spell).collect::<Option<Vec<_>>>()?;
        let widths = lines.iter().map(|line| line.chars().count());
        let width = widths.filter(|&width| width <= MAX_ALIGNED_WIDTH).max();
        let (width, mut access) = (width.unwrap_or(0), self.record.kind.default_access());
        for (line, (member, bin)) in lines.iter().zip(&self.members) {
            if !self.record.is_rust()
                && std::mem::replace(&mut access, member.access) != member.access
            {
                writeln!(text, "{}:", access.keyword()).ok()?;
            }
            let heat = if bin.is_hot { " hot" } else { "" };
            let pin = bin.pin.map(|pin| format!(", stays: {pin}"));
            let (offset, pin) = (bin.new_offset, pin.unwrap_or_default());
            writeln!(text, "    {line:width$} // {offset:>4}{heat}{pin}").ok()?;
        }
        Some(text + &end)
    }

    /// What stands before the members, and after them.
    fn frame(&self) -> Option<(String, String)> {
        let (record, keyword) = (self.record, self.record.kind.keyword());
        let name = record.name.as_deref().map(printable).unwrap_or_default();
        let alignment = record.is_aligned_explicitly.then_some(record.alignment);
        if record.is_rust() {
            let path = name.split('<').next().unwrap_or_default();
            let own = &name[path.rfind("::").map_or(0, |at| at + 2)..];
            let align = alignment.map_or(String::new(), |bytes| format!(", align({bytes})"));
            return Some((format!("#[repr(C{align})]\nstruct {own} {{\n"), "}".into()));
        }
        let is_base = |member: &&Member<'_>| member.kind == MemberKind::Base;
        let mut bases = String::new();
        for base in record.members.iter().filter(is_base) {
            let name = printable(self.debug.records[base.embedded()?].name.as_deref()?);
            let lead = if bases.is_empty() { " :" } else { "," };
            write!(bases, "{lead} {} {name}", base.access.keyword()).ok()?;
        }
        let attribute = alignment.map(|bytes| format!(" __attribute__((aligned({bytes})))"));
        let attribute = attribute.unwrap_or_default();
        let (head, alias) = match record.is_named_by_typedef {
            true => (format!("typedef {keyword}{bases}"), format!(" {name}")),
            false => (format!("{keyword} {name}{bases}"), String::new()),
        };
        let start = format!("{} {{\n", head.trim_end());
        Some((start, format!("}}{attribute}{alias};")))
    }

    /// The tool finds a record by its tag and fields by their names, so all must have one.
    /// It rewrites initialisers only in the sources that it is given.
    pub fn command(&self) -> Option<String> {
        let name = self.record.name.as_deref();
        let name = name.filter(|name| {
            !name.contains(&b'<') && !self.record.is_named_by_typedef && self.caution().is_none()
        })?;
        let fields = self.members.iter().map(|(member, _)| member.name);
        let fields = fields.collect::<Option<Vec<_>>>()?.join(&b',');
        let sources = self.debug.sources_of(self.id);
        let sources = Vec::from_iter(sources.iter().map(|source| shell::file(source)));
        (!sources.is_empty()).then(|| {
            format!(
                "clang-reorder-fields -record-name={} -fields-order={} -i {} --",
                shell::word(name),
                shell::word(&fields),
                sources.join(" ")
            )
        })
    }
}
