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
    let last = namesakes.last().map(|&id| context.function(id).address());
    let (program, width) = (context.program(), format!("{:#x}", last.unwrap_or(0)).len());
    for &id in namesakes {
        let function = context.function(id);
        write_row(out, function, width)?;
        write!(out, "{}", function.display_name())?;
        let symbol = program.functions.symbols(id).first();
        let file = symbol.and_then(|it| program.image.symbols.get(it.file? as usize));
        match file.filter(|file| !file.name.is_empty()) {
            Some(file) => writeln!(out, "  {DIM}({}){DIM:#}", names::printable(file.name))?,
            None => writeln!(out)?,
        }
    }
    Ok(())
}
