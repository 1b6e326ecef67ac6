//! The predictions for llvm-bolt, with the commands that remedy them, as text and as JSON.

mod commands;

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

use super::json::{self, Hex, Name, SCHEMA};
use super::text::{self, BOLD, GUTTER, counted, write_headline, write_remark};
use crate::analysis::checks::Severity;
use crate::analysis::context::BinaryContext;
use crate::preflight::{Outcome, Preflight, Problem};

const MAX_CASES_SHOWN: usize = 5;

pub(crate) struct Report<'r> {
    pub context: &'r BinaryContext<'r>,
    pub preflight: &'r Preflight<'r>,
    /// Where the skip list was written.
    pub skip_file: Option<&'r Path>,
}

impl Report<'_> {
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let verdict = match self.preflight.outcome() {
            None => "will work",
            Some(Outcome::Refuses) => "will refuse this file",
            Some(Outcome::Crashes) => "will crash or hang",
            Some(Outcome::Aborts) => "will abort",
            Some(Outcome::Breaks) => "may write a broken program",
        };
        let path = text::path(self.context.binary().path());
        writeln!(out, "{BOLD}{path}{BOLD:#}: llvm-bolt 22 {verdict}")?;
        for cases in (self.preflight.problems).chunk_by(|a, b| a.rule.code == b.rule.code) {
            write_cases(out, self.context, cases)?;
        }
        for it in &self.preflight.unoptimised {
            write_headline(out, Severity::Note, it.code, it.headline)?;
            let (count, size) = (counted(it.functions, "function"), text::bytes(it.bytes));
            if it.functions > 0 {
                writeln!(
                    out,
                    " {GUTTER}-->{GUTTER:#} left unoptimised: {count}, {size}"
                )?;
            }
            write_remark(out, 1, "help", it.help)?;
        }
        let commands = self.commands();
        if !commands.is_empty() {
            writeln!(
                out,
                "\n{BOLD}To get past this{BOLD:#}, adding your usual options to llvm-bolt:"
            )?;
        }
        commands
            .iter()
            .try_for_each(|command| writeln!(out, "  {command}"))
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let preflight = self.preflight;
        let problems = preflight.problems.iter().map(|problem| {
            let function = problem.function.map(|id| self.context.function(id));
            json!({
                "code": problem.rule.code,
                "outcome": problem.rule.outcome.as_str(),
                "message": problem.rule.headline,
                "detail": problem.detail(self.context),
                "function": function.and_then(|it| it.name()).map(Name),
                "address": function.map(|it| Hex(it.address())),
                "remedy": problem.remedy.as_str(),
                "help": problem.rule.help,
            })
        });
        let unoptimised = preflight.unoptimised.iter().map(|it| {
            json!({"code": it.code, "functions": it.functions, "bytes": it.bytes, "message": it.headline, "help": it.help})
        });
        let renames = (preflight.edits.renames.iter())
            .map(|(old, new)| json!({"from": Name(old), "to": Name(new)}));
        let document = json!({
            "schema": SCHEMA,
            "file": text::path(self.context.binary().path()),
            "outcome": preflight.outcome().map_or("works", Outcome::as_str),
            "problems": Vec::from_iter(problems),
            "unoptimised": Vec::from_iter(unoptimised),
            "renames": Vec::from_iter(renames),
            "localised": Vec::from_iter(preflight.edits.localised.iter().map(Name)),
            "skip_funcs": preflight.skip_list,
            "commands": self.commands(),
        });
        json::write_line(out, &document)
    }
}

/// The problems of one rule.
fn write_cases(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    cases: &[Problem],
) -> io::Result<()> {
    let rule = cases[0].rule;
    write_headline(out, Severity::Error, rule.code, rule.headline)?;
    for detail in cases
        .iter()
        .take(MAX_CASES_SHOWN)
        .filter_map(|it| it.detail(context))
    {
        writeln!(out, " {GUTTER}-->{GUTTER:#} {detail}")?;
    }
    if cases.len() > MAX_CASES_SHOWN {
        let more = text::number((cases.len() - MAX_CASES_SHOWN) as u64);
        writeln!(
            out,
            " {GUTTER}-->{GUTTER:#} and {more} more, which `--format json` lists"
        )?;
    }
    write_remark(out, 1, "note", rule.cause)?;
    write_remark(out, 1, "help", rule.help)
}
