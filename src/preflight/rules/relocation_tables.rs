//! llvm-bolt sorts the loader's relocations and writes them back into the old tables.

use goblin::elf::dynamic as dt;

use crate::binary::elf::{Architecture, Image, RelocationKind, Section};
use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Rule};
use crate::symbols::names::{demangle, printable};

pub(super) static SPLIT: Rule = Rule {
    code: "split-relocation-table",
    outcome: Outcome::Refuses,
    headline: "section size mismatch for a table of dynamic relocations",
    cause: "llvm-bolt needs each table to be exactly one section",
    help: "link without `-z nocombreloc`",
};

pub(super) static PLT_OVERFLOW: Rule = Rule {
    code: "plt-table-overflow",
    outcome: Outcome::Aborts,
    headline: "offset overflow for dynamic relocation",
    cause: "llvm-bolt writes every entry whose type occurs in the PLT's table into that table, with an addend",
    help: "link with lld, and without `-z rel`",
};

pub(super) static PLT_ORDER: Rule = Rule {
    code: "reordered-plt-table",
    outcome: Outcome::Breaks,
    headline: "a call through the PLT will bind the wrong symbol",
    cause: "llvm-bolt sorts `.rela.plt` by slot, while each lazy stub keeps its old index",
    help: "link with `-Wl,-z,now`, or with lld",
};

pub(super) static RELR_OVERFLOW: Rule = Rule {
    code: "relr-overflow",
    outcome: Outcome::Aborts,
    headline: "offset overflow for relr.dyn section",
    cause: "llvm-bolt packs every relative relocation, even those that the linker left in `.rela.dyn`",
    help: "link without `-z pack-relative-relocs`",
};

pub(super) static RELR_DAMAGE: Rule = Rule {
    code: "relr-overwrites-data",
    outcome: Outcome::Breaks,
    headline: "updating a packed relocation will overwrite other data",
    cause: "llvm-bolt takes a packed slot's address for its offset in the file, and an odd address for a bitmap",
    ..RELR_OVERFLOW
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let mut problems = Vec::from_iter(split_table(bolt.image));
    if !bolt.has_relocations {
        return problems;
    }
    let at_slot =
        |rule: &'static Rule, slot: u64| rule.of_build(format!("the relocation at {slot:#x}"));
    match bolt.dynamic().beyond_plt_table() {
        Some(entry) => problems.push(at_slot(&PLT_OVERFLOW, entry.slot)),
        None => problems.extend(misnumbered_stub(bolt)),
    }
    match bolt.dynamic().beyond_packed_table() {
        Some((entry, true)) => problems.push(at_slot(&RELR_OVERFLOW, entry.slot)),
        Some((entry, false)) => problems.push(at_slot(&RELR_DAMAGE, entry.slot)),
        None => {}
    }
    problems.extend(misplaced_write(bolt));
    problems
}

fn split_table(image: &Image<'_>) -> Option<Problem> {
    let size = |tag| image.dynamic_value(tag).unwrap_or(0);
    let tables = [
        (dt::DT_RELA, dt::DT_RELASZ),
        (dt::DT_JMPREL, dt::DT_PLTRELSZ),
    ];
    tables.into_iter().find_map(|(table, size_tag)| {
        let (address, whole) = (image.dynamic_value(table)?, size(size_tag));
        let own = image.section_at(address).map_or(0, |section| section.size);
        // `DT_RELASZ` may count the PLT's table too.
        let fits = whole == 0 || whole == own || whole == own.wrapping_add(size(dt::DT_PLTRELSZ));
        let detail =
            || format!("the table at {address:#x} has {whole} bytes, and its section {own}");
        (!fits).then(|| SPLIT.of_build(detail()))
    })
}

/// An x86-64 stub pushes its entry's index. On AArch64 the loader works that out from the slot.
fn misnumbered_stub(bolt: &Bolt<'_>) -> Option<Problem> {
    let binds_now = bolt.image.binds_now() || bolt.options.is_on("plt");
    if binds_now || bolt.architecture() != Architecture::X86_64 {
        return None;
    }
    let mut entries = bolt.dynamic().plt_entries().enumerate();
    let (_, moved) =
        entries.find(|(index, it)| it.kind == RelocationKind::JumpSlot && it.index != *index)?;
    let detail = format!("the stub of `{}`", demangle(moved.symbol?.name));
    Some(PLT_ORDER.of_build(detail))
}

fn misplaced_write(bolt: &Bolt<'_>) -> Option<Problem> {
    let image = bolt.image;
    bolt.dynamic().packed().find_map(|entry| {
        let function = bolt.functions.starting_at(entry.addend);
        let is_written =
            function.is_some_and(|id| bolt.knows(id)) || bolt.is_secondary_entry(entry.addend);
        if !is_written || image.file_offset(entry.slot) == Some(entry.slot) {
            return None;
        }
        let is_hit = |it: &&Section<'_>| entry.slot.wrapping_sub(it.offset) < it.bytes.len() as u64;
        let victim = image.loaded_sections().iter().find(is_hit)?;
        let (slot, name) = (entry.slot, printable(victim.name));
        let address = victim.address + (slot - victim.offset);
        let detail = format!("the pointer at {slot:#x} is written to {address:#x}, in `{name}`");
        Some(RELR_DAMAGE.of_build(detail))
    })
}
