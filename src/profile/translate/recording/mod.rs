//! Finds the binary among the files of a recording, and turns offsets into its addresses.

mod absence;

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Observations, Translated};
use crate::analysis::context::BinaryContext;
use crate::arch::Record;
use crate::binary::elf::{Image, Segment};
use crate::bolt::fdata::Branch;
use crate::bolt::preaggregated::Trace;
use crate::bolt::text::Event;
use crate::profile::graph::transfer_at;
use crate::profile::perf::{
    self, BuildId, Candidate, End, Failure, FileOffset, MappedFile, Recording, Tally,
};
use crate::profile::{Format, ProfileError, ProfileKind};
use crate::support::sorted::{distinct, run_within};

/// The largest of the processors that are read.
const MAX_PAGE_SIZE: u64 = 1 << 16;
/// One stack says about as much as this many samples without one.
const STACK_WORTH: u64 = 32;
/// Of two files that had one path, the binary is that whose addresses nearly all fit its instructions.
const MIN_FIT: f64 = 0.9;

pub(super) fn translate<'c>(
    input: impl Read + Seek,
    original: &'c BinaryContext<'c>,
    optimised: Option<&'c BinaryContext<'c>>,
) -> Result<Translated, ProfileError> {
    let targets = Vec::from_iter(optimised.into_iter().chain([original]).map(Target::new));
    let wanted = |candidate: Candidate<'_>| targets.iter().any(|target| target.may_be(&candidate));
    let recording = perf::read(input, &wanted).map_err(|failure| match failure {
        Failure::Io(error) => ProfileError::Io(error),
        Failure::Damaged(cause) => ProfileError::Damaged(cause),
    })?;
    let refuse = |cause| ProfileError::NotRecorded {
        cause,
        holds: absence::contents(&recording),
    };
    // A name alone may fit both binaries, so every build id is tried first.
    for by_id in [true, false] {
        for target in &targets {
            let files = if by_id {
                target.by_build_id(&recording)
            } else {
                target.by_name(&recording).map_err(refuse)?
            };
            if !files.is_empty() {
                let mut translated = target.translate(&recording, &files);
                translated.summary.is_of_optimised = !std::ptr::eq(target.context, original);
                // All that BOLT makes of one input has one build id.
                translated.is_identified = by_id && !target.image.is_bolt_output();
                return Ok(translated);
            }
        }
    }
    Err(refuse(targets[0].why_absent(&recording)))
}

/// A binary that may have run.
struct Target<'c> {
    context: &'c BinaryContext<'c>,
    image: &'c Image<'c>,
    build_id: Option<BuildId>,
    /// With links resolved, as the kernel reports it.
    real_path: Option<std::path::PathBuf>,
    code: Vec<&'c Segment<'c>>,
}

impl<'c> Target<'c> {
    fn new(context: &'c BinaryContext<'c>) -> Self {
        let image = context.image();
        Self {
            context,
            image,
            build_id: image.build_id.map(BuildId::new),
            real_path: context.binary().path().canonicalize().ok(),
            code: image.segments.iter().filter(|it| it.is_code()).collect(),
        }
    }

    fn has_id_of(&self, file: &MappedFile) -> bool {
        self.build_id.is_some_and(|id| file.build_ids.contains(&id))
    }

    fn has_name_of(&self, file: &MappedFile) -> bool {
        let is_same = |own: &Path| own.file_name() == path_of(file).file_name();
        is_same(self.context.binary().path()) || self.real_path.as_deref().is_some_and(is_same)
    }

