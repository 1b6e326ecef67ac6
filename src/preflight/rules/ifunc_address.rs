//! The address of an IFUNC is that of its stub in the PLT. The relocation that the linker keeps
//! still names the symbol, whose value is the resolver, and llvm-bolt believes the relocation.

use goblin::elf::reloc as r;
use goblin::elf::sym::STT_GNU_IFUNC;

use crate::analysis::context::BinaryContext;
use crate::binary::elf::{Symbol, SymbolKind};
use crate::bolt::model::{Bolt, own_symbols, static_relocations};
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};
use crate::support::sorted::run_of;

const ADDRESSES: [u32; 7] = [
    r::R_X86_64_64,
    r::R_X86_64_32,
    r::R_X86_64_32S,
    r::R_X86_64_PC32,
    r::R_AARCH64_ABS64,
    r::R_AARCH64_ADR_PREL_LO21,
    r::R_AARCH64_ADD_ABS_LO12_NC,
];

pub(super) static RULE: Rule = Rule {
    code: "ifunc-address",
    outcome: Outcome::Breaks,
    headline: "a pointer to an IFUNC will lead to its resolver",
    cause: "the linker used a stub of the PLT, and llvm-bolt puts the symbol's own value in its place",
    help: "link with lld, or take the address of a wrapper function",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let (image, functions) = (bolt.image, bolt.functions);
    let is_resolver = |it: &Symbol<'_>| it.kind == SymbolKind::Resolver;
    if !bolt.has_relocations || !own_symbols(image).iter().any(is_resolver) {
        return Vec::new();
    }
    let relocations = static_relocations(image, |_, r_type| ADDRESSES.contains(&r_type));
    let to_ifuncs = relocations
        .iter()
        .filter(|it| it.is_to_code && it.symbol.st_type() == STT_GNU_IFUNC);
    let problems = to_ifuncs.filter_map(|relocation| {
        let site = relocation.site;
        let resolver = functions.starting_at(relocation.symbol.st_value)?;
        let describe = move |context: &BinaryContext<'_>| {
            let name = context.function(resolver).display_name();
            let place = context.describe_address(site);
            format!("`{place}` takes the address of `{name}`")
        };
        let Some(user) = functions.containing(site) else {
            let is_bound_later = !run_of(&bolt.dynamic().read, |it| it.slot, site).is_empty();
            return (!is_bound_later).then(|| RULE.of_file(Remedy::Rebuild).with_detail(describe));
        };
        // Old assemblers give calls the same type of relocation.
        let is_transfer = bolt.program.sites(user).any(|(start, it)| {
            (start..start + u64::from(it.size)).contains(&site)
                && (it.kind.is_call() || it.kind.ends_block())
        });
        // Even in a function that it skips, llvm-bolt updates references to those that move.
        (!is_transfer && (bolt.moves(user) || bolt.moves(resolver))).then(|| Problem {
            also_skipped: vec![resolver],
            ..RULE.of_function(user, describe)
        })
    });
    problems.collect()
}
