//! llvm-bolt looks up the new value of every dynamic relocation that names no symbol, and knows
//! only the entries of a function. It makes entries of what `.rela.dyn` aims at, but not of what
//! RELR does, nor inside a function that has no size, nor of an offset that only looks like code.

use crate::analysis::context::BinaryContext;
use crate::binary::elf::{DynamicRelocation, RelocationKind};
use crate::bolt::model::Bolt;
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

pub(super) static RULE: Rule = Rule {
    code: "unmapped-address",
    outcome: Outcome::Aborts,
    headline: "unable to get new address for a dynamic relocation",
    cause: "llvm-bolt finds the new address only of a function's entries, and this relocation leads elsewhere in one",
    help: "link without `-z pack-relative-relocs`, and compile with `-fPIC` and without `-fpatchable-function-entry`",
};

pub(super) static THREAD_LOCAL: Rule = Rule {
    code: "moved-tls-offset",
    outcome: Outcome::Breaks,
    headline: "the offset of a thread-local variable will be changed",
    cause: "the offset equals the address of a function, so llvm-bolt updates it as one",
    help: "link with `-Wl,-Ttext-segment=` or `-Wl,--image-base=` set above the size of the thread-local data",
};

pub(super) static IN_ISLAND: Rule = Rule {
    code: "pointer-to-island",
    outcome: Outcome::Refuses,
    headline: "referenced address is in constant island",
    cause: "llvm-bolt does not let a dynamic relocation lead to data inside an AArch64 function",
    help: "move the data to `.rodata`",
};

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    if !bolt.has_relocations && !bolt.has_entry_in_data() {
        return Vec::new();
    }
    let mut problems = Vec::new();
    for relocation in &bolt.dynamic().read {
        if relocation.symbol.is_none() {
            problems.extend(check_addend(bolt, relocation));
        }
        // The slots of an AArch64 function's own data are looked after.
        if !bolt.program.scanner.is_data(relocation.slot) {
            problems.extend(check(bolt, relocation.slot, relocation.slot));
        }
    }
    problems
}

fn check_addend(bolt: &Bolt<'_>, relocation: &DynamicRelocation<'_>) -> Option<Problem> {
    let (slot, addend) = (relocation.slot, relocation.addend);
    let id = bolt.function_containing(addend)?;
    let describe = move |context: &BinaryContext<'_>| {
        let place = context.describe_address(addend);
        format!("the slot at {slot:#x} holds `{place}`")
    };
    if bolt.program.scanner.is_data(addend) {
        let is_refused = bolt.is_secondary_entry(addend);
        return is_refused.then(|| IN_ISLAND.of_file(Remedy::Rebuild).with_detail(describe));
    }
    check(bolt, slot, addend).or_else(|| {
        let is_changed = relocation.kind == RelocationKind::ThreadLocal && bolt.moves(id);
        is_changed.then(|| THREAD_LOCAL.of_function(id, describe))
    })
}

fn check(bolt: &Bolt<'_>, slot: u64, address: u64) -> Option<Problem> {
    let id = bolt.function_containing(address)?;
    let start = bolt.functions[id].address;
    (start != address && bolt.moves(id) && !bolt.is_secondary_entry(address)).then(|| {
        RULE.of_function(id, move |context| {
            let (name, offset) = (context.function(id).display_name(), address - start);
            format!("the relocation at {slot:#x} needs `{name}+{offset:#x}`")
        })
    })
}
