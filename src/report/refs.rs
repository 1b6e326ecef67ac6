//! References, as text and as JSON.

use std::io::{self, Write};
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::data_names::DataNames;
use super::json::{self, Hex, SCHEMA, Streamed};
use super::text::{BOLD, DIM, abridged, counted, with_offset};
use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::code::{Encoding, Reference, Via};
use crate::symbols::names::printable;

/// The references of some functions or objects, or of the whole file.
pub(crate) struct Listing<'c> {
    context: &'c BinaryContext<'c>,
    /// For each subject its bytes: those of an object, or of each member of a family.
    subjects: Option<Vec<Vec<Range<u64>>>>,
    with_doubtful: bool,
}

impl<'c> Listing<'c> {
    pub fn new(
        context: &'c BinaryContext<'c>,
        spans: Option<Vec<Range<u64>>>,
        with_doubtful: bool,
    ) -> Self {
        let span = |member: Function<'_>| member.address()..member.address() + member.size();
        let whole = |range: Range<u64>| match context.function_containing(range.start) {
            Some(function) if span(function) == range && !function.kind().is_fragment() => {
                let fragments = function.family().filter(|it| it.kind().is_fragment());
                [range].into_iter().chain(fragments.map(span)).collect()
            }
            _ => vec![range],
        };
        Self {
            context,
            subjects: spans.map(|spans| spans.into_iter().map(whole).collect()),
            with_doubtful,
        }
    }

    pub fn references(&self) -> Vec<Reference> {
        let everything = 0..u64::MAX;
        let ranges = self
            .subjects
            .as_ref()
            .map_or(vec![everything], |it| it.concat());
        let mut found = self.context.references_touching(&ranges);
        // In an image of fixed address nothing tells an address from a number, so all are listed.
        found.retain(|it| {
            self.with_doubtful
                || it.is_certain
                || matches!(it.encoding, Encoding::Absolute | Encoding::Page) && !self.is_in_gap(it)
        });
        found
    }

    fn is_in_gap(&self, it: &Reference) -> bool {
        self.context.program().image.is_code(it.from)
            && self.context.function_containing(it.from).is_none()
    }

    pub fn write_json(&self, out: &mut impl Write, references: &[Reference]) -> io::Result<()> {
        let entry = |it: &Reference| Entry {
            from: Hex(it.from),
            to: Hex(it.target),
            kind: it.kind.as_str(),
            encoding: it.encoding.as_str(),
            via: via(it),
            destination: (it.destination != it.target).then_some(Hex(it.destination)),
            doubtful: !it.is_certain,
        };
        let references = Streamed(|| references.iter().map(entry));
        json::write_line(
            out,
            &Document {
                schema: SCHEMA,
                references,
            },
        )
    }

    pub fn write_text(&self, out: &mut impl Write, references: &[Reference]) -> io::Result<()> {
        let mut namer = Namer {
            context: self.context,
            data: DataNames::new(self.context),
            functions: FxHashMap::default(),
            targets: FxHashMap::default(),
        };
        let Some(subjects) = &self.subjects else {
            return references.iter().try_for_each(|it| namer.write(out, it));
        };
        for (position, spans) in subjects.iter().enumerate() {
            let is_own = |address: u64| spans.iter().any(|span| span.contains(&address));
            let is_inward =
                |it: &&Reference| !is_own(it.from) && (is_own(it.target) || is_own(it.destination));
            let inward: Vec<_> = references.iter().filter(is_inward).collect();
            let outward: Vec<_> = references.iter().filter(|it| is_own(it.from)).collect();
            let (gap, start) = (if position == 0 { "" } else { "\n" }, spans[0].start);
            writeln!(
                out,
                "{gap}{BOLD}{}{BOLD:#} at {start:#x}",
                namer.place(start)
            )?;
            for (list, side) in [(inward, "to"), (outward, "from")] {
                writeln!(
                    out,
                    "\n{BOLD}{} {side} it{BOLD:#}",
                    counted(list.len() as u64, "reference")
                )?;
                list.into_iter().try_for_each(|it| namer.write(out, it))?;
            }
        }
        Ok(())
    }
}

fn via(reference: &Reference) -> Option<&'static str> {
    match reference.via {
        Via::Direct => None,
        Via::Thunk => Some("thunk"),
        Via::Plt => Some("plt"),
        Via::Got => Some("got"),
    }
}

/// Remembers names, since each is demangled for many lines.
struct Namer<'c> {
    context: &'c BinaryContext<'c>,
    data: DataNames<'c>,
    functions: FxHashMap<FunctionId, String>,
    targets: FxHashMap<u64, String>,
}

impl Namer<'_> {
    fn write(&mut self, out: &mut impl Write, it: &Reference) -> io::Result<()> {
        let source = self.place(it.from);
        let to = if it.via == Via::Thunk {
            it.destination
        } else {
            it.target
        };
        if !self.targets.contains_key(&to) {
            let name = self.place(to);
            self.targets.insert(to, name);
        }
        let (from, kind, target) = (it.from, it.kind.as_str(), &self.targets[&to]);
        write!(
            out,
            "{from:#10x}  {kind:<11}  {to:#10x}  {source} -> {target}"
        )?;
        match it.is_certain {
            true => writeln!(out),
            false => writeln!(out, "  {DIM}[doubtful]{DIM:#}"),
        }
    }

    /// The function, object or section that holds `address`, with the offset.
    fn place(&mut self, address: u64) -> String {
        let (name, start) = if let Some(function) = self.context.function_containing(address) {
            let name = self.functions.entry(function.id());
            (
                name.or_insert_with(|| abridged(&function.display_name()))
                    .clone(),
                function.address(),
            )
        } else if let Some(name) = self.data.name(address) {
            return name;
        } else if let Some(section) = self.context.program().image.section_at(address) {
            (printable(section.name).into_owned(), section.address)
        } else {
            return "?".to_owned();
        };
        with_offset(name, address - start)
    }
}

#[derive(Serialize)]
struct Document<R> {
    schema: u32,
    references: R,
}

#[derive(Serialize)]
struct Entry {
    from: Hex,
    to: Hex,
    kind: &'static str,
    encoding: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    via: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination: Option<Hex>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    doubtful: bool,
}
