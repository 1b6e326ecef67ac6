//! The call-site tables and jump tables that follow the code.

use std::io::{self, Write};

use super::MAX_SOURCES;
use super::places::Places;
use crate::analysis::cfg::{Cfg, JumpTable};
use crate::analysis::functions::FunctionId;
use crate::binary::unwind::CallSite;
use crate::report::disassembly::Label;
use crate::report::text::{BOLD, DIM, counted};
use crate::support::sorted::distinct;

pub(super) fn write_call_sites(
    out: &mut impl Write,
    places: &mut Places<'_>,
    member: FunctionId,
    sites: &[CallSite],
) -> io::Result<()> {
    if !sites.is_empty() {
        writeln!(out, "\n{BOLD}call sites{BOLD:#} of {}", places.name(member))?;
    }
    for site in sites {
        let pad = match site.pad {
            Some(pad) => {
                let role = if site.action == 0 {
                    "clean-up"
                } else {
                    "handler"
                };
                format!(
                    "{role} at {pad:#x} {}",
                    places.destination(Some(member), pad)
                )
            }
            None => "no landing pad".to_owned(),
        };
        writeln!(
            out,
            "  {DIM}{:#x}..{:#x}{DIM:#}  {pad}",
            site.start, site.end
        )?;
    }
    Ok(())
}

pub(super) fn write_jump_table(
    out: &mut impl Write,
    places: &mut Places<'_>,
    cfg: &Cfg<'_>,
    table: &JumpTable,
) -> io::Result<()> {
    let jumps = distinct(
        table
            .jumps
            .iter()
            .filter_map(|&it| cfg.block_containing(it)),
    );
    let mut users: Vec<String> = jumps
        .iter()
        .take(MAX_SOURCES)
        .map(|&it| Label(it).to_string())
        .collect();
    users
        .extend((jumps.len() > users.len()).then(|| format!("{} more", jumps.len() - users.len())));
    writeln!(
        out,
        "\n{BOLD}{}{BOLD:#}, {} each, used by {}",
        heading(table),
        counted(table.entry_size.into(), "byte"),
        users.join(", ")
    )?;
    let homes = distinct(jumps.iter().map(|&jump| cfg[jump].function));
    let user = homes.first().copied().filter(|_| homes.len() == 1);
    let (width, mut first) = (2 * table.targets.len().to_string().len() + 1, 0);
    for run in table.targets.chunk_by(|a, b| a == b) {
        let entries = match run.len() {
            1 => first.to_string(),
            count => format!("{first}-{}", first + count - 1),
        };
        let destination = places.destination(user, run[0]);
        writeln!(
            out,
            "  {DIM}{entries:>width$}{DIM:#}  {:#x} {destination}",
            run[0]
        )?;
        first += run.len();
    }
    Ok(())
}

pub(super) fn heading(table: &JumpTable) -> String {
    let (count, bound) = (table.targets.len(), table.bound.as_str());
    let entries = if count == 1 { "entry" } else { "entries" };
    format!(
        "jump table at {:#x}: {count} {entries} ({bound})",
        table.address
    )
}
