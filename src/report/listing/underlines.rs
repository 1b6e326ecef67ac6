//! The underlines that put findings beside the code.

use std::io::{self, Write};

use rustc_hash::FxHashSet;

use crate::analysis::cfg::Cfg;
use crate::report::diagnostic::Diagnostic;

use crate::report::text::severity_style;
use crate::support::sorted::{distinct, run_of};

/// One end of a finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Underline {
    /// The start of the instruction.
    address: u64,
    /// The position in `Underlines::diagnostics`.
    diagnostic: usize,
    is_target: bool,
}

pub(super) struct Underlines<'m> {
    diagnostics: &'m [Diagnostic],
    /// Sorted.
    underlines: Vec<Underline>,
    /// The diagnostics whose headline has been written.
    introduced: FxHashSet<usize>,
}

impl<'m> Underlines<'m> {
    pub fn new(cfg: &Cfg<'_>, diagnostics: &'m [Diagnostic]) -> Self {
        let mut underlines = Vec::new();
        for (position, diagnostic) in diagnostics.iter().enumerate() {
            let underline = |address, is_target| {
                Some(Underline {
                    address: cfg.member_containing(address)?.instruction_at(address),
                    diagnostic: position,
                    is_target,
                })
            };
            let (excerpts, sites) = (&diagnostic.excerpts, &diagnostic.sites);
            let others = sites.iter().skip(excerpts.len()).map(|site| site.from);
            let faults = excerpts.iter().map(|it| it.address).chain(others);
            underlines.extend(faults.filter_map(|address| underline(address, false)));
            let targets = sites.iter().filter(|site| site.to != site.from);
            underlines.extend(targets.filter_map(|site| underline(site.to, true)));
        }
        Self {
            diagnostics,
            underlines: distinct(underlines),
            introduced: FxHashSet::default(),
        }
    }

    /// Underlines the text of the line at `address`, which has `width` columns from `column`.
    pub fn write(
        &mut self,
        out: &mut impl Write,
        address: u64,
        column: usize,
        width: usize,
    ) -> io::Result<()> {
        for end in run_of(&self.underlines, |it| it.address, address) {
            let diagnostic = &self.diagnostics[end.diagnostic];
            let (stroke, words) = match end.is_target {
                true => ("-", "this is the target"),
                false if self.introduced.insert(end.diagnostic) => {
                    ("^", &*diagnostic.words.message)
                }
                false => ("^", "here too"),
            };
            let style = severity_style(diagnostic.severity);
            let level = diagnostic.severity.as_str();
            write!(out, "{:column$}{style}{}", "", stroke.repeat(width))?;
            writeln!(out, " {level}[{}]: {words}{style:#}", diagnostic.code)?;
        }
        Ok(())
    }
}
