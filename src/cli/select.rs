//! Finding the function or the data that the user means.

use std::ops::Range;

use anyhow::{anyhow, ensure};

use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::analysis::lookup;
use crate::binary::elf::Symbol;

/// The functions that `query`, a name or an address, stands for. There is at least one.
pub(super) fn select(context: &BinaryContext<'_>, query: &str) -> anyhow::Result<Vec<FunctionId>> {
    ensure!(!query.is_empty(), "the function's name is empty");
    let functions = context.functions_named(query);
    if functions.is_empty() {
        return Err(miss(context, query, "function"));
    }
    Ok(functions.into_iter().map(Function::id).collect())
}

/// The bytes of the functions, or else of the data objects, that `query` stands for.
pub(super) fn select_spans(
    context: &BinaryContext<'_>,
    query: &str,
) -> anyhow::Result<Vec<Range<u64>>> {
    ensure!(!query.is_empty(), "the name is empty");
    let span = |address: u64, size: u64| address..address.saturating_add(size.max(1));
    let of_object = |object: &Symbol<'_>| span(object.address, object.size);
    let functions = context.functions_named(query).into_iter();
    let mut spans: Vec<_> = functions.map(|it| span(it.address(), it.size())).collect();
    let is_exact = |object: &Symbol<'_>| object.name == query.as_bytes();
    if let Some(address) = lookup::written_address(query).filter(|_| spans.is_empty()) {
        let holder = context
            .objects()
            .map(of_object)
            .find(|it| it.contains(&address));
        spans.push(holder.unwrap_or(span(address, 1)));
    } else if spans.is_empty() || context.objects().any(is_exact) {
        // An object's own symbol beats a function whose path only ends so.
        spans.retain(|it| {
            let function = context.function_containing(it.start);
            function.and_then(Function::name).as_deref() == Some(query.as_bytes())
        });
        spans.extend(context.objects_named(query).into_iter().map(of_object));
    }
    if spans.is_empty() {
        return Err(miss(context, query, "function or object"));
    }
    Ok(spans)
}

fn miss(context: &BinaryContext<'_>, query: &str, wanted: &str) -> anyhow::Error {
    let file = context.binary().path().display();
    if let Some(address) = lookup::written_address(query) {
        return anyhow!("{file}: no {wanted} is at {address:#x}");
    }
    let program = context.program();
    let similar = lookup::similar_names(&program.functions, lookup::without_decoration(query));
    let advice = if !context.objects_named(query).is_empty() {
        "\nhelp: it is data; `boltlite refs` lists what refers to it".to_owned()
    } else if !similar.is_empty() {
        format!("\nhelp: did you mean\n  {}", similar.join("\n  "))
    } else if program.image.symbols.is_empty() {
        "\nhelp: the file is stripped; give an address, or --debug-file".to_owned()
    } else {
        String::new()
    };
    anyhow!("{file}: no {wanted} is named `{query}`{advice}")
}
