//! What allocations are called, and which of them a name selects.

use std::borrow::Cow;

use super::follow::Program;
use super::usage::{Site, Target};
use crate::symbols::names::{demangle, printable};

/// The name of an object as the symbols have it, and as it is shown. `function` is its family's.
pub(super) fn object_names(
    program: &Program<'_>,
    target: Target,
    site: &Site,
    function: u64,
) -> [String; 2] {
    let variable = || program.debug.name_of(&site.variable?);
    let (symbol, address, suffix) = if let Target::Global(position) = target {
        let global = program.globals.get(position);
        (
            global.name.or_else(variable).map(Cow::Borrowed),
            global.address,
            String::new(),
        )
    } else {
        let address = site.call.unwrap_or(function);
        let owner = program.context.function_containing(address);
        let start = owner.map_or(address, |owner| owner.address());
        let suffix = match target {
            Target::Heap(_) => format!("+{:#x}", address - start),
            Target::Local(_) => format!("::{}", printable(variable().unwrap_or(b"(unnamed)"))),
            _ => String::new(),
        };
        (owner.and_then(|owner| owner.name()), start, suffix)
    };
    let stems = symbol.map_or_else(
        || [(); 2].map(|()| format!("{address:#x}")),
        |name| [printable(&name).into_owned(), demangle(&name)],
    );
    stems.map(|stem| stem + &suffix)
}

/// Namespaces and the keyword may be left out of `wanted`.
pub(super) fn is_called(name: &str, wanted: &str) -> bool {
    let keywords = ["struct ", "class ", "union "];
    let bare = keywords
        .iter()
        .find_map(|keyword| wanted.strip_prefix(keyword));
    name.strip_suffix(bare.unwrap_or(wanted))
        .is_some_and(|outer| outer.is_empty() || outer.ends_with("::"))
}
