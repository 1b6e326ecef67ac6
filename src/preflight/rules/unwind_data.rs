//! Unwind entries that llvm-bolt cannot read, or does not write back whole.

use crate::binary::elf::Pointer;
use crate::bolt::model::{Bolt, UnwindFault, own_symbols};
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

pub(super) static UNPARSED: Rule = Rule {
    code: "unreadable-unwind-data",
    outcome: Outcome::Refuses,
    headline: "expected valid eh_frame section",
    cause: "one entry that LLVM cannot parse fails the whole section",
    help: "correct the entry, which `boltlite analyze` describes",
};

pub(super) static UNKNOWN_LETTER: Rule = Rule {
    code: "unknown-augmentation",
    outcome: Outcome::Aborts,
    headline: "failed to patch EH frame: unknown augmentation character",
    cause: "llvm-bolt copies the old `.eh_frame`, and knows only the letters `zPLRSB` in a CIE",
    help: "compile without `-fsanitize=memtag-stack`, which adds `G`",
};

pub(super) static UNSUPPORTED: Rule = Rule {
    code: "unsupported-unwind-rule",
    outcome: Outcome::Aborts,
    headline: "unable to fill CFI",
    cause: "llvm-bolt cannot rebuild `DW_CFA_val_offset` or `DW_CFA_AARCH64_negate_ra_state_with_pc`",
    help: "compile without the `+pc` of `-mbranch-protection`, and write no `.cfi_val_offset`",
};

pub(super) static UNBALANCED: Rule = Rule {
    code: "unbalanced-restore-state",
    outcome: Outcome::Crashes,
    headline: "llvm-bolt will crash on an unwind state that is restored but was never remembered",
    cause: "it takes for granted that each `restore_state` has its `remember_state`",
    help: "add the missing `.cfi_remember_state`",
};

pub(super) static NULL_TABLE: Rule = Rule {
    code: "null-exception-table",
    outcome: Outcome::Crashes,
    headline: "llvm-bolt may crash on a function that has no exception table",
    cause: "it follows a pc-relative pointer of zero, and reads unwind rules as call sites",
    help: "compile without `-fno-dwarf2-cfi-asm`",
};

pub(super) static INVENTED_TABLE: Rule = Rule {
    code: "invented-exception-table",
    outcome: Outcome::Breaks,
    headline: "an exception will end the program in a function that has no exception table",
    cause: "for a function that it leaves alone, llvm-bolt turns a pc-relative pointer of zero into one that leads somewhere",
    ..NULL_TABLE
};

pub(super) static LOST_KEY: Rule = Rule {
    code: "lost-signing-key",
    outcome: Outcome::Breaks,
    headline: "unwinding will crash in a function that signs its return address with key B",
    cause: "llvm-bolt leaves the letter `B` out of the CIEs that it writes, so the unwinder tries key A",
    help: "compile without the `+b-key` of `-mbranch-protection`",
};

pub(super) static LOST_LETTER: Rule = Rule {
    code: "lost-augmentation",
    outcome: Outcome::Works,
    headline: "a debugger or profiler may not unwind through some functions",
    cause: "llvm-bolt leaves `S` (a signal frame), `B` (the signing key) and an unusual register for the return address out of the CIEs that it writes",
    help: "add the functions to the skip list if backtraces through them matter",
};

/// What starts the unwinder, other than a function that has a landing pad.
const UNWINDERS: [&[u8]; 7] = [
    b"__cxa_throw",
    b"__cxa_rethrow",
    b"_Unwind_RaiseException",
    b"_Unwind_Backtrace",
    b"backtrace",
    b"pthread_exit",
    b"pthread_cancel",
];

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    use UnwindFault::*;
    let mut problems = Vec::from_iter(unparsed_record(bolt));
    let unwinds = std::cell::LazyCell::new(|| may_unwind(bolt));
    for &(address, fault) in &bolt.unwind_faults {
        let whole_file = |rule: &'static Rule| {
            (rule.of_file(Remedy::Rebuild))
                .with_detail(move |it| format!("the entry of `{}`", it.describe_address(address)))
        };
        let id = bolt.functions.starting_at(address);
        problems.push(match (fault, id.filter(|&id| bolt.has_cfg(id))) {
            (Unparsed, _) => whole_file(&UNPARSED),
            (UnknownLetter, _) => whole_file(&UNKNOWN_LETTER),
            // Skipping is no remedy for either, since it is what brings the second about.
            (NullTable { is_empty: false }, Some(_)) => whole_file(&NULL_TABLE),
            (NullTable { .. }, _) if keeps_entry(bolt, address) => whole_file(&INVENTED_TABLE),
            (NullTable { .. }, _) | (_, None) => continue,
            (Unsupported, Some(id)) => UNSUPPORTED.of_named(id),
            (Unbalanced, Some(id)) => UNBALANCED.of_named(id),
            (LosesLetter(_) | LosesReturnRegister, Some(id)) if !bolt.emits(id) => continue,
            (LosesLetter(b'B'), Some(id)) if *unwinds => LOST_KEY.of_named(id),
            (LosesLetter(_) | LosesReturnRegister, Some(id)) => LOST_LETTER.of_named(id),
        });
    }
    problems
}

fn unparsed_record(bolt: &Bolt<'_>) -> Option<Problem> {
    let (unwind, section) = (&bolt.program.unwind, bolt.image.section(".eh_frame")?);
    // A zero length is a terminator to LLVM too, and it never reads `.eh_frame_hdr`.
    let is_record = |at| section.contains(at) && bolt.image.integer(at, 4) != Some(0);
    let damage = unwind.damage.iter().find(|it| is_record(it.address))?;
    let detail = format!("the record at {:#x}: {}", damage.address, damage.cause);
    unwind.has_lost_entries.then(|| UNPARSED.of_build(detail))
}

/// Whether an exception can pass through the function, and may find a copy of its old entry.
fn keeps_entry(bolt: &Bolt<'_>, start: u64) -> bool {
    bolt.functions.starting_at(start).is_some_and(|id| {
        (!bolt.emits(id) || bolt.is_lite())
            && (bolt.program.scan_of(id).records.iter()).any(|it| it.kind.is_call())
    })
}

/// Whether the program itself may unwind its stack. A library's callers always may.
pub(super) fn may_unwind(bolt: &Bolt<'_>) -> bool {
    let image = bolt.image;
    let is_unwinder = |name: &[u8]| UNWINDERS.contains(&name);
    let is_import = |(_, it)| matches!(it, Pointer::Symbol { name, .. } if is_unwinder(name));
    let is_library = image.is_position_independent && image.section(".interp").is_none();
    is_library
        || bolt.program.unwind.fdes.iter().any(|fde| fde.lsda != 0)
        || image.relocated_pointers().any(is_import)
        || own_symbols(image).iter().any(|it| is_unwinder(it.name))
}
