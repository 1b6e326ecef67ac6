//! `boltlite show`

use std::io::Write;
use std::path::PathBuf;

use clap::Args;

use super::input::DebugOptions;
use super::select::select;
use super::{Session, Status};
use crate::report::listing;
use crate::support::sorted::distinct;

/// Past this, the listings would bury the list of namesakes.
const MAX_FAMILIES: usize = 3;

/// List a function with all of its fragments, jump tables, landing pads and findings
#[derive(Args)]
#[command(
    after_help = "Examples:\n  boltlite show ./app Parser::parse\n  boltlite show ./app 0x401136"
)]
pub(super) struct Arguments {
    /// The executable or shared object
    #[arg(value_name = "BIN")]
    binary: PathBuf,
    /// A function or fragment: its name, mangled or not, or any address in it
    #[arg(value_name = "NAME|0xADDRESS")]
    function: String,
    #[command(flatten)]
    debug: DebugOptions,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let binary = arguments.debug.open(&arguments.binary)?;
    let context = session.analyze(&binary)?;
    let selected = session.time("look up", || select(&context, &arguments.function))?;
    let leaders = distinct(selected.iter().map(|&id| context.relations().leader(id)));
    let print = || {
        session.print_styled(|out| {
            if leaders.len() > 1 {
                listing::write_namesakes(out, &context, &selected)?;
            }
            for &leader in leaders.iter().filter(|_| leaders.len() <= MAX_FAMILIES) {
                if leaders.len() > 1 {
                    writeln!(out)?;
                }
                listing::write(out, &context, leader)?;
            }
            Ok(())
        })
    };
    session.time("report", print)?;
    Ok(Status::Done)
}
