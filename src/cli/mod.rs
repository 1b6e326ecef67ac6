//! The command line: one file per subcommand. Only this module prints.

mod analyze;
mod carry;
mod completions;
mod convert;
mod explain;
mod graph;
mod hash;
mod icf;
mod input;
mod layout;
mod man;
mod output;
mod preflight;
mod profile;
mod refs;
mod select;
mod session;
mod show;
mod verify;
mod walk;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::{Args, ColorChoice, Parser, Subcommand, ValueEnum};

use session::Session;

/// Finds the functions, fragments, jump tables and landing pads of ELF binaries, and checks
/// that a post-link optimiser can trust them
#[derive(Parser)]
#[command(
    name = "boltlite",
    version,
    max_term_width = 100,
    after_help = "\
Exit status: 0 done; 1 an error-level or denied finding; 2 the job could not be done.

Example:
  boltlite analyze /usr/bin/gdb"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: GlobalOptions,
}

#[derive(Subcommand)]
enum Command {
    Analyze(analyze::Arguments),
    Show(show::Arguments),
    Graph(graph::Arguments),
    Layout(layout::Arguments),
    Hash(hash::Arguments),
    Match(carry::Arguments),
    Icf(icf::Arguments),
    Preflight(preflight::Arguments),
    Verify(verify::Arguments),
    Convert(convert::Arguments),
    Refs(refs::Arguments),
    Explain(explain::Arguments),
    Completions(completions::Arguments),
    Man(man::Arguments),
}

impl Command {
    fn run(self, session: &Session) -> anyhow::Result<Status> {
        match self {
            Self::Analyze(arguments) => analyze::run(&arguments, session),
            Self::Show(arguments) => show::run(&arguments, session),
            Self::Graph(arguments) => graph::run(&arguments, session),
            Self::Layout(arguments) => layout::run(&arguments, session),
            Self::Hash(arguments) => hash::run(&arguments, session),
            Self::Match(arguments) => carry::run(&arguments, session),
            Self::Icf(arguments) => icf::run(&arguments, session),
            Self::Preflight(arguments) => preflight::run(&arguments, session),
            Self::Verify(arguments) => verify::run(&arguments, session),
            Self::Convert(arguments) => convert::run(&arguments, session),
            Self::Refs(arguments) => refs::run(&arguments, session),
            Self::Explain(arguments) => explain::run(&arguments, session),
            Self::Completions(arguments) => completions::run(&arguments),
            Self::Man(arguments) => man::run(&arguments),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct GlobalOptions {
    /// Number of threads [default: one per core]
    #[arg(short = 'j', long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Log to stderr; repeat for more. RUST_LOG overrides this
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// When to use colour; `auto` honours NO_COLOR
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
    /// Print the time that each stage took to stderr
    #[arg(long, global = true)]
    timings: bool,
}

/// For the commands that write nothing else.
#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// The exit status.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Done = 0,
    Findings = 1,
    Failed = 2,
}

/// Runs the `boltlite` command on the arguments of this process.
pub fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let session = Session::start(options);
    let status = match session.in_pool(|| command.run(&session)) {
        Ok(status) => status,
        Err(error) if output::is_closed_pipe(&error) => Status::Done,
        Err(error) => {
            session.report_error(&error);
            Status::Failed
        }
    };
    ExitCode::from(status as u8)
}
