//! Findings made ready for people: their words, the instructions at fault, and source lines.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::text::{self, counted};
use crate::analysis::checks::{Code, Explanation, Finding, Severity, Site};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::binary::dwarf::{SourceLine, source_lines};

const MAX_EXCERPTS: usize = 5;

/// A finding of any command, in the form that text, JSON, SARIF and the page are written from.
pub(crate) struct Diagnostic {
    pub code: &'static str,
    pub severity: Severity,
    pub address: u64,
    /// Those that it is about.
    pub functions: Vec<FunctionId>,
    pub sites: Vec<Site>,
    pub words: Explanation,
    /// One for each of the first sites. Empty only if the finding is not about code.
    pub excerpts: Vec<Excerpt>,
}

/// One instruction at fault.
pub(crate) struct Excerpt {
    pub address: u64,
    pub instruction: String,
    /// What is wrong with it.
    pub label: String,
    pub source: Option<SourceLine>,
    /// The code that it leads to, and the source line of that.
    pub target: Option<u64>,
    pub target_source: Option<SourceLine>,
}

impl Excerpt {
    pub fn new(
        context: &BinaryContext<'_>,
        address: u64,
        label: String,
        target: Option<u64>,
    ) -> Self {
        Self {
            address,
            instruction: context.program().instruction_text(address),
            label,
            source: None,
            target,
            target_source: None,
        }
    }
}

impl Diagnostic {
    /// A finding of the analysis, without source lines.
    pub fn of(context: &BinaryContext<'_>, finding: &Finding, severity: Severity) -> Self {
        let shown = &finding.sites[..finding.sites.len().min(MAX_EXCERPTS)];
        let whole = (shown.is_empty() && finding.function.is_some()).then_some(Site {
            from: finding.address,
            to: finding.address,
        });
        let sites = shown.iter().chain(&whole);
        let mut words = context.explain(finding);
        if severity != finding.code.severity() {
            let level = finding.code.severity().as_str();
            let note = format!("`--deny` makes this {level} an error");
            words.notes.push(note);
        }
        Self {
            code: finding.code.as_str(),
            severity,
            address: finding.address,
            functions: finding.function.into_iter().chain(finding.other).collect(),
            sites: finding.sites.clone(),
            words,
            excerpts: sites.map(|&site| excerpt(context, finding, site)).collect(),
        }
    }

    /// The address that the headline points at: the first instruction at fault, if there is one.
    pub fn culprit(&self) -> u64 {
        self.excerpts.first().map_or(self.address, |it| it.address)
    }

    pub fn source(&self) -> Option<&SourceLine> {
        self.excerpts.first()?.source.as_ref()
    }

    /// The notes, for a format that has only the excerpts of the sites.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let hidden = self.sites.len().saturating_sub(self.excerpts.len()) as u64;
        let more = (hidden > 0).then(|| counted(hidden, "more site"));
        let more = more.map(|more| format!("`--format json` lists {more}"));
        more.into_iter().chain(self.words.notes.iter().cloned())
    }
}

/// Findings of the analysis, with source lines for those that are not below `least`.
pub(crate) fn diagnostics<'c>(
    context: &BinaryContext<'_>,
    findings: impl Iterator<Item = (&'c Finding, Severity)>,
    least: Severity,
) -> Vec<Diagnostic> {
    let findings = findings.collect::<Vec<_>>().into_par_iter();
    let mut diagnostics: Vec<Diagnostic> = findings
        .map(|(finding, severity)| Diagnostic::of(context, finding, severity))
        .collect();
    let located = diagnostics.iter_mut().filter(|it| it.severity >= least);
    add_source_lines(context, located);
    diagnostics
}

/// Reads DWARF only if one of the findings is about code.
pub(crate) fn add_source_lines<'d>(
    context: &BinaryContext<'_>,
    diagnostics: impl IntoIterator<Item = &'d mut Diagnostic>,
) {
    let excerpts = diagnostics.into_iter().flat_map(|it| &mut it.excerpts);
    let excerpts: Vec<&mut Excerpt> = excerpts.collect();
    if excerpts.is_empty() {
        return;
    }
    let ends = |it: &&mut Excerpt| it.target.into_iter().chain([it.address]);
    let addresses = excerpts.iter().flat_map(ends);
    let lines = lines_or_warning(context, addresses);
    for excerpt in excerpts {
        excerpt.source = lines.get(&excerpt.address).cloned();
        excerpt.target_source = excerpt.target.and_then(|to| lines.get(&to).cloned());
    }
}

pub(super) fn lines_or_warning(
    context: &BinaryContext<'_>,
    addresses: impl Iterator<Item = u64>,
) -> FxHashMap<u64, SourceLine> {
    source_lines(context.image(), addresses).unwrap_or_else(|error| {
        let file = text::path(context.binary().path());
        log::warn!("{file}: there are no source lines, as the DWARF is damaged: {error}");
        FxHashMap::default()
    })
}

fn excerpt(context: &BinaryContext<'_>, finding: &Finding, site: Site) -> Excerpt {
    let (mut address, to) = (site.from, place(context, site.to));
    let label = match finding.code {
        Code::LandingPadOutsideFamily | Code::LandingPadNotInstruction => {
            address = first_call(context, site.from).unwrap_or(address);
            format!("an exception from here resumes at {to}")
        }
        Code::JumpTableEscapesFamily if site.to == finding.address => {
            format!("{} uses the table here", place(context, site.from))
        }
        Code::JumpTableEscapesFamily => match entry_number(context, finding, site.to) {
            Some(number) => format!("entry {number} of the table leads to {to}"),
            None => format!("the table leads to {to}"),
        },
        Code::UnrelatedFragmentReference
        | Code::BranchIntoInstruction
        | Code::PossibleEmptyFragment => format!("reaches {to}"),
        Code::OrphanFragment | Code::AmbiguousParent | Code::FoldedFragment => {
            "the fragment starts here".to_owned()
        }
        Code::UnresolvedIndirectJump => "no table was found for this jump".to_owned(),
        Code::UndecodableInstruction | Code::DamagedUnwindData => "cannot be decoded".to_owned(),
        _ => "here".to_owned(),
    };
    let target = Some(site.to).filter(|&to| to != site.from && to != finding.address);
    Excerpt::new(context, address, label, target)
}

/// `0x401130 (parse+0x10)`, or the bare address outside all functions.
pub(crate) fn place(context: &BinaryContext<'_>, address: u64) -> String {
    match context.function_containing(address) {
        Some(_) => format!("{address:#x} ({})", context.describe_address(address)),
        None => format!("{address:#x}"),
    }
}

/// The first call in the call-site range that begins at `start`. What precedes it only sets up arguments.
fn first_call(context: &BinaryContext<'_>, start: u64) -> Option<u64> {
    let (program, function) = (context.program(), context.function_containing(start)?);
    let mut sites = program.call_sites(function.id());
    let range = start..sites.find(|site| site.start == start)?.end;
    let scan = program.scan_of(function.id());
    let calls = scan.records.iter().filter(|record| record.kind.is_call());
    calls
        .map(|call| function.address() + u64::from(call.offset))
        .find(|call| range.contains(call))
}

fn entry_number(context: &BinaryContext<'_>, finding: &Finding, target: u64) -> Option<usize> {
    let mut tables = context.tables_of(finding.function?).iter();
    let table = tables.find(|table| table.address == finding.address)?;
    table.targets.iter().position(|&entry| entry == target)
}
