//! Finding the function that the user means.

use anyhow::{Context, ensure};

use crate::analysis::context::{BinaryContext, Function};
use crate::analysis::functions::FunctionId;
use crate::analysis::lookup;
use crate::symbols::names::FunctionKind;

/// The functions that `query`, a name or a `0x` address, stands for. There is at least one.
pub(super) fn select(context: &BinaryContext<'_>, query: &str) -> anyhow::Result<Vec<FunctionId>> {
    let file = context.binary().path().display();
    let at = |address: u64| {
        let function = context.function_containing(address);
        let function = function.with_context(|| format!("{file}: no function is at {address:#x}"));
        Ok(vec![function?.id()])
    };
    let hex = |prefix| u64::from_str_radix(query.strip_prefix(prefix)?, 16).ok();
    if let Some(address) = hex("0x").or_else(|| hex("0X")) {
        return at(address);
    }
    ensure!(!query.is_empty(), "the function's name is empty");
    let bare = without_decoration(query);
    for name in std::iter::once(query).chain((bare != query).then_some(bare)) {
        let named = context.functions_named(name);
        if !named.is_empty() {
            return Ok(named.into_iter().map(|function| function.id()).collect());
        }
    }
    if bare.ends_with("@plt") {
        let is_named = |it: &Function<'_>| {
            it.kind() == FunctionKind::Plt
                && (it.name().as_deref() == Some(bare.as_bytes()) || it.display_name() == bare)
        };
        let stubs: Vec<_> = context
            .functions()
            .filter(is_named)
            .map(Function::id)
            .collect();
        if !stubs.is_empty() {
            return Ok(stubs);
        }
    }
    if let Some(address) = hex("fn_") {
        return at(address);
    }
    let partial = lookup::by_path_end(&context.program().functions, bare);
    ensure!(
        !partial.is_empty(),
        "{file}: no function is named `{query}`{}",
        advice(context, bare)
    );
    Ok(partial)
}

/// `f` of `f+0x12`, as findings write it, and of `f/1(*2)` or `f/a.c/1`, as BOLT does.
fn without_decoration(query: &str) -> &str {
    let cut = |text, mark, is_rest: fn(&str) -> bool| match str::rsplit_once(text, mark) {
        Some((name, rest)) if !name.is_empty() && is_rest(rest) => name,
        _ => text,
    };
    let name = cut(query, "+0x", |rest| u64::from_str_radix(rest, 16).is_ok());
    let name = cut(name, "(*", |rest| {
        rest.trim_end_matches(')').parse::<u32>().is_ok()
    });
    match cut(name, "/", |rest| rest.parse::<u32>().is_ok()) {
        local if local != name => local.split('/').next().unwrap_or(local),
        _ => name,
    }
}

fn advice(context: &BinaryContext<'_>, query: &str) -> String {
    let similar = lookup::similar_names(&context.program().functions, query);
    let as_address = u64::from_str_radix(query, 16).ok();
    if as_address.is_some_and(|address| context.function_containing(address).is_some()) {
        format!("\nhelp: for the function at that address, write 0x{query}")
    } else if !similar.is_empty() {
        format!("\nhelp: did you mean\n  {}", similar.join("\n  "))
    } else if context.program().image.symbols.is_empty() {
        "\nhelp: the file is stripped; give an address, or --debug-file".to_owned()
    } else {
        String::new()
    }
}
