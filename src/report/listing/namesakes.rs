//! Functions that share a name, listed so that the user can pick one.

use std::io::{self, Write};

use super::write_row;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::report::text::{BOLD, DIM, counted};
use crate::symbols::names;

pub(crate) fn write_namesakes(
    out: &mut impl Write,
    context: &BinaryContext<'_>,
    namesakes: &[FunctionId],
) -> io::Result<()> {
    let count = counted(namesakes.len() as u64, "function");
    writeln!(
        out,
        "{BOLD}{count} have this name{BOLD:#}; give an address to pick one"
    )?;
    let last = namesakes
        .last()
        .map_or(0, |&id| context.function(id).address());
    for &id in namesakes {
        let function = context.function(id);
        write_row(out, function, format!("{last:#x}").len())?;
        write!(out, "{}", function.display_name())?;
        let file = context
            .program()
            .functions
            .symbols(id)
            .first()
            .and_then(|symbol| symbol.file);
        let file = file.and_then(|file| context.program().image.symbols.get(file as usize));
        match file.filter(|file| !file.name.is_empty()) {
            Some(file) => writeln!(out, "  {DIM}({}){DIM:#}", names::printable(file.name))?,
            None => writeln!(out)?,
        }
    }
    Ok(())
}
