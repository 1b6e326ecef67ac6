//! The call-site tables and jump tables that follow the code.

use std::io::{self, Write};

use super::places::heat;
use super::{Listing, MAX_SOURCES};
use crate::analysis::cfg::JumpTable;
use crate::analysis::functions::FunctionId;
use crate::binary::elf::Pointer;
use crate::binary::unwind::{Action, CallSite, EncodedPointer};
use crate::report::disassembly::Label;
use crate::report::text::{BOLD, DIM, counted};
use crate::support::sorted::distinct;

impl Listing<'_> {
    pub(super) fn write_call_sites(
        &mut self,
        out: &mut impl Write,
        member: FunctionId,
        sites: &[CallSite],
    ) -> io::Result<()> {
        if sites.is_empty() {
            return Ok(());
        }
        let (program, name) = (self.context.program(), self.places.name(member));
        writeln!(out, "\n{BOLD}call sites{BOLD:#} of {name}")?;
        let fde = program.fde(member);
        let table = fde.and_then(|fde| program.lsdas.table(&program.image, fde));
        for site in sites {
            write!(out, "  {DIM}{:#x}..{:#x}{DIM:#}  ", site.start, site.end)?;
            let Some(pad) = site.pad else {
                writeln!(out, "no landing pad")?;
                continue;
            };
            let role = match site.action {
                0 => "clean-up",
                _ => "handler",
            };
            let destination = self.places.destination(Some(member), pad);
            write!(out, "{role} at {pad:#x} {destination}")?;
            for action in table.iter().flat_map(|table| table.actions(site)) {
                write!(out, "; {}", self.action(action))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn action(&self, action: &Action) -> String {
        let types: Vec<String> = action.types.iter().map(|it| self.type_name(it)).collect();
        match action.filter {
            0 => "cleans up".to_owned(),
            1.. => format!("catch ({})", types.join(", ")),
            _ => format!("throw({})", types.join(", ")),
        }
    }

    fn type_name(&self, entry: &EncodedPointer) -> String {
        let name = match entry.resolve(self.context.image()) {
            Some(Pointer::Address(0)) => Some("...".to_owned()),
            pointer => pointer.and_then(|it| self.names.type_name(it)),
        };
        name.unwrap_or_else(|| format!("the type at {:#x}", entry.target))
    }

    pub(super) fn write_jump_table(
        &mut self,
        out: &mut impl Write,
        table: &JumpTable,
    ) -> io::Result<()> {
        let cfg = self.cfg;
        let block_of = |&jump: &u64| cfg.block_containing(jump);
        let jumps = distinct(table.jumps.iter().filter_map(block_of));
        let named = jumps.iter().take(MAX_SOURCES);
        let mut users = Vec::from_iter(named.map(|&it| Label(it).to_string()));
        let hidden = jumps.len() - users.len();
        users.extend((hidden > 0).then(|| format!("{hidden} more")));
        write!(out, "\n{BOLD}{}{BOLD:#}", heading(table))?;
        let size = counted(table.entry_size.into(), "byte");
        writeln!(out, ", {size} each, used by {}", users.join(", "))?;
        let homes = distinct(jumps.iter().map(|&jump| cfg[jump].function));
        let user = homes.first().copied().filter(|_| homes.len() == 1);
        let (width, mut first) = (2 * table.targets.len().to_string().len() + 1, 0);
        let mut arrivals = self.counts.map(|it| it.arrivals_from(&jumps));
        for run in table.targets.chunk_by(|a, b| a == b) {
            let entries = match run.len() {
                1 => first.to_string(),
                count => format!("{first}-{}", first + count - 1),
            };
            let (target, destination) = (run[0], self.places.destination(user, run[0]));
            write!(
                out,
                "  {DIM}{entries:>width$}{DIM:#}  {target:#x} {destination}"
            )?;
            // A profile counts by target, so only the first entry that leads there has the count.
            let block = cfg.block_containing(target);
            if let Some(count) = arrivals.as_mut().and_then(|it| it.remove(&block?)) {
                let count = counted(count, "time");
                write!(out, "; {}", heat(format_args!("reached {count}")))?;
            }
            writeln!(out)?;
            first += run.len();
        }
        Ok(())
    }
}

pub(super) fn heading(table: &JumpTable) -> String {
    let (count, bound) = (table.targets.len(), table.bound.as_str());
    let entries = if count == 1 { "entry" } else { "entries" };
    format!(
        "jump table at {:#x}: {count} {entries} ({bound})",
        table.address
    )
}
