//! Groups of identical functions, as text and as JSON.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::json::{self, Hex, Name, SCHEMA, Streamed};
use super::text::{self, BOLD, DIM, bytes, counted, number};
use crate::analysis::context::BinaryContext;
use crate::icf::{Collectors, Folding, SharedCode, Twin, TwinGroup};

const MAX_MEMBERS_SHOWN: usize = 8;

/// The totals, then the `top` groups that save the most.
pub(crate) fn write_text(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    folding: &Folding,
    top: usize,
) -> io::Result<()> {
    let groups = &folding.groups;
    writeln!(
        out,
        "{BOLD}{}{BOLD:#}: {} of identical functions",
        text::path(context.binary().path()),
        counted(groups.len() as u64, "group")
    )?;
    let code: u64 = context.functions().map(|function| function.size()).sum();
    let saving = |functions, saved| {
        let share = 100.0 * saved as f64 / code.max(1) as f64;
        let functions = counted(functions, "function");
        format!("{functions}, {} ({share:.1}% of the code)", bytes(saved))
    };
    let mut row = |label: &str, value: String| writeln!(out, "  {label:<24}{value}");
    let total = |figure: fn(&TwinGroup) -> u64| folding.total(figure);
    let safe = saving(
        total(TwinGroup::safe_folds),
        total(TwinGroup::safe_saved_bytes),
    );
    row("safe to fold", safe)?;
    let all = saving(total(TwinGroup::folds), total(TwinGroup::saved_bytes));
    row("if addresses may merge", all)?;
    let shared = folding.already_shared;
    let already = match shared.bytes {
        0 if context.image().symbols.is_empty() => "unknown without symbols".to_owned(),
        0 => "none".to_owned(),
        _ => format!(
            "{}, {} (names that share an address; aliases count too)",
            counted(shared.functions, "function"),
            bytes(shared.bytes)
        ),
    };
    row("already folded", already)?;
    if folding.not_understood > 0 {
        let functions = counted(folding.not_understood, "function");
        row(
            "not compared",
            format!("{functions}, not fully understood (-vv names them)"),
        )?;
    }
    if !groups.is_empty() {
        write_collectors(out, &folding.collectors)?;
    }
    for group in groups.iter().take(top) {
        write_group(out, context, group)?;
    }
    if top > 0 && groups.len() > top {
        let rest = counted((groups.len() - top) as u64, "more group");
        writeln!(out, "\n{DIM}{rest} (--top N lists more){DIM:#}")?;
    }
    Ok(())
}

fn write_collectors(out: &mut impl Write, collectors: &Collectors) -> io::Result<()> {
    writeln!(
        out,
        "\n{BOLD}{:<52}{:>12}{:>12}{BOLD:#}",
        "what would collect it", "--icf=safe", "--icf=all"
    )?;
    for (tool, savings) in [
        ("ld.lld, after clang -ffunction-sections", collectors.lld),
        (
            "llvm-bolt, after a link with --emit-relocs",
            collectors.bolt,
        ),
        ("neither", collectors.neither),
    ] {
        let [safe, all] = [savings.safe_saved_bytes, savings.saved_bytes].map(bytes);
        writeln!(out, "  {tool:<50}{safe:>12}{all:>12}")?;
    }
    Ok(())
}

fn write_group(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    group: &TwinGroup,
) -> io::Result<()> {
    writeln!(
        out,
        "\n{BOLD}{}{BOLD:#} ({} safely): {} copies of {}",
        bytes(group.saved_bytes()),
        bytes(group.safe_saved_bytes()),
        number(group.members.len() as u64),
        bytes(group.size)
    )?;
    for twin in group.members.iter().take(MAX_MEMBERS_SHOWN) {
        let function = context.function(twin.function);
        let (address, name) = (function.address(), function.display_name());
        write!(out, "  {address:#x}  {name}")?;
        match (twin.exported, twin.address_taken) {
            (true, _) => writeln!(out, "  {DIM}[exported]{DIM:#}")?,
            (_, true) => writeln!(out, "  {DIM}[address taken]{DIM:#}")?,
            _ => writeln!(out)?,
        }
    }
    if group.members.len() > MAX_MEMBERS_SHOWN {
        let rest = number((group.members.len() - MAX_MEMBERS_SHOWN) as u64);
        writeln!(
            out,
            "  {DIM}and {rest} more (--format json lists all){DIM:#}"
        )?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Document<G> {
    schema: u32,
    saved_bytes: u64,
    safe_saved_bytes: u64,
    folds: u64,
    safe_folds: u64,
    already_folded: SharedCode,
    not_understood: u64,
    collected_by: Collectors,
    groups: G,
}

#[derive(Serialize)]
struct Group<M> {
    size: u64,
    saved_bytes: u64,
    safe_saved_bytes: u64,
    members: M,
}

#[derive(Serialize)]
struct Member<'c> {
    name: Option<Name<Cow<'c, [u8]>>>,
    address: Hex,
    address_taken: bool,
    exported: bool,
    folds_safely_into: Option<Hex>,
}

/// The totals, and the `top` groups that save the most, in address order.
pub(crate) fn write_json(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    folding: &Folding,
    top: usize,
) -> io::Result<()> {
    let mut listed: Vec<&TwinGroup> = folding.groups.iter().take(top).collect();
    listed.sort_by_key(|group| group.members[0].function);
    let address = |id| Hex(context.function(id).address());
    let member = |twin: &Twin| Member {
        name: context.function(twin.function).name().map(Name),
        address: address(twin.function),
        address_taken: twin.address_taken,
        exported: twin.exported,
        folds_safely_into: twin.folds_safely_into.map(address),
    };
    let groups = || {
        listed.iter().map(|group| Group {
            size: group.size,
            saved_bytes: group.saved_bytes(),
            safe_saved_bytes: group.safe_saved_bytes(),
            members: Streamed(|| group.members.iter().map(member)),
        })
    };
    let document = Document {
        schema: SCHEMA,
        saved_bytes: folding.total(TwinGroup::saved_bytes),
        safe_saved_bytes: folding.total(TwinGroup::safe_saved_bytes),
        folds: folding.total(TwinGroup::folds),
        safe_folds: folding.total(TwinGroup::safe_folds),
        already_folded: folding.already_shared,
        not_understood: folding.not_understood,
        collected_by: folding.collectors,
        groups: Streamed(groups),
    };
    json::write_line(out, &document)
}
