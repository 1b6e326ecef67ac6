//! Advice as source code: the new declaration, and the command that applies it.

use std::fmt::Write;
use std::ops::Range;

use super::Bin;
use crate::binary::dwarf::{DebugInfo, Member, MemberKind, Record};
use crate::symbols::names::printable;
use crate::symbols::shell;

/// A type with its members in their new order.
pub(super) struct Reordered<'r, 'a> {
    record: &'r Record<'a>,
    /// The declared members, each with its bin. Unused ones come last.
    members: Vec<(&'r Member<'a>, &'r Bin)>,
}

impl<'r, 'a> Reordered<'r, 'a> {
    /// `groups` gives the positions of each bin's members.
    pub fn new(record: &'r Record<'a>, bins: &'r [Bin], groups: &[Range<usize>]) -> Self {
        let each = bins.iter().zip(groups).flat_map(|(bin, group)| {
            record.members[group.clone()]
                .iter()
                .map(move |member| (member, bin))
        });
        let mut members: Vec<_> = each
            .filter(|(member, _)| {
                !matches!(member.kind, MemberKind::Base | MemberKind::VtablePointer)
            })
            .collect();
        members.sort_by_key(|(_, bin)| (bin.new_offset.is_none(), bin.new_offset, bin.size > 0));
        Self { record, members }
    }

    pub fn declaration(&self, debug: &DebugInfo<'_>) -> String {
        let record = self.record;
        let name = record.name.as_deref().map(printable).unwrap_or_default();
        let bases = record
            .members
            .iter()
            .filter(|member| member.kind == MemberKind::Base);
        let base_name =
            |base: &Member<'_>| Some(printable(debug.records[base.embedded()?].name.as_deref()?));
        let bases: Vec<_> = bases
            .map(|base| base_name(base).unwrap_or("...".into()))
            .collect();
        let bases = if bases.is_empty() {
            String::new()
        } else {
            format!(" : {}", bases.join(", "))
        };
        let (keyword, alignment) = (record.kind.keyword(), record.alignment);
        let aligned = |text: String| {
            if record.is_aligned_explicitly {
                text
            } else {
                String::new()
            }
        };
        let attribute = aligned(format!(" __attribute__((aligned({alignment})))"));
        let (mut text, separator, end) = if record.is_rust {
            let path = name.split('<').next().unwrap_or_default();
            let own = &name[path.rfind("::").map_or(0, |at| at + 2)..];
            (
                format!(
                    "#[repr(C{})]\nstruct {own} {{\n",
                    aligned(format!(", align({alignment})"))
                ),
                ',',
                "}".to_owned(),
            )
        } else if record.is_named_by_typedef {
            (
                format!("typedef {keyword}{bases} {{\n"),
                ';',
                format!("}}{attribute} {name};"),
            )
        } else {
            (
                format!("{} {{\n", format!("{keyword} {name}{bases}").trim_end()),
                ';',
                format!("}}{attribute};"),
            )
        };
        if self.is_partial() {
            text.insert_str(
                0,
                "// For this object alone: others of its type may need every member.\n",
            );
        }
        let lines: Vec<_> = self
            .members
            .iter()
            .map(|(member, _)| format!("{}{separator}", debug.declaration(member)))
            .collect();
        let width = lines
            .iter()
            .map(|line| line.chars().count())
            .filter(|&width| width <= 48)
            .max()
            .unwrap_or(0);
        for (line, (_, bin)) in lines.iter().zip(&self.members) {
            let _ = match (bin.new_offset, bin.pin) {
                (None, _) => writeln!(text, "    // never accessed: {line}"),
                (Some(offset), Some(pin)) => writeln!(
                    text,
                    "    {line:width$} // {offset:>4}{}, stays: {pin}",
                    heat(bin)
                ),
                (Some(offset), None) => {
                    writeln!(text, "    {line:width$} // {offset:>4}{}", heat(bin))
                }
            };
        }
        text + &end
    }

    /// Whether some member is left out, which only one object can afford and not its type.
    fn is_partial(&self) -> bool {
        self.members.iter().any(|(_, bin)| bin.new_offset.is_none())
    }

    /// The tool finds a record by its tag and fields by their names, so all must have one.
    /// It rewrites initialisers only in the `sources` that it is given.
    pub fn command(&self, sources: &[Vec<u8>]) -> Option<String> {
        let record = self.record;
        if record.is_rust || record.is_named_by_typedef || self.is_partial() || sources.is_empty() {
            return None;
        }
        let name = record
            .name
            .as_deref()
            .filter(|name| !name.contains(&b'<'))?;
        let fields = self.members.iter().map(|(member, _)| member.name);
        let fields = fields.collect::<Option<Vec<_>>>()?.join(&b',');
        let sources: Vec<_> = sources.iter().map(|source| shell::file(source)).collect();
        Some(format!(
            "clang-reorder-fields -record-name={} -fields-order={} -i {} --",
            shell::word(name),
            shell::word(&fields),
            sources.join(" ")
        ))
    }
}

fn heat(bin: &Bin) -> &'static str {
    if bin.is_hot { " hot" } else { "" }
}
