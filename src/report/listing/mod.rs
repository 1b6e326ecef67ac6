//! One family as an annotated disassembly.

mod namesakes;
mod places;
mod remarks;
mod source;
mod tables;
mod underlines;

pub(crate) use namesakes::write_namesakes;

use std::io::{self, Write};

use super::data_names::DataNames;
use super::diagnostic::{Diagnostic, diagnostics};
use super::diagnostic_text::write_diagnostics;
use super::disassembly::{self, Label, Line};
use super::execution::{Counts, Execution};
use super::text::{BOLD, DIM, GUTTER, counted, percent};
use crate::analysis::cfg::{BlockId, Cfg, EdgeKind, JumpTable};
use crate::analysis::checks::Severity;
use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::arch::Syntax;
use crate::binary::unwind::CallSite;
use crate::support::sorted::distinct;
use crate::symbols::names::{self, FunctionKind};

use places::{Places, heat};
use source::Source;
use underlines::Underlines;

const COMMENT_COLUMN: usize = 36;
const MAX_ALIASES: usize = 8;
/// How many of the blocks that lead to one place are named.
const MAX_SOURCES: usize = 4;

/// What a listing has besides the code.
#[derive(Clone, Copy)]
pub(crate) struct Options<'o> {
    pub execution: Option<&'o Execution>,
    pub syntax: Syntax,
    pub has_bytes: bool,
    pub has_source: bool,
}

/// Lists the family that `id` is in.
pub(crate) fn write(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    id: FunctionId,
    options: Options<'_>,
) -> io::Result<()> {
    let program = context.program();
    let is_member = |other: &FunctionId| context.are_related_fragments(id, *other);
    let findings = context.findings().iter();
    let findings = findings.filter(|it| it.function.iter().chain(&it.other).any(is_member));
    let findings = findings.map(|it| (it, it.code.severity()));
    let mut diagnostics = diagnostics(context, findings, Severity::Note);
    for excerpt in diagnostics.iter_mut().flat_map(|it| &mut it.excerpts) {
        excerpt.instruction = program.instruction_text_in(excerpt.address, options.syntax);
    }
    let code = context.code(id);
    let cfg = code.cfg();
    let lines = |id| disassembly::lines(&code, id);
    let lines: Vec<Vec<Line<'_>>> = cfg.block_ids().map(lines).collect();
    let mut listing = Listing::new(context, cfg, &lines, &diagnostics, options);
    listing.write_heading(out, id)?;
    let blocks: Vec<BlockId> = cfg.block_ids().collect();
    for blocks in blocks.chunk_by(|&a, &b| cfg[a].function == cfg[b].function) {
        listing.write_member(out, context.function(cfg[blocks[0]].function), blocks)?;
    }
    let mut tables: Vec<&JumpTable> = context.tables_of(id).iter().collect();
    tables.sort_by_key(|table| table.address);
    for table in tables {
        listing.write_jump_table(out, table)?;
    }
    write_diagnostics(out, context, &diagnostics)
}

/// The vectors are sorted.
struct Listing<'l> {
    context: &'l BinaryContext<'l>,
    cfg: &'l Cfg<'l>,
    /// By block.
    lines: &'l [Vec<Line<'l>>],
    execution: Option<&'l Execution>,
    counts: Option<Counts<'l>>,
    syntax: Syntax,
    underlines: Underlines<'l>,
    names: DataNames<'l>,
    source: Option<Source>,
    /// Each jump, with a table that it uses.
    dispatches: Vec<(u64, &'l JumpTable)>,
    /// Each block, with one in another fragment that branches to it.
    crossings: Vec<(BlockId, BlockId)>,
    pads: Vec<u64>,
    table_addresses: Vec<u64>,
    table_targets: Vec<u64>,
    places: Places<'l>,
    address_width: usize,
    /// Zero if they are not shown.
    bytes_width: usize,
}

