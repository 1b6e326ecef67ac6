//! The predictions for llvm-bolt, with the commands that remedy them, as text and as JSON.

mod commands;

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

use super::json::{self, Hex, Name, SCHEMA};
use super::text::{self, BOLD, GUTTER, counted, write_headline, write_remark};
use crate::analysis::context::BinaryContext;
use crate::preflight::{BoltOptions, Outcome, Preflight, Problem, Remedy, Unoptimised};
use crate::profile::splitting::Splitting;
use crate::symbols::names::printable;

const MAX_CASES_SHOWN: usize = 5;
const SKIP_HELP: &str = "or else put it on the skip list, which leaves it unoptimised";

pub(crate) struct Report<'r> {
    pub context: &'r BinaryContext<'r>,
    pub preflight: &'r Preflight<'r>,
    pub options: &'r BoltOptions,
    /// From `--profile`.
    pub execution: Option<Splitting>,
    /// Where the skip list was written.
    pub skip_file: Option<&'r Path>,
}

impl Report<'_> {
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let preflight = self.preflight;
        let verdict = match preflight.outcome() {
            Outcome::Works => "will work",
            Outcome::Refuses => "will refuse this file",
            Outcome::Crashes => "will crash or hang",
            Outcome::Aborts => "will abort",
            Outcome::Breaks => "may write a broken program",
        };
        let path = text::path(self.context.binary().path());
        writeln!(out, "{BOLD}{path}{BOLD:#}: llvm-bolt 22 {verdict}")?;
        for problems in [preflight.problems(), preflight.warnings()] {
            for cases in problems.chunk_by(|a, b| a.rule.code == b.rule.code) {
                write_cases(out, self.context, cases)?;
            }
        }
        for it in preflight.unoptimised() {
            self.write_unoptimised(out, it)?;
        }
        writeln!(out, "\n{BOLD}Assumed{BOLD:#}:")?;
        for assumption in self.assumptions() {
            writeln!(out, "  {assumption}")?;
        }
        let commands = self.commands();
        if !commands.is_empty() {
            let options = match self.options.are_known() {
                true => "",
                false => ", adding your usual options to llvm-bolt",
            };
            writeln!(out, "\n{BOLD}To get past this{BOLD:#}{options}:")?;
        }
        for command in commands {
            writeln!(out, "  {command}")?;
        }
        writeln!(out, "\n{BOLD}To check what llvm-bolt writes{BOLD:#}:")?;
        writeln!(out, "  {}", self.verify_command())
    }

    fn write_unoptimised(&self, out: &mut impl Write, it: &Unoptimised) -> io::Result<()> {
        write_headline(out, it.rule.severity(), it.rule.code, it.rule.headline)?;
        if !it.functions.is_empty() {
            let (count, size) = (
                counted(it.functions.len() as u64, "function"),
                text::bytes(it.bytes),
            );
            let share = self.share(it).map(text::percent);
            let share = share.map_or(String::new(), |it| format!(", {it} of execution"));
            write_pointer(out, &format!("left unoptimised: {count}, {size}{share}"))?;
        }
        for (name, share) in self.hottest(it) {
            let (share, name) = (text::percent(share), text::abridged(&name));
            writeln!(out, "     {share:>6}  `{name}`")?;
        }
        write_remark(out, 1, "help", it.rule.help)
    }

    fn share(&self, code: &Unoptimised) -> Option<f64> {
        let execution = self.execution.as_ref()?;
        let shares = code.functions.iter().map(|&id| execution.share_of(id));
        Some(shares.fold(0.0, |sum, share| sum + share))
    }

    /// The few functions that ran most, with their shares.
    fn hottest(&self, code: &Unoptimised) -> Vec<(String, f64)> {
        let share_of = |id| self.execution.as_ref().map_or(0.0, |it| it.share_of(id));
        let shares = code.functions.iter().map(|&id| (id, share_of(id)));
        let mut shares = Vec::from_iter(shares.filter(|it| it.1 > 0.0));
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        let named = |&(id, share)| (self.context.function(id).display_name(), share);
        shares.iter().take(MAX_CASES_SHOWN).map(named).collect()
    }

    fn assumptions(&self) -> Vec<String> {
        let options = self.options;
        let mut lines = vec![match options.are_known() {
            true => "llvm-bolt 22 with the options given, and its defaults for the rest".into(),
            false => "llvm-bolt 22 with any order of blocks and functions, and no other option; give yours after `--`".into(),
        }];
        if let Some(has_relocations) = self.preflight.has_relocations {
            let which = match options.skips_functions() || options.chooses_functions() {
                true => "every function that the lists allow",
                false => "every function",
            };
            let how = match has_relocations {
                true => "moved, with relocations",
                false => "rewritten in place, without relocations",
            };
            lines.push(format!(
                "{which} may be {how}, whether or not the profile has it"
            ));
        }
        let unmodelled = options
            .unmodelled()
            .map(|it| format!("`--{}`", printable(it.as_bytes())));
        let unmodelled = Vec::from_iter(unmodelled).join(", ");
        if !unmodelled.is_empty() {
            lines.push(format!(
                "no failure comes from what is not modelled: {unmodelled}"
            ));
        }
        lines
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let preflight = self.preflight;
        let describe = |problem: &Problem| {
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
        };
        let unoptimised = preflight.unoptimised().iter().map(|it| {
            json!({
                "code": it.rule.code,
                "functions": it.functions.len(),
                "bytes": it.bytes,
                "share": self.share(it),
                "message": it.rule.headline,
                "help": it.rule.help,
            })
        });
        let renames = (preflight.edits.renames.iter())
            .map(|(old, new)| json!({"from": Name(old), "to": Name(new)}));
        let document = json!({
            "schema": SCHEMA,
            "file": text::path(self.context.binary().path()),
            "outcome": preflight.outcome().as_str(),
            "assumed": self.assumptions(),
            "problems": Vec::from_iter(preflight.problems().iter().map(describe)),
            "warnings": Vec::from_iter(preflight.warnings().iter().map(describe)),
            "unoptimised": Vec::from_iter(unoptimised),
            "renames": Vec::from_iter(renames),
            "localised": Vec::from_iter(preflight.edits.localised.iter().map(Name)),
            "skip_funcs": preflight.skip_list(),
            "commands": self.commands(),
            "verify": self.verify_command(),
        });
        json::write_line(out, &document)
    }
}

fn write_pointer(out: &mut impl Write, text: &str) -> io::Result<()> {
    writeln!(out, " {GUTTER}-->{GUTTER:#} {text}")
}

/// The problems of one rule.
fn write_cases(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    cases: &[Problem],
) -> io::Result<()> {
    let rule = cases[0].rule;
    write_headline(out, rule.severity(), rule.code, rule.headline)?;
    let shown = cases.iter().take(MAX_CASES_SHOWN);
    for detail in shown.filter_map(|it| it.detail(context)) {
        write_pointer(out, &detail)?;
    }
    if cases.len() > MAX_CASES_SHOWN {
        let more = text::number((cases.len() - MAX_CASES_SHOWN) as u64);
        write_pointer(
            out,
            &format!("and {more} more, which `--format json` lists"),
        )?;
    }
    write_remark(out, 1, "note", rule.cause)?;
    write_remark(out, 1, "help", rule.help)?;
    if cases[0].remedy == Remedy::Skip && rule.outcome != Outcome::Works {
        write_remark(out, 1, "help", SKIP_HELP)?;
    }
    Ok(())
}
