//! Options that need something of the file, or of each other.

use goblin::elf::dynamic as dt;
use goblin::elf::program_header::PT_GNU_STACK;
use goblin::elf::section_header::SHF_COMPRESSED;

use crate::arch::InstructionKind::{Address, Branch, Call, Jump};
use crate::binary::elf::{Architecture, DynamicRelocation, Image, RelocationKind, Section};
use crate::bolt::model::{Bolt, is_static};
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

pub(super) static NEEDS_RELOCATIONS: Rule = Rule {
    code: "needs-relocations",
    outcome: Outcome::Refuses,
    headline: "an option works only with relocations",
    cause: "without `.rela.text`, llvm-bolt cannot move a function",
    help: "link with `-Wl,--emit-relocs`",
};

pub(super) static CONFLICT: Rule = Rule {
    code: "conflicting-options",
    outcome: Outcome::Refuses,
    headline: "an option does not go with another, or with this architecture",
    cause: "llvm-bolt has no way to do both",
    help: "change the options",
};

pub(super) static NO_EXIT_HOOK: Rule = Rule {
    code: "no-exit-hook",
    outcome: Outcome::Refuses,
    headline: "instrumentation has no way to write the profile at exit",
    cause: "it hooks `DT_FINI` or `DT_FINI_ARRAY`, which a static program lacks",
    help: "pass `--instrumentation-sleep-time=N`, which writes the profile every N seconds",
};

pub(super) static NOT_INSTRUMENTABLE: Rule = Rule {
    code: "not-instrumentable",
    outcome: Outcome::Refuses,
    headline: "this file cannot be instrumented",
    cause: "llvm-bolt starts its counters from the entry point or an initialiser, and writes no BTI pads",
    help: "sample the program with `perf record` instead",
};

pub(super) static NO_GNU_STACK: Rule = Rule {
    code: "no-gnu-stack",
    outcome: Outcome::Aborts,
    headline: "could not find PT_GNU_STACK program header to modify",
    cause: "`--use-gnu-stack` puts the new segment in that header's place",
    help: "link with `-Wl,-z,noexecstack`, or leave out the option",
};

pub(super) static NO_FLAGS: Rule = Rule {
    code: "no-dynamic-flags",
    outcome: Outcome::Aborts,
    headline: "output binary requires immediate relocation processing",
    cause: "`--plt` needs eager binding, and the file has neither `DT_FLAGS` nor `DT_FLAGS_1` to ask for it in",
    help: "link with `-Wl,-z,now`, or leave out the option",
};

pub(super) static COMPRESSED: Rule = Rule {
    code: "compressed-debug-info",
    outcome: Outcome::Breaks,
    headline: "the debug information will be unreadable",
    cause: "`--update-debug-sections` writes plain DWARF into sections that stay marked as compressed",
    help: "run `llvm-objcopy --decompress-debug-sections` first, or build without `-gz`",
};

pub(super) static WHOLE_FILE: Rule = Rule {
    code: "cannot-process-all",
    outcome: Outcome::Aborts,
    headline: "an option makes llvm-bolt process all code, and some cannot be",
    cause: "`--strict` and `--use-old-text` allow no reference to code that is in no function",
    help: "give the code a symbol with a size, move data to `.rodata`, or leave out the option",
};

const APPEND_PID: &str = "instrumentation-file-append-pid";

pub(super) fn find(bolt: &Bolt<'_>) -> Vec<Problem> {
    let (image, options) = (bolt.image, bolt.options);
    let mut problems = conflicts(bolt);
    let mut check = |fails: bool, rule: &'static Rule, name| {
        problems.extend((fails && options.is_on(name)).then(|| rule.of_option(name)));
    };
    let lacks_relocations = !bolt.has_relocations;
    check(lacks_relocations, &NEEDS_RELOCATIONS, "relocs");
    check(lacks_relocations, &NEEDS_RELOCATIONS, "reorder-functions");
    let is_safe = options.value("icf") == Some(b"safe");
    check(lacks_relocations && is_safe, &NEEDS_RELOCATIONS, "icf");
    let has_stack_header = image.segments.iter().any(|it| it.kind == PT_GNU_STACK);
    check(!has_stack_header, &NO_GNU_STACK, "use-gnu-stack");
    let is_stub = |it: &DynamicRelocation<'_>| it.kind == RelocationKind::JumpSlot;
    if options.is_on("plt")
        && !has_any(image, [dt::DT_FLAGS, dt::DT_FLAGS_1])
        && bolt.dynamic().plt_entries().any(is_stub)
    {
        problems.push(NO_FLAGS.of_option("plt"));
    }
    let is_compressed =
        |it: &Section<'_>| it.name.starts_with(b".debug_") && it.has(SHF_COMPRESSED);
    if options.is_on("update-debug-sections") && image.sections.iter().any(is_compressed) {
        problems.push(Problem {
            objcopy_option: Some("--decompress-debug-sections"),
            ..COMPRESSED.of_file(Remedy::Objcopy)
        });
    }
    if options.is_on("instrument") {
        problems.extend(instrumentation(bolt));
    }
    if bolt.processes_all() {
        problems.extend(unmarked_code(bolt));
    }
    problems
}

