//! `boltlite show`

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::input::DebugOptions;
use super::profile::ProfileOptions;
use super::select::select;
use super::{Session, Status};
use crate::arch;
use crate::report::fragment_graph::model::leaders_of;
use crate::report::listing;

/// Past this, the listings would bury the list of namesakes.
const MAX_FAMILIES: usize = 3;

/// List a function with all of its fragments, jump tables, landing pads and findings
#[derive(Args)]
#[command(
    after_help = "Examples:\n  boltlite show ./app Parser::parse\n  boltlite show ./app 0x401136 --source --profile perf.data"
)]
pub(super) struct Arguments {
    /// The executable or shared object
    #[arg(value_name = "BIN")]
    binary: PathBuf,
    /// A function or fragment: its name, mangled or not, or any address in it
    #[arg(value_name = "NAME|0xADDRESS")]
    function: String,
    /// Put each source line before its instructions; needs DWARF
    #[arg(long)]
    source: bool,
    /// Give the bytes of each instruction
    #[arg(long)]
    bytes: bool,
    /// The assembly syntax for x86-64
    #[arg(long, default_value = "att")]
    syntax: Syntax,
    #[command(flatten)]
    profile: ProfileOptions,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Syntax {
    Att,
    Intel,
}

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let binary = arguments.debug.open(&arguments.binary)?;
    let context = session.analyze(&binary)?;
    let selected = session.time("look up", || select(&context, &arguments.function))?;
    let leaders = leaders_of(&context, &selected);
    let execution = session.execution(&arguments.profile, &context)?;
    let options = listing::Options {
        execution: execution.as_ref(),
        syntax: match arguments.syntax {
            Syntax::Att => arch::Syntax::Att,
            Syntax::Intel => arch::Syntax::Intel,
        },
        has_bytes: arguments.bytes,
        has_source: arguments.source,
    };
    let print = || {
        session.print_styled(|out| {
            if leaders.len() > 1 {
                listing::write_namesakes(out, &context, &selected)?;
            }
            for &leader in leaders.iter().filter(|_| leaders.len() <= MAX_FAMILIES) {
                if leaders.len() > 1 {
                    writeln!(out)?;
                }
                listing::write(out, &context, leader, options)?;
            }
            Ok(())
        })
    };
    session.time("report", print)?;
    Ok(Status::Done)
}
