//! Findings made ready for people: their words, the instructions at fault, and source lines.

use rayon::prelude::*;

use super::text::{self, counted};
use crate::analysis::checks::{Code, Explanation, Finding, Severity, Site};
use crate::analysis::context::BinaryContext;
use crate::binary::dwarf::{SourceLine, source_lines};

const MAX_EXCERPTS: usize = 5;

pub(crate) struct Diagnostic<'c> {
    pub finding: &'c Finding,
    pub severity: Severity,
    pub words: Explanation,
    /// Empty only if the finding is not about code.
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

impl Diagnostic<'_> {
    /// The address that the headline points at: the first instruction at fault, if there is one.
    pub fn address(&self) -> u64 {
        self.excerpts
            .first()
            .map_or(self.finding.address, |excerpt| excerpt.address)
    }

    pub fn source(&self) -> Option<&SourceLine> {
        self.excerpts.first()?.source.as_ref()
    }
}

/// Reads DWARF only if one of the findings is about code.
pub(crate) fn diagnostics<'c>(
    context: &BinaryContext<'_>,
    findings: impl Iterator<Item = (&'c Finding, Severity)>,
) -> Vec<Diagnostic<'c>> {
    let findings = findings.collect::<Vec<_>>().into_par_iter();
    let mut diagnostics: Vec<Diagnostic<'c>> = findings
        .map(|(finding, severity)| diagnostic(context, finding, severity))
        .collect();
    let excerpts = diagnostics.iter_mut().flat_map(|it| &mut it.excerpts);
    let excerpts: Vec<&mut Excerpt> = excerpts.collect();
    if !excerpts.is_empty() {
        add_source_lines(context, excerpts);
    }
    diagnostics
}

fn add_source_lines(context: &BinaryContext<'_>, excerpts: Vec<&mut Excerpt>) {
    let addresses = excerpts
        .iter()
        .flat_map(|excerpt| excerpt.target.into_iter().chain([excerpt.address]));
    let lines = source_lines(&context.program().image, addresses).unwrap_or_else(|error| {
        let file = text::path(context.binary().path());
        log::warn!("{file}: findings have no source lines, as the DWARF is damaged: {error}");
        Default::default()
    });
    for excerpt in excerpts {
        excerpt.source = lines.get(&excerpt.address).cloned();
        excerpt.target_source = excerpt.target.and_then(|to| lines.get(&to).cloned());
    }
}

fn diagnostic<'c>(
    context: &BinaryContext<'_>,
    finding: &'c Finding,
    severity: Severity,
) -> Diagnostic<'c> {
    let mut words = context.explain(finding);
    let (shown, hidden) = finding
        .sites
        .split_at(finding.sites.len().min(MAX_EXCERPTS));
    if !hidden.is_empty() {
        let more = counted(hidden.len() as u64, "more site");
        words
            .notes
            .insert(0, format!("`--format json` lists {more}"));
    }
    if severity != finding.code.severity() {
        let level = finding.code.severity().as_str();
        words
            .notes
            .push(format!("`--deny` makes this {level} an error"));
    }
    let whole = (shown.is_empty() && finding.function.is_some()).then_some(Site {
        from: finding.address,
        to: finding.address,
    });
    let sites = shown.iter().chain(&whole);
    Diagnostic {
        finding,
        severity,
        words,
        excerpts: sites.map(|&site| excerpt(context, finding, site)).collect(),
    }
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
    };
    Excerpt {
        address,
        instruction: context.program().instruction_text(address),
        label,
        source: None,
        target: Some(site.to).filter(|&to| to != site.from && to != finding.address),
        target_source: None,
    }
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
