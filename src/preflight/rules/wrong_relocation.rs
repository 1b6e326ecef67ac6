//! The relocations that the linker keeps may say something other than what it wrote.

use goblin::elf::reloc as r;
use goblin::elf::sym::STT_SECTION;

use crate::binary::elf::{Architecture, Symbol, SymbolKind};
use crate::bolt::model::{Bolt, own_symbols, static_relocations};
use crate::preflight::problem::{Outcome, Problem, Rule};
use crate::support::sorted::distinct;
use crate::symbols::names::printable;

pub(super) static DISPLACED: Rule = Rule {
    code: "displaced-section-symbol",
    outcome: Outcome::Breaks,
    headline: "pointers to code will be wrong, if llvm-bolt finishes at all",
    cause: "when lld patches erratum 843419, the relocations that it keeps count from the patch in place of the section",
    help: "link with GNU ld, or without `--fix-cortex-a53-843419`, which GCC's `-mno-fix-cortex-a53-843419` turns off",
};

pub(super) static MISPLACED: Rule = Rule {
    code: "misplaced-relocation",
    outcome: Outcome::Breaks,
    headline: "llvm-bolt will change instructions that refer to nothing",
    cause: "gold keeps wrong places for the relocations of an input section that it gave stubs",
    help: "link with GNU ld",
};

pub(super) static END_OF_DATA: Rule = Rule {
    code: "moved-end-of-data",
    outcome: Outcome::Breaks,
    headline: "the symbol that ends a section of data will move with the function that follows it",
    cause: "llvm-bolt takes every reference to a function's address for one to the function",
    help: "link with `-Wl,-z,separate-code` (GNU ld, lld), which leaves a gap before the code",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if !bolt.has_relocations {
        return Vec::new();
    }
    let mut problems = Vec::from_iter(ends_of_data(bolt));
    // On x86-64 llvm-bolt reads the value at the site, and so is not misled.
    if bolt.architecture() == Architecture::AArch64 {
        problems.extend(displaced(bolt).into_iter().chain(misplaced(bolt)));
    }
    problems
}

fn displaced(bolt: &Bolt<'_>) -> Option<Problem> {
    let image = bolt.image;
    // Branches are decoded, and the loader overwrites a slot whose relocation has an addend.
    let branches = [
        r::R_AARCH64_CALL26,
        r::R_AARCH64_JUMP26,
        r::R_AARCH64_CONDBR19,
        r::R_AARCH64_TSTBR14,
    ];
    let dynamic = bolt.dynamic();
    let overwritten = distinct(dynamic.explicit().chain(&dynamic.unread).map(|it| it.slot));
    let pointers = static_relocations(image, |_, r_type| !branches.contains(&r_type));
    let wrong = pointers.iter().find(|it| {
        it.is_to_code
            && it.symbol.st_type() == STT_SECTION
            && it.symbol.st_value != image.sections[it.symbol.st_shndx].address
            && overwritten.binary_search(&it.site).is_err()
    })?;
    let (site, value) = (wrong.site, wrong.value());
    Some(DISPLACED.of_build(format!("the relocation at {site:#x} gives {value:#x}")))
}

/// The first relocation of a page that is on an instruction which cannot name one.
fn misplaced(bolt: &Bolt<'_>) -> Option<Problem> {
    let image = bolt.image;
    let pages = static_relocations(image, |_, r_type| r_type == r::R_AARCH64_ADR_PREL_PG_HI21);
    // Linkers may relax `adrp` to `nop`.
    let mut sites = pages.iter().map(|it| it.site);
    let site = sites.find(|&it| !bolt.sets_page(it) && !bolt.is_nop(it))?;
    let text = bolt.program.instruction_text(site);
    let place = bolt.context.describe_address(site);
    let detail = format!("`{text}` at `{place}` has the relocation of a page");
    Some(MISPLACED.of_build(detail))
}

/// gold puts `_init` of a static program right after the relocations that start-up code applies.
fn ends_of_data(bolt: &Bolt<'_>) -> impl Iterator<Item = Problem> {
    let (image, functions) = (bolt.image, bolt.functions);
    let data = image.loaded_sections().iter().filter(|it| !it.is_code());
    data.filter_map(move |section| {
        let id = functions
            .starting_at(section.end())
            .filter(|&id| bolt.moves(id))?;
        let is_end = |it: &&Symbol<'_>| {
            let is_bound = it.name.ends_with(b"_end") || it.name.starts_with(b"__stop_");
            it.address == section.end() && it.kind == SymbolKind::Untyped && is_bound
        };
        let name = printable(own_symbols(image).iter().find(is_end)?.name).into_owned();
        Some(END_OF_DATA.of_function(id, move |context| {
            format!("`{name}` is at `{}`", context.function(id).display_name())
        }))
    })
}
