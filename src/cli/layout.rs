//! `boltlite layout`

use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::{Args, ValueEnum};

use super::input::DebugOptions;
use super::{Session, Status, output, profile};
use crate::field_order::{Layouts, Options};
use crate::report::field_order::{dot, json, text};

/// Advise on the order of the fields of structs and classes
#[derive(Args)]
#[command(after_help = "Example:\n  boltlite layout ./app --profile app.fdata --type Table")]
pub(super) struct Arguments {
    /// The executable or shared object; build it with -g
    #[arg(value_name = "BIN")]
    binary: PathBuf,
    #[command(flatten)]
    profile: profile::ProfileOptions,
    /// Only the type of this name, or that of this global
    #[arg(long = "type", value_name = "NAME")]
    name: Option<String>,
    /// Only the first N types [default: 10 in text and DOT, all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    debug: DebugOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// The advice, with pictures and new declarations
    Text,
    /// One document
    Json,
    /// The field access graphs, for Graphviz
    Dot,
}

const DEFAULT_TOP: usize = 10;

pub(super) fn run(arguments: &Arguments, session: &Session) -> anyhow::Result<Status> {
    let binary = arguments.debug.open(&arguments.binary)?;
    let context = session.analyze(&binary)?;
    let profile = arguments.profile.read(&context, session)?;
    let options = Options {
        profile: profile.as_ref(),
        name: arguments.name.as_deref(),
    };
    let described_in = binary.debug_path().unwrap_or(binary.path()).display();
    let layouts = session
        .time("layout", || Layouts::analyze(&context, options))
        .with_context(|| described_in.to_string())?;
    for warning in &layouts.warnings {
        log::warn!("{described_in}: {warning}");
    }
    if let Some(name) = options.name.filter(|_| layouts.allocations.is_empty()) {
        let hint = match layouts.has_debug_info {
            true => "",
            false => "; without DWARF there are no types",
        };
        bail!(
            "{}: no type is named `{name}`{hint}",
            binary.path().display()
        );
    }
    let top = |default| arguments.top.unwrap_or(default);
    let is_selected = options.name.is_some();
    session.time("report", || match arguments.format {
        Format::Text => session.print_styled(|out| {
            text::write(out, binary.path(), &layouts, top(DEFAULT_TOP), is_selected)
        }),
        Format::Json => output::print(|out| json::write(out, &layouts, top(usize::MAX))),
        Format::Dot => output::print(|out| dot::write(out, &layouts, top(DEFAULT_TOP))),
    })?;
    Ok(Status::Done)
}
