//! One family as an annotated disassembly.

mod namesakes;
mod places;
mod tables;

pub(crate) use namesakes::write_namesakes;

use std::io::{self, Write};

use rustc_hash::FxHashSet;

use super::diagnostic::{Diagnostic, diagnostics};
use super::diagnostic_text::write_diagnostics;
use super::disassembly::{self, Label, Line};
use super::text::{BOLD, DIM, GUTTER, abridged, counted, severity_style};
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, Exit, JumpTable};
use crate::analysis::checks::Severity;
use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::analysis::noreturn::Callee;
use crate::arch::{InstructionKind, Record};
use crate::binary::unwind::CallSite;
use crate::support::sorted::{distinct, run_of};
use crate::symbols::names::{self, FunctionKind};
use places::{CROSSING, Places, plain};

const COMMENT_COLUMN: usize = 36;
const MAX_ALIASES: usize = 8;
/// How many of the blocks that lead to one place are named.
const MAX_SOURCES: usize = 4;

/// Lists the family that `id` is in.
pub(crate) fn write(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    id: FunctionId,
) -> io::Result<()> {
    let is_member = |other: &FunctionId| context.are_related_fragments(id, *other);
    let findings = context.findings().iter();
    let findings = findings.filter(|it| it.function.iter().chain(&it.other).any(is_member));
    let diagnostics = diagnostics(
        context,
        findings.map(|it| (it, it.code.severity())),
        Severity::Note,
    );
    let (cfg, tables) = (context.cfg(id), context.tables_of(id));
    let mut listing = Listing::new(context, &cfg, tables, &diagnostics);
    listing.write_heading(out, id)?;
    let blocks: Vec<BlockId> = cfg.block_ids().collect();
    for blocks in blocks.chunk_by(|&a, &b| cfg[a].function == cfg[b].function) {
        listing.write_member(out, context.function(cfg[blocks[0]].function), blocks)?;
    }
    let mut tables: Vec<&JumpTable> = tables.iter().collect();
    tables.sort_by_key(|table| table.address);
    for table in tables {
        tables::write_jump_table(out, &mut listing.places, &cfg, table)?;
    }
    write_diagnostics(out, context, &diagnostics)
}

/// One end of a finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    /// The start of the instruction.
    address: u64,
    /// The position in `Listing::diagnostics`.
    diagnostic: usize,
    is_target: bool,
}

/// The vectors are sorted.
struct Listing<'l> {
    context: &'l BinaryContext<'l>,
    cfg: &'l Cfg<'l>,
    diagnostics: &'l [Diagnostic],
    marks: Vec<Mark>,
    /// The diagnostics whose headline has been written.
    introduced: FxHashSet<usize>,
    /// Each jump, with a table that it uses.
    dispatches: Vec<(u64, &'l JumpTable)>,
    /// Each block, with one in another fragment that branches to it.
    crossings: Vec<(BlockId, BlockId)>,
    pads: Vec<u64>,
    table_addresses: Vec<u64>,
    table_targets: Vec<u64>,
    places: Places<'l>,
    address_width: usize,
}

impl<'l> Listing<'l> {
    fn new(
        context: &'l BinaryContext<'l>,
        cfg: &'l Cfg<'l>,
        tables: &'l [JumpTable],
        diagnostics: &'l [Diagnostic],
    ) -> Self {
        let mut dispatches: Vec<_> = tables
            .iter()
            .flat_map(|table| table.jumps.iter().map(move |&jump| (jump, table)))
            .collect();
        dispatches.sort_by_key(|&(jump, table)| (jump, table.address));
        let crossings = cfg.block_ids().flat_map(|from| {
            let branches = cfg.own_edges(from).filter(|it| it.kind == EdgeKind::Taken);
            branches
                .filter(move |edge| cfg[edge.to].function != cfg[from].function)
                .map(move |edge| (edge.to, from))
        });
        let members = cfg.members().iter();
        let sites = members.flat_map(|member| context.program().call_sites(member.id));
        let end = cfg.members().last().map_or(0, |member| member.end());
        Self {
            context,
            cfg,
            diagnostics,
            marks: marks(cfg, diagnostics),
            introduced: FxHashSet::default(),
            dispatches,
            crossings: distinct(crossings),
            pads: distinct(sites.filter_map(|site| site.pad)),
            table_addresses: distinct(tables.iter().map(|table| table.address)),
            table_targets: distinct(tables.iter().flat_map(|table| &table.targets).copied()),
            places: Places::new(context, cfg),
            address_width: format!("{end:#x}").len(),
        }
    }

