//! What to say of a recording that has no sample in the binary.

use std::cmp::Reverse;

use super::Target;
use crate::profile::perf::{BuildId, MappedFile, Recording};
use crate::symbols::names::printable;

const MAX_LISTED_FILES: usize = 12;

impl Target<'_> {
    pub(super) fn why_absent(&self, recording: &Recording) -> String {
        let binary = self.context.binary().path().display();
        let mut flipped = self.image.build_id.unwrap_or_default().to_vec();
        flipped.last_mut().into_iter().for_each(|last| *last ^= 1);
        let has_flipped_id = |file: &&MappedFile| {
            !flipped.is_empty() && file.build_ids.contains(&BuildId::new(&flipped))
        };
        let is_other_build = |file: &MappedFile| {
            self.has_name_of(file) && !file.build_ids.is_empty() && !self.has_id_of(file)
        };
        let output = recording.files.iter().find(has_flipped_id);
        let has_other_build = recording.files.iter().any(is_other_build);
        if let Some(file) = output.filter(|_| !self.image.is_bolt_output()) {
            let path = printable(&file.path);
            format!("what ran is llvm-bolt's output for {binary}: add `--optimised {path}`")
        } else if let Some(id) = self.build_id.filter(|_| has_other_build).map(hex) {
            format!("the recording is of another build than {binary}, whose build id is {id}")
        } else if recording.has_hardware_trace {
            format!(
                "no sample is in {binary}, and the hardware trace is not decoded: run `perf inject --itrace=i100usle --strip` first"
            )
        } else {
            format!("no sample is in {binary}")
        }
    }
}

/// Without the zeros that pad a short id.
fn hex(id: BuildId) -> String {
    let last = id.0.chunks(4).rposition(|word| word != [0; 4]);
    let bytes = &id.0[..last.map_or(0, |last| 4 * (last + 1))];
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn contents(recording: &Recording) -> String {
    if recording.samples == 0 {
        return "\nthe recording has no samples".into();
    }
    let files = recording.files.iter().map(|file| {
        let mut name = printable(&file.path).into_owned();
        for &id in &file.build_ids {
            name += &format!(" (build id {})", hex(id));
        }
        let stacks = file.tally.as_ref().map_or(0, |it| it.stacks);
        (file.samples.max(stacks), name)
    });
    let others = [
        (recording.in_kernel, "the kernel".into()),
        (recording.unmapped, "no known mapping".into()),
    ];
    let mut places = Vec::from_iter(files.chain(others).filter(|place| place.0 > 0));
    places.sort_by_key(|place| Reverse(place.0));
    let mut text = String::from("\nthe recording has samples in:");
    for (samples, place) in places.iter().take(MAX_LISTED_FILES) {
        text += &format!("\n{samples:>10}  {place}");
    }
    if let more @ 1.. = places.len().saturating_sub(MAX_LISTED_FILES) {
        text += &format!("\n{:>10}  and {more} more", "");
    }
    text
}
