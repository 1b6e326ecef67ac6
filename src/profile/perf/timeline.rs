//! Puts records in the order of their times, and plays them.
//!
//! perf copies each processor's buffer in turn and then marks the end of a round. No record is
//! older than the newest of two rounds before, so two rounds are all that need be held.

use std::ops::Range;

use linux_perf_event_reader::constants as perf;
use linux_perf_event_reader::{CpuMode, EventRecord, Mmap2FileId};
use rustc_hash::FxHashMap;

use super::events::Events;
use super::framing::{AUXTRACE, Record};
use super::processes::{Mapping, Processes};
use super::{BUILD_ID_SIZE, BuildId, Candidate, Failure, MappedFile, Recording, Wanted, word};
use crate::bolt::text::Event;

/// Records that perf makes itself.
const ATTRIBUTE: u32 = 64;
const BUILD_ID: u32 = 67;
const FINISHED_ROUND: u32 = 68;
/// Both kinds have room for many more than exist.
const KINDS: Range<u32> = 1..256;

/// Marks the fork that perf makes up for a process that was already running.
const MADE_UP_FORK: u16 = 1 << 13;
const PROT_EXEC: u32 = 4;

/// A round ends after this many bytes even if no mark comes, so that memory stays bounded.
/// The second holds once a mark was seen, and is what 512 processors' buffers take.
const MAX_UNMARKED_ROUND: usize = 1 << 24;
const MAX_MARKED_ROUND: usize = 1 << 28;

enum Action {
    Sample {
        address: u64,
        event: Option<Event>,
        mode: CpuMode,
        /// Which of `Timeline::stacks` holds its stack, and where.
        stack: (usize, Range<usize>),
    },
    Map(Mapping),
    ForkFrom(u32),
    Exec,
    Exit,
}

struct Pending {
    time: u64,
    process: u32,
    action: Action,
}

/// Two files may have had one path.
type FileKey = (Vec<u8>, u64, Option<BuildId>);

pub(super) struct Timeline<'a> {
    pub events: Events,
    pub build_id_may_follow: bool,
    wanted: Wanted<'a>,
    recording: Recording,
    files: FxHashMap<FileKey, usize>,
    listed_ids: FxHashMap<Vec<u8>, Vec<BuildId>>,
    processes: Processes,
    pending: Vec<Pending>,
    /// The branch stacks of the current round and of the one before, by turns.
    stacks: [Vec<u8>; 2],
    round: usize,
    round_size: usize,
    max_round_size: usize,
    /// The latest time of the rounds before the current one.
    settled_until: u64,
}

impl<'a> Timeline<'a> {
    pub fn new(wanted: Wanted<'a>) -> Self {
        Self {
            events: Events::default(),
            build_id_may_follow: true,
            wanted,
            recording: Recording::default(),
            files: FxHashMap::default(),
            listed_ids: FxHashMap::default(),
            processes: Processes::default(),
            pending: Vec::new(),
            stacks: Default::default(),
            round: 0,
            round_size: 0,
            max_round_size: MAX_UNMARKED_ROUND,
            settled_until: 0,
        }
    }

    #[inline]
    pub fn add(&mut self, record: Record<'_>) -> Result<(), Failure> {
        match record.kind() {
            perf::PERF_RECORD_SAMPLE => self.add_sample(record)?,
            perf::PERF_RECORD_MMAP
            | perf::PERF_RECORD_MMAP2
            | perf::PERF_RECORD_COMM
            | perf::PERF_RECORD_FORK
            | perf::PERF_RECORD_EXIT
            | perf::PERF_RECORD_LOST => self.add_side_band(record)?,
            ATTRIBUTE => {
                let size = word(record.body, 0)
                    .and_then(|first| record.body.split_at_checked((first >> 32) as usize));
                let (attribute, ids) = size.ok_or("an event is smaller than it says")?;
                self.events.add(attribute, ids)?;
            }
            BUILD_ID => self.add_build_id(record)?,
            FINISHED_ROUND => {
                self.max_round_size = MAX_MARKED_ROUND;
                self.finish_round();
            }
            AUXTRACE => self.recording.has_hardware_trace = true,
            kind if KINDS.contains(&kind) => {}
            kind => return Err(format!("a record has the unknown type {kind}").into()),
        }
        if self.round_size > self.max_round_size {
            self.finish_round();
        }
        Ok(())
    }