    fn write_heading(&mut self, out: &mut impl Write, id: FunctionId) -> io::Result<()> {
        let main = self.context.function(self.context.relations().main_of(id));
        let members = self.cfg.members();
        let parts = match members.len() {
            1 => "not split".to_owned(),
            count => counted(count as u64, "part"),
        };
        writeln!(
            out,
            "{BOLD}{}{BOLD:#}: {parts}, {}, {}",
            main.display_name(),
            counted(main.family().map(Function::size).sum(), "byte"),
            counted(self.cfg.blocks().len() as u64, "block"),
        )?;
        for member in main.family().filter(|_| members.len() > 1) {
            write_row(out, member, self.address_width)?;
            writeln!(out, "{}", self.places.name(member.id()))?;
        }
        Ok(())
    }

    fn write_member(
        &mut self,
        out: &mut impl Write,
        member: Function<'_>,
        blocks: &[BlockId],
    ) -> io::Result<()> {
        self.write_identity(out, member)?;
        let program = self.context.program();
        let sites: Vec<CallSite> = program.call_sites(member.id()).collect();
        for &block in blocks {
            self.write_label(out, block)?;
            let mut records = self.cfg.records(block).peekable();
            for line in disassembly::lines(self.context, self.cfg, block) {
                let mut remarks = Vec::new();
                while let Some((_, record)) = records.next_if(|(at, _)| *at < line.end) {
                    remarks.extend(self.remark(block, &line, record));
                    if record.kind.is_call() {
                        remarks.extend(self.unwinding(member.id(), &sites, &line));
                    }
                }
                if remarks.is_empty() {
                    remarks.extend(line.operand.map(|address| self.data(address)));
                }
                self.write_line(out, &line, &remarks)?;
            }
        }
        tables::write_call_sites(out, &mut self.places, member.id(), &sites)
    }

    fn write_identity(&mut self, out: &mut impl Write, member: Function<'_>) -> io::Result<()> {
        let (name, start) = (member.display_name(), member.address());
        let section = self.context.program().image.section_at(start);
        writeln!(
            out,
            "\n{BOLD}{name}{BOLD:#} ({}, {start:#x}..{:#x} in {})",
            member.kind().as_str(),
            start + member.size(),
            names::printable(section.map_or(&[], |section| section.name)),
        )?;
        let symbol = member.name().unwrap_or_default();
        let symbol = names::printable(&symbol);
        if !symbol.is_empty() && symbol != name {
            writeln!(out, "  symbol: {symbol}")?;
        }
        let mut aliases = member.aliases();
        for alias in aliases.by_ref().take(MAX_ALIASES) {
            writeln!(out, "  alias: {}", names::demangle(alias))?;
        }
        if let more @ 1.. = aliases.count() {
            writeln!(out, "  and {}", counted(more as u64, "more name"))?;
        }
        for link in member.parents() {
            let address = self.context.function(link.parent).address();
            let (parent, evidence) = (self.places.name(link.parent), link.evidence.describe());
            writeln!(out, "  parent: {parent} at {address:#x} ({evidence})")?;
        }
        match member.kind() {
            kind if kind.is_fragment() && member.parents().is_empty() => {
                writeln!(out, "  parent: unknown")
            }
            FunctionKind::Main if !member.returns() => writeln!(out, "  never returns"),
            _ => Ok(()),
        }
    }

    fn write_label(&mut self, out: &mut impl Write, id: BlockId) -> io::Result<()> {
        let (cfg, mut remarks) = (self.cfg, Vec::new());
        let block = &cfg[id];
        let state = match block.exit {
            Exit::Data => Some("data"),
            _ if disassembly::is_padding(self.context, block) => Some("padding"),
            _ => (!block.is_reachable).then_some("no known path leads here"),
        };
        let is_in = |list: &[u64]| list.binary_search(&block.address).is_ok();
        let roles = [
            state,
            is_in(&self.pads).then_some("landing pad"),
            is_in(&self.table_targets).then_some("jump table target"),
        ];
        remarks.extend(roles.into_iter().flatten().map(plain));
        let sources = run_of(&self.crossings, |crossing| crossing.0, id);
        let hidden = sources.len().saturating_sub(MAX_SOURCES);
        let shown: Vec<BlockId> = sources.iter().take(MAX_SOURCES).map(|it| it.1).collect();
        for run in shown.chunk_by(|&a, &b| cfg[a].function == cfg[b].function) {
            let labels: Vec<String> = run.iter().map(|&it| Label(it).to_string()).collect();
            let (labels, name) = (labels.join(", "), self.places.name(cfg[run[0]].function));
            remarks.push(format!("{CROSSING}<= {labels} in {name}{CROSSING:#}"));
        }
        remarks.extend((hidden > 0).then(|| format!("{CROSSING}<= {hidden} more{CROSSING:#}")));
        let label = format!("{}:", Label(id));
        write!(out, "{GUTTER}{label}{GUTTER:#}")?;
        let column = self.address_width + 4 + COMMENT_COLUMN;
        write_remarks(out, column.saturating_sub(label.len()), &remarks)
    }

