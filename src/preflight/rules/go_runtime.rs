//! Go's runtime walks stacks, for its collector and to grow them, with a table of its own that
//! describes every instruction by its distance from the start of the code.

use crate::binary::elf::Image;
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

pub(super) static RULE: Rule = Rule {
    code: "go-runtime",
    outcome: Outcome::Breaks,
    headline: "the Go runtime will no longer understand its own code",
    cause: "llvm-bolt does not update `pclntab`, which gives each instruction's frame size and live pointers",
    help: "use `go build -pgo` instead, and keep C or C++ code that needs llvm-bolt in a library of its own",
};

pub(super) fn find(image: &Image<'_>) -> Option<Problem> {
    // An external linker may merge the table into another section, but keeps the build's notes.
    let marks: [&[u8]; 3] = [b".gopclntab", b".go.buildinfo", b".note.go.buildid"];
    let is_go = (image.sections.iter()).any(|it| marks.iter().any(|mark| it.name.ends_with(mark)));
    is_go.then(|| RULE.of_file(Remedy::Rebuild))
}
