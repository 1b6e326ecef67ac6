//! Finds the binary among the files of a recording, and turns offsets into its addresses.

mod absence;

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Observations, Translated};
use crate::analysis::context::BinaryContext;
use crate::binary::elf::Segment;
use crate::bolt::fdata::Branch;
use crate::bolt::preaggregated::Trace;
use crate::bolt::text::Event;
use crate::profile::graph::transfer_at;
use crate::profile::perf::{self, BuildId, Candidate, End, Failure, MappedFile, Recording, Tally};
use crate::profile::{Format, ProfileError, ProfileKind};
use crate::support::sorted::distinct;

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
                translated.is_identified =
                    by_id && !target.context.program().image.is_bolt_output();
                return Ok(translated);
            }
        }
    }
    Err(refuse(targets[0].why_absent(&recording)))
}

/// A binary that may have run.
struct Target<'c> {
    context: &'c BinaryContext<'c>,
    build_id: Option<BuildId>,
    /// With links resolved, as the kernel reports it.
    real_path: Option<std::path::PathBuf>,
    code: Vec<&'c Segment<'c>>,
}

impl<'c> Target<'c> {
    fn new(context: &'c BinaryContext<'c>) -> Self {
        let image = &context.program().image;
        Self {
            context,
            build_id: image.build_id.map(BuildId::new),
            real_path: context.binary().path().canonicalize().ok(),
            code: image
                .segments
                .iter()
                .filter(|segment| segment.is_code())
                .collect(),
        }
    }

    fn has_id_of(&self, file: &MappedFile) -> bool {
        self.build_id.is_some_and(|id| file.build_ids.contains(&id))
    }

    fn has_name_of(&self, file: &MappedFile) -> bool {
        let own = [
            Some(self.context.binary().path()),
            self.real_path.as_deref(),
        ];
        own.into_iter()
            .flatten()
            .any(|own| own.file_name() == path_of(file).file_name())
    }