    /// A process id, the build id in 24 bytes, and a path.
    pub fn add_build_id(&mut self, record: Record<'_>) -> Result<(), Failure> {
        let parts = record.body.split_at_checked(28);
        let (fields, path) = parts.ok_or("a build id is cut short")?;
        let path = path.split(|&byte| byte == 0).next().unwrap_or(path);
        let has_size = record.flags() & perf::PERF_RECORD_MISC_BUILD_ID_SIZE != 0;
        let size = has_size.then_some(usize::from(fields[24]));
        let id = BuildId::new(&fields[4..4 + size.unwrap_or(BUILD_ID_SIZE).min(BUILD_ID_SIZE)]);
        if id != BuildId::new(&[]) {
            self.listed_ids.entry(path.into()).or_default().push(id);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Recording {
        self.settled_until = u64::MAX;
        self.finish_round();
        for file in &mut self.recording.files {
            find_build_ids(file, &self.listed_ids);
        }
        self.recording
    }

    #[inline]
    fn add_sample(&mut self, record: Record<'_>) -> Result<(), Failure> {
        let sample = self.events.sample(record)?;
        let stacks = &mut self.stacks[self.round % 2];
        let start = stacks.len();
        stacks.extend_from_slice(sample.stack);
        self.round_size += sample.stack.len();
        let action = Action::Sample {
            address: sample.address,
            event: sample.event,
            mode: CpuMode::from_misc(record.flags()),
            stack: (self.round % 2, start..stacks.len()),
        };
        self.defer(sample.time, sample.process, action);
        Ok(())
    }

    fn add_side_band(&mut self, record: Record<'_>) -> Result<(), Failure> {
        // The crate asserts what it should check.
        let has_id = record.kind() == perf::PERF_RECORD_MMAP2
            && record.flags() & perf::PERF_RECORD_MISC_MMAP_BUILD_ID != 0;
        let id_size = record.body.get(32).filter(|_| has_id);
        if id_size.is_some_and(|&size| usize::from(size) > BUILD_ID_SIZE) {
            return Err("a mapping's build id is longer than its field".into());
        }
        let (raw, time) = self.events.side_band(record)?;
        let parsed = raw.parse();
        let (process, action) = match parsed.map_err(|_| "a record is smaller than its fields")? {
            EventRecord::Mmap(it) if it.is_executable && is_users(it.cpu_mode) => {
                let file = (it.path.as_slice().into(), 0, None);
                let action = self.mapping(it.address, it.length, it.page_offset, file);
                (it.pid, action)
            }
            EventRecord::Mmap2(it) if it.protection & PROT_EXEC != 0 && is_users(it.cpu_mode) => {
                let (inode, id) = match it.file_id {
                    Mmap2FileId::InodeAndVersion(file) => (file.inode, None),
                    Mmap2FileId::BuildId(id) => (0, (!id.is_empty()).then(|| BuildId::new(&id))),
                };
                let file = (it.path.as_slice().into(), inode, id);
                let action = self.mapping(it.address, it.length, it.page_offset, file);
                (it.pid, action)
            }
            EventRecord::Comm(it) if it.is_execve => (it.pid, Action::Exec),
            EventRecord::Fork(it)
                if it.pid != it.ppid && it.pid == it.tid && record.flags() & MADE_UP_FORK == 0 =>
            {
                (it.pid, Action::ForkFrom(it.ppid as u32))
            }
            EventRecord::Exit(it) if it.pid == it.tid => (it.pid, Action::Exit),
            EventRecord::Lost(it) => {
                self.recording.lost = self.recording.lost.saturating_add(it.count);
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.defer(time, process as u32, action);
        Ok(())
    }

    fn mapping(&mut self, start: u64, size: u64, offset: u64, file: FileKey) -> Action {
        let files = &mut self.recording.files;
        let file = *self.files.entry(file).or_insert_with_key(|(path, _, id)| {
            files.push(MappedFile {
                path: path.clone(),
                build_ids: Vec::from_iter(*id),
                ..MappedFile::default()
            });
            files.len() - 1
        });
        Action::Map(Mapping {
            start,
            end: start.saturating_add(size),
            offset,
            file,
            is_tallied: false,
        })
    }

    #[inline]
    fn defer(&mut self, time: u64, process: u32, action: Action) {
        self.round_size += size_of::<Pending>();
        self.pending.push(Pending {
            time,
            process,
            action,
        });
    }

    fn finish_round(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        pending.sort_by_key(|it| it.time);
        let due = pending.partition_point(|it| it.time <= self.settled_until);
        let latest = pending.last().map_or(0, |it| it.time);
        self.settled_until = self.settled_until.max(latest);
        for it in pending.drain(..due) {
            self.play(it.process, it.action);
        }
        (self.pending, self.round, self.round_size) = (pending, self.round + 1, 0);
        self.stacks[self.round % 2].clear();
    }

    #[inline]
    fn play(&mut self, process: u32, action: Action) {
        match action {
            Action::Sample {
                address,
                event,
                mode,
                stack,
            } => {
                let (recording, stack) = (&mut self.recording, &self.stacks[stack.0][stack.1]);
                let is_guest = matches!(mode, CpuMode::GuestKernel | CpuMode::GuestUser);
                let space = self.processes.sampled(process, !is_users(mode));
                let space = space.filter(|_| !is_guest);
                let tallied = space.map_or(&[][..], |it| &it.tallied);
                let mut is_tallied = false;
                for mappings in tallied.chunk_by(|a, b| a.file == b.file) {
                    let file = &mut recording.files[mappings[0].file];
                    let tally = file.tally.get_or_insert_default();
                    is_tallied |= tally.add(mappings, event, address, stack);
                }
                recording.samples += 1;
                match space.and_then(|space| space.file_at(address)) {
                    Some(file) => recording.files[file].samples += 1,
                    None if is_tallied => {}
                    None if is_users(mode) => recording.unmapped += 1,
                    None => recording.in_kernel += 1,
                }
            }
            Action::Map(mapping) => self.map(process, mapping),
            Action::ForkFrom(parent) => self.processes.fork(parent, process),
            Action::Exec => self.processes.exec(process),
            Action::Exit => self.processes.exit(process),
        }
    }

    fn map(&mut self, process: u32, mut mapping: Mapping) {
        let file = &mut self.recording.files[mapping.file];
        find_build_ids(file, &self.listed_ids);
        let candidate = Candidate {
            file,
            offsets: mapping.offset..mapping.offset.saturating_add(mapping.end - mapping.start),
            build_id_may_follow: self.build_id_may_follow,
        };
        if file.tally.is_none() && (self.wanted)(candidate) {
            file.tally = Some(Box::default());
        }
        let is_anonymous =
            file.path.starts_with(b"//anon") || file.path.starts_with(b"/anon_hugepage");
        mapping.is_tallied = file.tally.is_some();
        if mapping.start < mapping.end {
            self.processes.map(process, mapping, is_anonymous);
        }
    }
}

/// An id that came with the mapping is surer than one that perf read from the path afterwards.
fn find_build_ids(file: &mut MappedFile, listed: &FxHashMap<Vec<u8>, Vec<BuildId>>) {
    if file.build_ids.is_empty() {
        file.build_ids
            .extend(listed.get(&file.path).into_iter().flatten());
    }
}

fn is_users(mode: CpuMode) -> bool {
    matches!(mode, CpuMode::User | CpuMode::Unknown)
}