fn has_any(image: &Image<'_>, tags: [u64; 2]) -> bool {
    tags.iter().any(|&it| image.dynamic_value(it).is_some())
}

fn conflicts(bolt: &Bolt<'_>) -> Vec<Problem> {
    let options = bolt.options;
    let is_arm = bolt.architecture() == Architecture::AArch64;

    // The first of each pair is left out.
    let pairs = [
        ("use-gnu-stack", "instrument"),
        ("hot-text", "hugify"),
        (APPEND_PID, "instrumentation-sleep-time"),
        (APPEND_PID, "instrumentation-wait-forks"),
        ("lite", if bolt.has_relocations { "strict" } else { "" }),
    ];
    let mut problems = Vec::new();
    for (first, second) in pairs {
        if options.is_on(first) && options.is_on(second) {
            let detail = format!("`--{first}` with `--{second}`");
            problems.push(CONFLICT.of_option(first).with_text(detail));
        }
    }
    if options.skips_functions() && options.chooses_functions() {
        problems.push(CONFLICT.of_build("`--skip-funcs` with `--funcs`"));
    }
    if is_arm && options.is_on("frame-opt") {
        let detail = "`--frame-opt` on AArch64";
        problems.push(CONFLICT.of_option("frame-opt").with_text(detail));
    }
    if is_arm
        && options.value("split-strategy") == Some(b"cdsplit")
        && !options.is_on("compact-code-model")
    {
        let detail = "`--split-strategy=cdsplit` on AArch64, without `--compact-code-model`";
        problems.push(Problem {
            added_option: Some("--compact-code-model"),
            ..CONFLICT.of_file(Remedy::Options).with_text(detail)
        });
    }
    problems
}

fn instrumentation(bolt: &Bolt<'_>) -> Option<Problem> {
    let image = bolt.image;

    let is_program = is_static(image) || image.has_interpreter();
    if !bolt.has_relocations {
        Some(NEEDS_RELOCATIONS.of_build("`--instrument`"))
    } else if !is_program && !has_any(image, [dt::DT_INIT, dt::DT_INIT_ARRAY]) {
        Some(NOT_INSTRUMENTABLE.of_build("it has neither `DT_INIT` nor `DT_INIT_ARRAY`"))
    } else if uses_bti(image) {
        Some(NOT_INSTRUMENTABLE.of_build("it is marked as using BTI"))
    } else if has_any(image, [dt::DT_FINI, dt::DT_FINI_ARRAY])
        || bolt.options.is_on("instrumentation-sleep-time")
    {
        None
    } else {
        Some(Problem {
            dropped_option: Some(APPEND_PID),
            added_option: Some("--instrumentation-sleep-time=1"),
            ..NO_EXIT_HOOK.of_file(Remedy::Options)
        })
    }
}

/// Whether the file's `GNU_PROPERTY_AARCH64_FEATURE_1_AND` has the bit for BTI.
fn uses_bti(image: &Image<'_>) -> bool {
    // Properties follow the note's 16 bytes of header: a type, a size, and here 4 bytes of bits.
    let note = image
        .section(".note.gnu.property")
        .map_or(&[][..], |it| it.bytes);
    let is_bti = |it: &[u8; 16]| it[..4] == 0xc000_0000_u32.to_le_bytes() && it[8] & 1 != 0;
    image.architecture == Architecture::AArch64 && note.as_chunks().0.iter().skip(1).any(is_bti)
}

/// The first reference to code that no function holds.
fn unmarked_code(bolt: &Bolt<'_>) -> Option<Problem> {
    let is_unmarked = |target: u64| {
        let section = bolt.image.section_at(target);
        section.is_some_and(|it| it.is_code() && !it.is_plt())
            && bolt.function_containing(target).is_none()
            && !bolt.program.scanner.is_data(target)
    };
    let found = bolt.find_in_functions(|id| {
        let mut sites = bolt.knows(id).then(|| bolt.program.sites(id))?;
        sites.find(|(_, it)| match it.kind {
            // A branch to the function's own end stands for a case that cannot happen.
            Branch | Jump | Call => it.target != bolt.functions[id].end() && is_unmarked(it.target),
            kind => kind == Address && is_unmarked(it.target),
        })
    });
    let &(site, record) = found.first()?;
    let option = match bolt.options.is_on("strict") {
        true => "strict",
        false => "use-old-text",
    };
    let place = bolt.context.describe_address(site);
    let detail = format!(
        "`{place}` refers to {:#x}, under `--{option}`",
        record.target
    );
    Some(WHOLE_FILE.of_option(option).with_text(detail))
}
