//! What `verify` prints.

use std::io::{self, Write};

use serde::Serialize;

use super::diagnostic::{Diagnostic, Excerpt, add_source_lines};
use super::text::{self, BOLD, counted, number};
use super::{diagnostic_json, diagnostic_text, json, sarif};
use crate::analysis::checks::{Explanation, Severity, Site};
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::binary::elf::Binary;
use crate::bolt::model::skip_pattern;
use crate::bolt::names::BoltNames;
use crate::support::sorted::distinct;
use crate::verify::{Code, FamilyCounts, Finding, Verdict, Verification};

/// The findings of one code that are shown as text. One fault of BOLT can cause thousands.
const MAX_SHOWN: usize = 10;

/// A function can have a fragment for each block.
const MAX_SKIP_LINES: usize = 8;

pub(crate) struct Report<'r> {
    pub original: &'r BinaryContext<'r>,
    pub optimised: &'r Binary,
    pub verification: &'r Verification,
    /// Those that are not allowed, each with its severity.
    pub findings: Vec<(&'r Finding, Severity)>,
}

impl Report<'_> {
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let paths = [self.original.binary().path(), self.optimised.path()];
        let [original, optimised] = paths.map(text::path);
        writeln!(out, "{BOLD}{optimised}{BOLD:#} against {original}")?;
        let all = self.verification.families();
        let [proved, differs, unproved] = [all.proved, all.differs, all.unproved].map(number);
        writeln!(
            out,
            "  families: {proved} proved, {differs} differ, {unproved} unproved"
        )?;
        let mut counts = vec![0; Code::ALL.len()];
        let is_shown = |(finding, severity): &&(&Finding, Severity)| {
            let count = &mut counts[finding.code as usize];
            *count += 1;
            *count == 1 || *severity == Severity::Error && *count <= MAX_SHOWN
        };
        let shown: Vec<_> = self.findings.iter().filter(is_shown).copied().collect();
        diagnostic_text::write_diagnostics(out, self.original, &self.diagnostics(&shown))?;
        for &code in Code::ALL {
            let hidden =
                counts[code as usize] - shown.iter().filter(|it| it.0.code == code).count();
            if hidden > 0 {
                let more = counted(hidden as u64, "more finding");
                writeln!(out, "`--format json` lists {more} of `{}`.", code.as_str())?;
            }
        }
        writeln!(out, "\n{BOLD}{}{BOLD:#}", self.conclusion())
    }

    fn conclusion(&self) -> &'static str {
        let errors = self.findings.iter().filter(|it| it.1 == Severity::Error);
        match errors.map(|it| it.0.code.verdict()).max() {
            Some(Verdict::Differs) => "The optimised file is not the same program.",
            Some(_) => "The optimised file is not proved to be the same program.",
            None if self.verification.is_proved() => {
                "The optimised file is proved to be the same program."
            }
            None => {
                "The optimised file is proved to be the same program, but for what `--allow` left out."
            }
        }
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Document<'d> {
            schema: u32,
            original: String,
            optimised: String,
            is_proved: bool,
            families: FamilyCounts,
            skip_list: Vec<String>,
            diagnostics: Vec<diagnostic_json::Entry<'d>>,
        }
        let diagnostics = self.diagnostics(&self.findings);
        let document = Document {
            schema: json::SCHEMA,
            original: text::path(self.original.binary().path()),
            optimised: text::path(self.optimised.path()),
            is_proved: self.verification.is_proved(),
            families: self.verification.families(),
            skip_list: self.skip_list(),
            diagnostics: diagnostics.iter().map(diagnostic_json::entry).collect(),
        };
        json::write_line(out, &document)
    }

    pub fn write_sarif(&self, out: &mut impl Write) -> io::Result<()> {
        let rule = |&code: &Code| sarif::Rule {
            id: code.as_str(),
            severity: code.severity(),
            synopsis: code.synopsis().to_owned(),
            help: remedy(code).to_owned(),
        };
        let mut log = sarif::Log::new(Code::ALL.iter().map(rule).collect());
        log.add(self.original, &self.diagnostics(&self.findings));
        log.write(out)
    }

    /// The lines for `--skip-funcs-file` that keep BOLT off each family with an error.
    fn skip_list(&self) -> Vec<String> {
        let errors = self.findings.iter().filter(|it| it.1 == Severity::Error);
        let at_fault: Vec<_> = errors.filter_map(|it| it.0.function).collect();
        if at_fault.is_empty() {
            return Vec::new();
        }
        let names = BoltNames::new(self.original);
        distinct(at_fault.iter().flat_map(|&id| self.skip_lines(&names, id)))
    }

    fn skip_lines(&self, names: &BoltNames<'_>, id: FunctionId) -> Vec<String> {
        let family = self.original.function(id).family();
        family
            .map(|member| skip_pattern(&names.name(member.id())))
            .collect()
    }

    fn diagnostics(&self, findings: &[(&Finding, Severity)]) -> Vec<Diagnostic> {
        if findings.is_empty() {
            return Vec::new();
        }
        let names = BoltNames::new(self.original);
        let mut diagnostics = Vec::from_iter(
            findings
                .iter()
                .map(|it| self.diagnostic(&names, it.0, it.1)),
        );
        add_source_lines(self.original, &mut diagnostics);
        diagnostics
    }

    fn diagnostic(
        &self,
        names: &BoltNames<'_>,
        finding: &Finding,
        severity: Severity,
    ) -> Diagnostic {
        let (code, function, cause) = (finding.code, finding.function, &finding.cause);
        let (original, optimised) = (&finding.original, &finding.optimised);
        let mut notes = vec![
            format!("original:  {:#x}  {}", original.address, original.text),
            format!("optimised: {:#x}  {}", optimised.address, optimised.text),
        ];
        notes.extend(finding.notes.iter().cloned());
        if code == Code::UnprovedRewrite {
            let options = self.verification.rewriting_options().join("`, `");
            notes.push(format!(
                "llvm-bolt ran with `{options}`, which rewrites more than the layout"
            ));
        }
        let (mut message, mut help) = (cause.clone(), remedy(code).to_owned());
        if let Some(id) = function {
            let name = self.original.function(id).display_name();
            message = format!("`{}`: {cause}", text::abridged(&name));
        }
        if let Some(id) = function.filter(|_| severity == Severity::Error) {
            let lines = self.skip_lines(names, id);
            let shown = lines.iter().take(MAX_SKIP_LINES);
            notes.extend(shown.map(|line| format!("skip-list line: {line}")));
            help += "; to keep llvm-bolt off the function, add its lines to `--skip-funcs-file`";
            if lines.len() > MAX_SKIP_LINES {
                help += " (`--format json` has them all, in `skip_list`)";
            }
        }
        let is_code = function.is_some() && self.original.image().is_code(original.address);
        let excerpt =
            is_code.then(|| Excerpt::new(self.original, original.address, cause.clone(), None));
        Diagnostic {
            code: code.as_str(),
            severity,
            address: original.address,
            functions: Vec::from_iter(function),
            sites: vec![Site {
                from: original.address,
                to: optimised.address,
            }],
            words: Explanation {
                message,
                notes,
                help,
            },
            excerpts: excerpt.into_iter().collect(),
        }
    }
}

fn remedy(code: Code) -> &'static str {
    match code {
        Code::InstructionDiffers | Code::TargetDiffers | Code::DataDiffers => {
            "do not use the optimised file"
        }
        Code::HandlerDiffers | Code::UnwindDiffers => {
            "do not use the optimised file if anything unwinds through this code"
        }
        Code::LoadingDiffers => {
            "do not use the optimised file; `boltlite preflight` knows the linker options that avoid this"
        }
        Code::UnprovedRewrite => {
            "run llvm-bolt without that option, or test the file and pass `--allow unproved-rewrite`"
        }
        Code::UnprovedUnreached => "verify the optimised file before it is stripped",
        Code::LostTerminate => {
            "nothing changes unless an exception leaves a `noexcept` function or a clean-up"
        }
        Code::ImpreciseUnwind => {
            "exceptions still work; a profiler or a signal handler may get a wrong backtrace here"
        }
        Code::SplitAddress => {
            "nothing changes unless the program compares two stored pointers to the function"
        }
        Code::LostNotrack => "nothing changes unless indirect branch tracking is enforced",
        _ => {
            "test this code in the optimised file, and then pass `--allow` with the finding's code"
        }
    }
}