    fn write_line(
        &mut self,
        out: &mut impl Write,
        line: &Line,
        remarks: &[String],
    ) -> io::Result<()> {
        let (width, text) = (self.address_width, &line.text);
        write!(out, "  {DIM}{:#width$x}{DIM:#}  {text}", line.address)?;
        write_remarks(out, COMMENT_COLUMN.saturating_sub(text.len()), remarks)?;
        for mark in run_of(&self.marks, |mark| mark.address, line.address) {
            let diagnostic = &self.diagnostics[mark.diagnostic];
            let style = severity_style(diagnostic.severity);
            let (severity, code) = (diagnostic.severity.as_str(), diagnostic.code);
            let (underline, words) = match mark.is_target {
                true => ("-", "this is the target"),
                false if self.introduced.insert(mark.diagnostic) => {
                    ("^", diagnostic.words.message.as_str())
                }
                false => ("^", "here too"),
            };
            let underline = underline.repeat(text.len());
            writeln!(
                out,
                "  {:width$}  {style}{underline} {severity}[{code}]: {words}{style:#}",
                ""
            )?;
        }
        Ok(())
    }

    /// Where the instruction leads, or which code it names.
    fn remark(&mut self, block: BlockId, line: &Line, record: &Record) -> Option<String> {
        let (context, block) = (self.context, &self.cfg[block]);
        let callee = || match context.noreturn().callee(context.program(), record) {
            Callee::Function(id) => Some(context.function(id).display_name()),
            Callee::Import(name) => Some(names::demangle(name)),
            Callee::Unknown => None,
        };
        match record.kind {
            InstructionKind::Branch | InstructionKind::Jump => {
                Some(self.places.destination(Some(block.function), record.target))
            }
            InstructionKind::Call
            | InstructionKind::CallSlot
            | InstructionKind::CallIndirect
            | InstructionKind::JumpSlot => {
                let name = match record.kind {
                    InstructionKind::Call => {
                        Some(self.places.location(Some(block.function), record.target))
                    }
                    _ => callee().map(|name| abridged(&name)),
                };
                let is_final = block.exit == Exit::NoReturnCall && line.end == block.end();
                let parts = name
                    .into_iter()
                    .chain(is_final.then(|| "never returns".into()));
                parts.reduce(|a, b| format!("{a}, {b}")).map(plain)
            }
            InstructionKind::JumpIndirect => {
                let tables = run_of(&self.dispatches, |dispatch| dispatch.0, line.address);
                let tables = tables.iter().map(|(_, table)| tables::heading(table));
                tables.reduce(|a, b| format!("{a}; {b}")).map(plain)
            }
            InstructionKind::Address => Some(plain(
                self.places.location(Some(block.function), record.target),
            )),
            InstructionKind::Constant => {
                let id = context.program().functions.starting_at(record.target)?;
                Some(plain(self.places.name(id)))
            }
            InstructionKind::Return
            | InstructionKind::Trap
            | InstructionKind::Undecodable
            | InstructionKind::Data => None,
        }
    }

    fn data(&self, address: u64) -> String {
        match self.table_addresses.binary_search(&address) {
            Ok(_) => plain(format_args!("jump table at {address:#x}")),
            Err(_) => format!("{DIM}{address:#x}{DIM:#}"),
        }
    }

    fn unwinding(&mut self, member: FunctionId, sites: &[CallSite], call: &Line) -> Option<String> {
        // The unwinder looks up the byte before the return address.
        let site = sites[..sites.partition_point(|site| site.start < call.end)].last()?;
        let pad = site.pad.filter(|_| call.end <= site.end)?;
        Some(format!(
            "{} {}",
            plain("unwinds"),
            self.places.destination(Some(member), pad)
        ))
    }
}

fn write_row(out: &mut impl Write, function: Function<'_>, width: usize) -> io::Result<()> {
    let (address, kind) = (function.address(), function.kind().as_str());
    let size = counted(function.size(), "byte");
    write!(out, "  {address:#width$x}  {kind:<4} {size:>13}  ")
}

fn marks(cfg: &Cfg<'_>, diagnostics: &[Diagnostic]) -> Vec<Mark> {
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
    distinct(marks)
}

fn write_remarks(out: &mut impl Write, gap: usize, remarks: &[String]) -> io::Result<()> {
    if remarks.is_empty() {
        writeln!(out)
    } else {
        writeln!(out, "{:gap$} {DIM}#{DIM:#} {}", "", remarks.join("; "))
    }
}