    /// A file of another name may still turn out to be this one, if it is mapped just as this one would be.
    fn may_be(&self, candidate: &Candidate<'_>) -> bool {
        let (file, offsets) = (candidate.file, &candidate.offsets);
        let is_like = |segment: &&Segment<'_>| {
            let end = segment.offset.wrapping_add(segment.file_size);
            segment.offset.wrapping_sub(offsets.start) < MAX_PAGE_SIZE
                && offsets.end.wrapping_sub(end) < MAX_PAGE_SIZE
        };
        let may_get_id = candidate.build_id_may_follow && file.build_ids.is_empty();
        self.has_id_of(file)
            || self.has_name_of(file)
            || may_get_id && self.code.iter().any(is_like)
    }

    fn by_build_id<'r>(&self, recording: &'r Recording) -> Vec<&'r Tally> {
        let files = sampled(recording).filter(|(file, _)| self.has_id_of(file));
        self.that_fit(files.map(|it| it.1).collect())
    }

    fn by_name<'r>(&self, recording: &'r Recording) -> Result<Vec<&'r Tally>, String> {
        let lacks_id = |file: &MappedFile| self.build_id.is_none() || file.build_ids.is_empty();
        let mut files = Vec::from_iter(sampled(recording));
        files.retain(|(file, _)| lacks_id(file) && self.has_name_of(file));
        let is_same_path = |file: &MappedFile| Some(path_of(file)) == self.real_path.as_deref();
        if files.iter().any(|it| is_same_path(it.0)) {
            files.retain(|it| is_same_path(it.0));
        } else if files.len() > 1 && files.iter().any(|it| self.fits(it.1)) {
            files.retain(|it| self.fits(it.1));
        }
        if distinct(files.iter().map(|it| it.0.former_path())).len() > 1 {
            return Err(format!(
                "the recording has several files with the name of {}, and no build ids to tell them apart: give the binary by the path that it ran from, or record with `--buildid-mmap`",
                self.context.binary().path().display()
            ));
        }
        Ok(self.that_fit(files.into_iter().map(|it| it.1).collect()))
    }

    /// If none fits, all are kept, so that the mismatch is reported.
    fn that_fit<'r>(&self, mut tallies: Vec<&'r Tally>) -> Vec<&'r Tally> {
        if tallies.len() > 1 && tallies.iter().any(|tally| self.fits(tally)) {
            tallies.retain(|tally| self.fits(tally));
        }
        tallies
    }

    fn fits(&self, tally: &Tally) -> bool {
        let program = self.context.program();
        let is_branch = |address| transfer_at(self.context, address).is_some();
        let is_instruction = |address| {
            let function = program.functions.containing(address);
            function.is_some_and(|id| program.is_boundary(id, address))
        };
        let mut totals = [0, 0];
        for (from, count) in tally.branches().filter_map(|it| Some((it.from?, it.count))) {
            totals[usize::from(self.address(from).is_some_and(is_branch))] += count;
        }
        for (&(_, offset), count) in &tally.addresses {
            totals[usize::from(self.address(offset).is_some_and(is_instruction))] += count;
        }
        totals[1] as f64 >= MIN_FIT * (totals[0] + totals[1]) as f64
    }

    fn address(&self, FileOffset(offset): FileOffset) -> Option<u64> {
        self.code.iter().find_map(|segment| {
            let distance = u64::from(offset).checked_sub(segment.offset)?;
            (distance < segment.file_size).then(|| segment.address.wrapping_add(distance))
        })
    }

    fn translate(&self, recording: &Recording, tallies: &[&Tally]) -> Translated {
        let stacks: u64 = tallies.iter().map(|tally| tally.stacks).sum();
        let addresses = || tallies.iter().flat_map(|tally| &tally.addresses);
        let plain: u64 = addresses().map(|(_, count)| count).sum();
        let mut repeated = 0;
        let (observations, used) = if stacks > 0 && stacks * STACK_WORTH >= plain {
            let traces = self.traces(tallies, &mut repeated);
            (Observations::Traces(traces), stacks)
        } else {
            let event = most_telling(addresses().map(|(&(event, _), &count)| (event, count)));
            let chosen = addresses().filter(|((its_event, _), _)| *its_event == event);
            let samples =
                Vec::from_iter(chosen.map(|(&(_, offset), &count)| (self.address(offset), count)));
            if event.is_none() {
                log::warn!("the samples are of no known event, and are taken for samples of time");
            }
            let (event, used) = (
                event.unwrap_or(Event::Time),
                samples.iter().map(|it| it.1).sum(),
            );
            (Observations::Samples(event, samples), used)
        };
        let mut translated = Translated::new(Format::PerfData, observations);
        let summary = &mut translated.summary;
        summary.repeated_entries = repeated;
        (summary.kind, summary.used_samples) = (ProfileKind::BranchStacks, Some(used));
        let dropped = &mut summary.dropped_samples;
        (dropped.in_kernel, dropped.unmapped, dropped.lost) =
            (recording.in_kernel, recording.unmapped, recording.lost);
        dropped.of_other_events = stacks + plain - used;
        let placed = stacks + plain + recording.in_kernel + recording.unmapped;
        dropped.in_other_files = recording.samples.saturating_sub(placed);
        translated
    }

    fn traces(&self, tallies: &[&Tally], repeated: &mut u64) -> Vec<Trace> {
        let mut traces = Vec::new();
        for tallied in tallies.iter().flat_map(|tally| tally.branches()) {
            let [from, to] = [tallied.from, tallied.to].map(|offset| self.address(offset?));
            let count = tallied.count;
            let branch = Branch {
                from,
                to,
                count,
                mispredictions: if tallied.is_mispredicted { count } else { 0 },
            };
            let mut add = |end| {
                traces.push(Trace {
                    branch,
                    has_branch: true,
                    end,
                })
            };
            let is_loop = |(from, to)| self.runs_straight(to, from);
            match tallied.end {
                End::At(end) => add(end.and_then(|end| self.address(end))),
                End::Unknown => add(None),
                End::Repeated if from.zip(to).is_some_and(is_loop) => {
                    [from, None].into_iter().for_each(add)
                }
                End::Repeated => {
                    add(None);
                    *repeated += count;
                }
            }
        }
        traces
    }

    /// Whether the code from `start` can reach `end` without a taken branch.
    fn runs_straight(&self, start: u64, end: u64) -> bool {
        let function = self.context.function_containing(start);
        let function = function.filter(|it| (start..it.address() + it.size()).contains(&end));
        function.is_some_and(|function| {
            let records = self.context.program().scan_of(function.id()).records;
            let address = |it: &Record| function.address() + u64::from(it.offset);
            let passed = run_within(&records, address, &(start..end));
            passed
                .iter()
                .all(|it| it.kind.falls_through() && !it.kind.is_call())
        })
    }
}

/// The files whose tallies hold something.
fn sampled(recording: &Recording) -> impl Iterator<Item = (&MappedFile, &Tally)> {
    let files = recording.files.iter();
    let tallies = files.filter_map(|file| Some((file, file.tally.as_deref()?)));
    tallies.filter(|(_, tally)| tally.stacks > 0 || !tally.addresses.is_empty())
}

/// The first in the order of [`Event`] that has at least a quarter as many samples as any other.
fn most_telling(samples: impl Iterator<Item = (Option<Event>, u64)> + Clone) -> Option<Event> {
    let total = |event| -> u64 {
        let own = samples.clone().filter(|it| it.0 == Some(event));
        own.map(|it| it.1).sum()
    };
    let events = [Event::Instructions, Event::Time, Event::Branches];
    let least = (events.map(total).into_iter().max()? / 4).max(1);
    events.into_iter().find(|&event| total(event) >= least)
}

fn path_of(file: &MappedFile) -> &Path {
    Path::new(OsStr::from_bytes(file.former_path()))
}
