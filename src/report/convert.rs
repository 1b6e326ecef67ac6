//! What `boltlite convert` says of the profiles that it read.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::json;
use super::text::{self, BOLD, counted, number};
use crate::profile::{Format, Profile, ProfileKind, SourceSummary};

pub(crate) fn write_json(
    out: &mut impl Write,
    profile: &Profile,
    paths: &[&Path],
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Source<'a> {
        path: String,
        #[serde(flatten)]
        summary: &'a SourceSummary,
    }
    #[derive(Serialize)]
    struct Document<'a> {
        kind: ProfileKind,
        families: usize,
        unseen_share: Option<f64>,
        enough_samples: Option<bool>,
        untranslated_share: Option<f64>,
        sources: Vec<Source<'a>>,
    }
    let source = |(path, summary): (&&Path, _)| Source {
        path: path.display().to_string(),
        summary,
    };
    let document = Document {
        kind: profile.kind(),
        families: profile.families(),
        unseen_share: profile.unseen_share(),
        enough_samples: profile.has_enough_samples(),
        untranslated_share: profile.untranslated_share(),
        sources: paths.iter().zip(profile.sources()).map(source).collect(),
    };
    json::write_document(out, document)
}

pub(crate) fn write_text(
    out: &mut impl Write,
    profile: &Profile,
    paths: &[&Path],
) -> io::Result<()> {
    for (path, source) in paths.iter().zip(profile.sources()) {
        write_source(out, path, source)?;
    }
    let functions = counted(profile.families() as u64, "function");
    writeln!(out, "{BOLD}Profile{BOLD:#}: {functions} with counts")?;
    if let Some(share) = profile.untranslated_share() {
        writeln!(
            out,
            "  {:.1}% of the optimised binary's counts have no place in its input",
            100.0 * share
        )?;
    }
    if let Some((share, is_enough)) = profile.unseen_share().zip(profile.has_enough_samples()) {
        let verdict = if is_enough {
            "enough samples"
        } else {
            "too few samples, so record for longer or at a higher rate"
        };
        writeln!(
            out,
            "  {verdict}: about {:.1}% of the execution is where none fell",
            100.0 * share
        )?;
    }
    Ok(())
}

fn write_source(out: &mut impl Write, path: &Path, source: &SourceSummary) -> io::Result<()> {
    let format = match source.format {
        Format::PerfData => "perf.data",
        Format::PreAggregated => "pre-aggregated text",
        Format::Fdata => "fdata",
        Format::Yaml => "YAML",
    };
    let kind = match source.kind {
        ProfileKind::BranchStacks => "branch stacks",
        ProfileKind::Samples => "samples without branch stacks",
        ProfileKind::Branches | ProfileKind::Mixed => "counts of branches",
    };
    let of = if source.is_of_optimised {
        ", of the optimised binary"
    } else {
        ""
    };
    let path = text::path(path);
    writeln!(out, "{BOLD}{path}{BOLD:#}: {format}, {kind}{of}")?;
    let (dropped, mismatched) = (&source.dropped_samples, source.mismatched_branches);
    let rows = [
        (source.used_samples.unwrap_or(0), "samples used"),
        (dropped.in_other_files, "dropped: in other files"),
        (dropped.in_kernel, "dropped: in the kernel"),
        (dropped.unmapped, "dropped: in no known mapping"),
        (
            dropped.of_other_events,
            "dropped: of another event, or without a branch stack",
        ),
        (dropped.outside_functions, "dropped: in no function"),
        (dropped.mismatched, "dropped: at no instruction"),
        (dropped.lost, "lost by perf while it recorded"),
        (source.branches.saturating_sub(mismatched), "branches used"),
        (mismatched, "dropped: the code has no such branch"),
        (
            source.repeated_entries,
            "dropped: repeated by the processor",
        ),
        (
            source.impossible_runs,
            "runs between branches dropped: the code cannot run so",
        ),
    ];
    for (count, label) in rows.into_iter().filter(|row| row.0 > 0) {
        writeln!(out, "  {:>13}  {label}", number(count))?;
    }
    Ok(())
}
