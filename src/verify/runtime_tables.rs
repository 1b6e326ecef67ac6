//! Language runtimes that look up their own code by offset, in tables that no rewriter updates.

use super::files::Files;
use super::finding::{Code, Finding, Pair};

/// The end of a section's name, and whose tables it shows the file to have.
const SECTIONS: [(&str, &str); 3] = [
    (".gopclntab", "Go's tables"),
    (".go.buildinfo", "Go's tables"),
    (".llvm_stackmaps", "LLVM's stack maps"),
];

/// V8 describes only its own built-in functions, which lie in one piece.
const V8_BUILTIN_PREFIX: &[u8] = b"Builtins_";
const V8_TABLES: &[u8] = b"v8_Default_embedded_blob_data_";

/// `moved` has an instruction of each family that is not where it was.
pub(super) fn stale(files: &Files<'_>, mut moved: impl Iterator<Item = Pair>) -> Option<Finding> {
    let (image, functions) = (files.original.image, &files.program.functions);
    let has_section =
        |end: &str| (image.sections.iter()).any(|it| it.name.ends_with(end.as_bytes()));
    let is_builtin = |at: &Pair| {
        let id = functions.containing(at.original);
        let symbols = id.map_or(&[][..], |id| functions.symbols(id));
        symbols
            .iter()
            .any(|it| it.name.starts_with(V8_BUILTIN_PREFIX))
    };
    let (at, tables) = match SECTIONS.iter().find(|it| has_section(it.0)) {
        Some((_, tables)) => (moved.next()?, *tables),
        None if image.symbols.iter().any(|it| it.name == V8_TABLES) => {
            (moved.find(is_builtin)?, "V8's tables")
        }
        None => return None,
    };
    let cause = format!("code has moved, and {tables} still describe its old layout");
    Some(files.at_instructions(Code::UnprovedMetadata, at, cause))
}