impl<'l> Listing<'l> {
    fn new(
        context: &'l BinaryContext<'l>,
        cfg: &'l Cfg<'l>,
        lines: &'l [Vec<Line<'l>>],
        diagnostics: &'l [Diagnostic],
        options: Options<'l>,
    ) -> Self {
        let id = cfg.members()[0].id;
        let tables = context.tables_of(id);
        let jumps = |table: &'l JumpTable| table.jumps.iter().map(move |&jump| (jump, table));
        let mut dispatches = Vec::from_iter(tables.iter().flat_map(jumps));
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
        let all = || lines.iter().flatten();
        let longest = all().map(|line| (line.end - line.address) as usize).max();
        Self {
            context,
            cfg,
            lines,
            execution: options.execution,
            counts: options.execution.map(|it| it.counts(context, id)),
            syntax: options.syntax,
            underlines: Underlines::new(cfg, diagnostics),
            names: DataNames::new(context),
            source: (options.has_source).then(|| Source::new(context, all().map(|it| it.address))),
            bytes_width: longest
                .filter(|_| options.has_bytes)
                .map_or(0, |size| 3 * size + 1),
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
            if let Some(execution) = self.execution {
                let share = percent(execution.splitting.share_of(member.id()));
                write!(out, "{}  ", heat(format_args!("{share:>6}")))?;
            }
            writeln!(out, "{}", self.places.name(member.id()))?;
        }
        if let Some(execution) = self.execution {
            let shares = members.iter().map(|it| execution.splitting.share_of(it.id));
            let share = heat(format_args!("{} of execution", percent(shares.sum())));
            let caveat = execution.caveat().map(|it| format!("; {it}"));
            writeln!(out, "  {share}{}", caveat.unwrap_or_default())?;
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
            let label = format!("{}:", Label(block));
            write!(out, "{GUTTER}{label}{GUTTER:#}")?;
            let gap = (self.text_column() + COMMENT_COLUMN).saturating_sub(label.len());
            write_remarks(out, gap, &self.block_remarks(block))?;
            let mut records = self.cfg.records(block).peekable();
            for line in &self.lines[block.index()] {
                let own = std::iter::from_fn(|| Some(records.next_if(|it| it.0 < line.end)?.1));
                let remarks = self.line_remarks(block, line, own, &sites);
                self.write_line(out, line, &remarks)?;
            }
        }
        self.write_call_sites(out, member.id(), &sites)
    }

    fn write_identity(&mut self, out: &mut impl Write, member: Function<'_>) -> io::Result<()> {
        let (name, start) = (member.display_name(), member.address());
        writeln!(
            out,
            "\n{BOLD}{name}{BOLD:#} ({}, {start:#x}..{:#x} in {})",
            member.kind().as_str(),
            start + member.size(),
            section_name(self.context, start).unwrap_or_default(),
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
        if let Some(part) = self.execution.and_then(|it| it.splitting.part(member.id())) {
            let entered = counted(part.entries, "time");
            let idle = counted(part.idle_bytes, "byte");
            let usage = heat(format_args!("entered {entered}; {idle} never ran"));
            writeln!(out, "  {usage}")?;
        }
        match member.kind() {
            kind if kind.is_fragment() && member.parents().is_empty() => {
                writeln!(out, "  parent: unknown")
            }
            FunctionKind::Main if !member.returns() => writeln!(out, "  never returns"),
            _ => Ok(()),
        }
    }

    fn text_column(&self) -> usize {
        self.address_width + 4 + self.bytes_width
    }

    fn write_line(
        &mut self,
        out: &mut impl Write,
        line: &Line<'_>,
        remarks: &[String],
    ) -> io::Result<()> {
        if let Some(source) = &mut self.source {
            source.write(out, line.address)?;
        }
        let (width, text) = (self.address_width, line.text(self.context, self.syntax));
        write!(out, "  {DIM}{:#width$x}{DIM:#}  ", line.address)?;
        if self.bytes_width > 0 {
            let bytes = line.bytes(self.context).iter();
            let bytes: String = bytes.map(|byte| format!("{byte:02x} ")).collect();
            write!(out, "{DIM}{bytes:0$}{DIM:#}", self.bytes_width)?;
        }
        write!(out, "{text}")?;
        write_remarks(out, COMMENT_COLUMN.saturating_sub(text.len()), remarks)?;
        let column = self.text_column();
        self.underlines.write(out, line.address, column, text.len())
    }
}

fn section_name(context: &BinaryContext<'_>, address: u64) -> Option<String> {
    let section = context.image().section_at(address)?;
    Some(names::printable(section.name).into_owned())
}

fn write_row(out: &mut impl Write, function: Function<'_>, width: usize) -> io::Result<()> {
    let (address, kind) = (function.address(), function.kind().as_str());
    let size = counted(function.size(), "byte");
    write!(out, "  {address:#width$x}  {kind:<4} {size:>13}  ")
}

fn write_remarks(out: &mut impl Write, gap: usize, remarks: &[String]) -> io::Result<()> {
    if remarks.is_empty() {
        writeln!(out)
    } else {
        writeln!(out, "{:gap$} {DIM}#{DIM:#} {}", "", remarks.join("; "))
    }
}
