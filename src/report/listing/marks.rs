//! The underlines that put findings beside the code.

use std::io::{self, Write};

use rustc_hash::FxHashSet;

use crate::analysis::cfg::Cfg;
use crate::report::diagnostic::Diagnostic;
use crate::report::disassembly::Line;
use crate::report::text::severity_style;
use crate::support::sorted::{distinct, run_of};

/// One end of a finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    /// The start of the instruction.
    address: u64,
    /// The position in `Marks::diagnostics`.
    diagnostic: usize,
    is_target: bool,
}

pub(super) struct Marks<'m> {
    diagnostics: &'m [Diagnostic],
    /// Sorted.
    marks: Vec<Mark>,
    /// The diagnostics whose headline has been written.
    introduced: FxHashSet<usize>,
}

impl<'m> Marks<'m> {
    pub fn new(cfg: &Cfg<'_>, diagnostics: &'m [Diagnostic]) -> Self {
        let mut marks = Vec::new();
        for (position, diagnostic) in diagnostics.iter().enumerate() {
            let mark = |address, is_target| {
                Some(Mark {
                    address: cfg.member_containing(address)?.instruction_at(address),
                    diagnostic: position,
                    is_target,
                })
            };
            let (excerpts, sites) = (&diagnostic.excerpts, &diagnostic.sites);
            let others = sites.iter().skip(excerpts.len()).map(|site| site.from);
            let faults = excerpts.iter().map(|it| it.address).chain(others);
            marks.extend(faults.filter_map(|address| mark(address, false)));
            let targets = sites.iter().filter(|site| site.to != site.from);
            marks.extend(targets.filter_map(|site| mark(site.to, true)));
        }
        Self {
            diagnostics,
            marks: distinct(marks),
            introduced: FxHashSet::default(),
        }
    }

    /// Underlines the text of `line`, which starts at `column`.
    pub fn write(
        &mut self,
        out: &mut impl Write,
        line: &Line<'_>,
        column: usize,
    ) -> io::Result<()> {
        for mark in run_of(&self.marks, |mark| mark.address, line.address) {
            let diagnostic = &self.diagnostics[mark.diagnostic];
            let (style, code) = (severity_style(diagnostic.severity), diagnostic.code);
            let (underline, words) = match mark.is_target {
                true => ("-", "this is the target"),
                false if self.introduced.insert(mark.diagnostic) => {
                    ("^", diagnostic.words.message.as_str())
                }
                false => ("^", "here too"),
            };
            let (underline, level) = (
                underline.repeat(line.text.len()),
                diagnostic.severity.as_str(),
            );
            writeln!(
                out,
                "{:column$}{style}{underline} {level}[{code}]: {words}{style:#}",
                ""
            )?;
        }
        Ok(())
    }
}
