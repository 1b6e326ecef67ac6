//! References, as text and as JSON.

use std::io::{self, Write};
use std::ops::Range;
use std::rc::Rc;

use anstyle::Style;

use super::data_names::DataNames;
use super::hex;
use super::json::SCHEMA;
use super::text::{BOLD, DIM, counted, with_offset};
use crate::analysis::context::{BinaryContext, Function};
use crate::code::{Encoding, Reference, Via};
use crate::support::memo::Memo;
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
        let ranges = (self.subjects.as_ref()).map_or(vec![everything], |it| it.concat());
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
        self.context.image().is_code(it.from) && self.context.function_containing(it.from).is_none()
    }

    /// Written without serde, which takes as long as finding them. No value needs an escape.
    pub fn write_json(&self, out: &mut impl Write, references: &[Reference]) -> io::Result<()> {
        write!(out, r#"{{"schema":{SCHEMA},"references":["#)?;
        let mut line = Line::default();
        for (position, it) in references.iter().enumerate() {
            line.text(if position == 0 { "" } else { "," });
            line.text(r#"{"from":""#).hex(it.from, 0);
            line.text(r#"","to":""#).hex(it.target, 0);
            line.text(r#"","kind":""#).text(it.kind.as_str());
            line.text(r#"","encoding":""#).text(it.encoding.as_str());
            if let Some(via) = via(it) {
                line.text(r#"","via":""#).text(via);
            }
            if it.destination != it.target {
                line.text(r#"","destination":""#).hex(it.destination, 0);
            }
            line.text(if it.is_certain {
                r#""}"#
            } else {
                r#"","doubtful":true}"#
            });
            line.write(out)?;
        }
        writeln!(out, "]}}")
    }

    /// Styles are left out here, since dropping them later would take a sixth of the time.
    pub fn write_text(
        &self,
        out: &mut impl Write,
        references: &[Reference],
        has_colour: bool,
    ) -> io::Result<()> {
        let [bold, dim] = [BOLD, DIM].map(|it| if has_colour { it } else { Style::new() });
        let mut namer = Namer {
            context: self.context,
            data: DataNames::new(self.context),
            targets: Memo::default(),
            line: Line::default(),
            doubtful: format!("  {dim}[doubtful]{dim:#}"),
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
            let (name, offset) = place(self.context, &namer.data, start);
            let name = with_offset(name.to_string(), offset);
            writeln!(out, "{gap}{bold}{name}{bold:#} at {start:#x}")?;
            for (list, side) in [(inward, "to"), (outward, "from")] {
                let count = counted(list.len() as u64, "reference");
                writeln!(out, "\n{bold}{count} {side} it{bold:#}")?;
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

/// A line in the making. A file has millions, and `write!` would take most of their time.
#[derive(Default)]
struct Line(Vec<u8>);

impl Line {
    #[inline]
    fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    fn spaces(&mut self, count: usize) -> &mut Self {
        self.0.resize(self.0.len() + count, b' ');
        self
    }

    /// As `{value:#width$x}`.
    #[inline]
    fn hex(&mut self, value: u64, width: usize) -> &mut Self {
        let length = "0x".len() + 16 - hex::leading_zeros(value);
        self.spaces(width.saturating_sub(length));
        hex::push(&mut self.0, value);
        self
    }

    fn place(&mut self, (name, offset): &(Rc<str>, u64)) -> &mut Self {
        match offset {
            0 => self.text(name),
            _ => self.text(name).text("+").hex(*offset, 0),
        }
    }

    fn write(&mut self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.0)?;
        self.0.clear();
        Ok(())
    }
}

struct Namer<'c> {
    context: &'c BinaryContext<'c>,
    data: DataNames<'c>,
    targets: Memo<u64, (Rc<str>, u64)>,
    line: Line,
    doubtful: String,
}

impl Namer<'_> {
    fn write(&mut self, out: &mut impl Write, it: &Reference) -> io::Result<()> {
        const KIND_WIDTH: usize = "table-entry".len();
        let to = match it.via {
            Via::Thunk => it.destination,
            _ => it.target,
        };
        let place = |address| place(self.context, &self.data, address);
        let (source, kind) = (place(it.from), it.kind.as_str());
        let target = self.targets.get(to, || place(to));
        let line = self.line.hex(it.from, 10).text("  ").text(kind);
        line.spaces(KIND_WIDTH + 2 - kind.len()).hex(to, 10);
        line.text("  ").place(&source).text(" -> ").place(target);
        line.text(if it.is_certain { "" } else { &self.doubtful });
        line.text("\n").write(out)
    }
}

/// The function, object or section that holds `address`, and the offset in it.
fn place(context: &BinaryContext<'_>, names: &DataNames<'_>, address: u64) -> (Rc<str>, u64) {
    if let Some(function) = context.function_containing(address) {
        return (names.function(function), address - function.address());
    }
    names
        .place(address)
        .unwrap_or_else(|| match context.image().section_at(address) {
            Some(section) => (printable(section.name).into(), address - section.address),
            None => ("?".into(), 0),
        })
}
