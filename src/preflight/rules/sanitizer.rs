//! llvm-bolt refuses a file whose `.symtab` defines or imports the mark of an instrumented build.

use memchr::memmem;
use rayon::prelude::*;

use crate::binary::elf::{Image, Pointer, Section};
use crate::bolt::model::own_symbols;
use crate::preflight::problem::{Outcome, Problem, Remedy, Rule};

pub(super) static RULE: Rule = Rule {
    code: "sanitizer",
    outcome: Outcome::Refuses,
    headline: "the file was built with sanitizer or coverage support",
    cause: "it has an `__asan_init` or `__llvm_coverage_mapping` symbol",
    help: "build without `-fsanitize=address` and `-fcoverage-mapping`",
};

const MARKS: [&[u8]; 2] = [b"__asan_init", b"__llvm_coverage_mapping"];

pub(super) fn find(image: &Image<'_>) -> Option<Problem> {
    let is_mark = |name: &[u8]| MARKS.iter().any(|mark| name.starts_with(mark));
    let is_import = |(_, pointer)| matches!(pointer, Pointer::Symbol { name, .. } if is_mark(name));
    // Searching the names at once is far cheaper than reading one for each relocation.
    let may_import = |names: &Section<'_>| {
        MARKS
            .iter()
            .any(|it| memmem::find(names.bytes, it).is_some())
    };
    let is_marked = !own_symbols(image).is_empty()
        && (image.symbols.par_iter().any(|symbol| is_mark(symbol.name))
            || image.section(".dynstr").is_none_or(may_import)
                && image.relocated_pointers().any(is_import));
    is_marked.then(|| RULE.of_file(Remedy::Rebuild))
}