    /// A file of another name may still turn out to be this one, if it is mapped just as this one would be.
    fn may_be(&self, candidate: &Candidate<'_>) -> bool {
        let Candidate {
            file,
            offsets,
            build_id_may_follow,
        } = candidate;
        let is_like = |segment: &&Segment<'_>| {
            segment.offset.wrapping_sub(offsets.start) < MAX_PAGE_SIZE
                && offsets
                    .end
                    .wrapping_sub(segment.offset.wrapping_add(segment.file_size))
                    < MAX_PAGE_SIZE
        };
        self.has_id_of(file)
            || self.has_name_of(file)
            || *build_id_may_follow && file.build_ids.is_empty() && self.code.iter().any(is_like)
    }

    fn by_build_id<'r>(&self, recording: &'r Recording) -> Vec<&'r Tally> {
        self.that_fit(
            sampled(recording)
                .filter(|(file, _)| self.has_id_of(file))
                .map(|it| it.1)
                .collect(),
        )
    }

    fn by_name<'r>(&self, recording: &'r Recording) -> Result<Vec<&'r Tally>, String> {
        let lacks_id = |file: &MappedFile| self.build_id.is_none() || file.build_ids.is_empty();
        let mut files = Vec::from_iter(
            sampled(recording).filter(|(file, _)| lacks_id(file) && self.has_name_of(file)),
        );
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
        let is_branch = |offset| {
            self.address(offset)
                .and_then(|it| transfer_at(self.context, it))
                .is_some()
        };
        let is_instruction = |offset| {
            let address = self.address(offset);
            address.is_some_and(|it| {
                program
                    .functions
                    .containing(it)
                    .is_some_and(|id| program.is_boundary(id, it))
            })
        };
        let branches = tally
            .traces()
            .filter_map(|(from, .., count)| Some((is_branch(from?), count)));
        let samples = tally
            .addresses
            .iter()
            .map(|(&(_, offset), &count)| (is_instruction(offset), count));
        let mut totals = [0, 0];
        branches
            .chain(samples)
            .for_each(|(fits, count)| totals[usize::from(fits)] += count);
        totals[1] as f64 >= MIN_FIT * (totals[0] + totals[1]) as f64
    }

    fn address(&self, offset: u32) -> Option<u64> {
        self.code.iter().find_map(|segment| {
            let distance = u64::from(offset).checked_sub(segment.offset)?;
            (distance < segment.file_size).then(|| segment.address.wrapping_add(distance))
        })
    }

    fn translate(&self, recording: &Recording, tallies: &[&Tally]) -> Translated {
        let stacks: u64 = tallies.iter().map(|tally| tally.stacks).sum();
        let addresses = || tallies.iter().flat_map(|tally| &tally.addresses);
        let plain: u64 = addresses().map(|(_, count)| count).sum();
        let (mut translated, used);
        if stacks > 0 && stacks * STACK_WORTH >= plain {
            let mut repeated = 0;
            translated = Translated::new(
                Format::PerfData,
                Observations::Traces(self.traces(tallies, &mut repeated)),
            );
            (translated.summary.repeated_entries, used) = (repeated, stacks);
        } else {
            let event = most_telling(addresses().map(|(&(event, _), &count)| (event, count)));
            let chosen = addresses().filter(|((its_event, _), _)| *its_event == event);
            let samples =
                Vec::from_iter(chosen.map(|(&(_, offset), &count)| (self.address(offset), count)));
            if event.is_none() {
                log::warn!("the samples are of no known event, and are taken for samples of time");
            }
            used = samples.iter().map(|sample| sample.1).sum();
            translated = Translated::new(
                Format::PerfData,
                Observations::Samples(event.unwrap_or(Event::Time), samples),
            );
        }
        let summary = &mut translated.summary;
        (summary.kind, summary.used_samples) = (ProfileKind::BranchStacks, Some(used));
        let dropped = &mut summary.dropped_samples;
        (dropped.in_kernel, dropped.unmapped, dropped.lost) =
            (recording.in_kernel, recording.unmapped, recording.lost);
        dropped.of_other_events = stacks + plain - used;
        dropped.in_other_files = recording
            .samples
            .saturating_sub(stacks + plain + recording.in_kernel + recording.unmapped);
        translated
    }

    fn traces(&self, tallies: &[&Tally], repeated: &mut u64) -> Vec<Trace> {
        let mut traces = Vec::new();
        for (from, to, end, is_mispredicted, count) in
            tallies.iter().flat_map(|tally| tally.traces())
        {
            let [from, to] = [from, to].map(|offset| self.address(offset?));
            let branch = Branch {
                from,
                to,
                count,
                mispredictions: if is_mispredicted { count } else { 0 },
            };
            let mut add = |end| {
                traces.push(Trace {
                    branch,
                    has_branch: true,
                    end,
                })
            };
            match end {
                End::At(end) => add(end.and_then(|end| self.address(end))),
                End::Unknown => add(None),
                End::Repeated
                    if from
                        .zip(to)
                        .is_some_and(|(from, to)| self.runs_straight(to, from)) =>
                {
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
        let function = self
            .context
            .function_containing(start)
            .filter(|it| (start..it.address() + it.size()).contains(&end));
        function.is_some_and(|function| {
            let records = self.context.program().scan_of(function.id()).records;
            let [first, last] = [start, end].map(|at| {
                records.partition_point(|it| u64::from(it.offset) < at - function.address())
            });
            records[first..last]
                .iter()
                .all(|it| it.kind.falls_through() && !it.kind.is_call())
        })
    }
}

/// The files whose tallies hold something.
fn sampled(recording: &Recording) -> impl Iterator<Item = (&MappedFile, &Tally)> {
    let tallies = recording
        .files
        .iter()
        .filter_map(|file| Some((file, file.tally.as_deref()?)));
    tallies.filter(|(_, tally)| tally.stacks > 0 || !tally.addresses.is_empty())
}

/// The first in the order of [`Event`] that has at least a quarter as many samples as any other.
fn most_telling(samples: impl Iterator<Item = (Option<Event>, u64)> + Clone) -> Option<Event> {
    let total = |event| {
        samples
            .clone()
            .filter(|it| it.0 == Some(event))
            .map(|it| it.1)
            .sum::<u64>()
    };
    let totals =
        [Event::Instructions, Event::Time, Event::Branches].map(|event| (event, total(event)));
    let most = totals.iter().map(|it| it.1).max()?;
    totals
        .iter()
        .find(|it| it.1 > 0 && it.1 >= most / 4)
        .map(|it| it.0)
}

fn path_of(file: &MappedFile) -> &Path {
    Path::new(OsStr::from_bytes(file.former_path()))
}
