//! The counts of one file. Their size is bounded by its code, however long the recording is.

use rustc_hash::FxHashMap;

use super::events::STACK_ENTRY_SIZE;
use super::processes::Mapping;
use super::word;
use crate::bolt::text::Event;

/// A place in the recorded file, which is no address until its segments say so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::profile) struct FileOffset(pub u32);

/// Offsets stay below these, which stand in for one.
const ELSEWHERE: u32 = u32::MAX - 2;
const NEWEST: u32 = u32::MAX - 1;
const NEWEST_TWICE: u32 = u32::MAX;

/// Bits of a stack entry's flags.
const MISPREDICTED: u64 = 1;
const SPECULATION: u64 = 3 << 24;
const WRONG_PATH: u64 = 1 << 24;

/// How many traces the table of recent ones holds, as a power of two.
const RECENT_BITS: u32 = 16;

/// What the stack says of the run after a branch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::profile) enum End {
    /// It ends at the source of the next branch; `None` if that is in another file.
    At(Option<FileOffset>),
    /// Nothing: the branch is the newest.
    Unknown,
    /// The branch is the newest two. Either it looped, or the processor repeated it, as Skylake does.
    Repeated,
}

/// A taken branch, by offsets. `None` is in another file.
pub(in crate::profile) struct TalliedBranch {
    pub from: Option<FileOffset>,
    pub to: Option<FileOffset>,
    pub end: End,
    pub is_mispredicted: bool,
    pub count: u64,
}

/// A branch's source and target, then the next branch's source and whether the branch was
/// mispredicted. Two words hash and compare faster than four halves.
type Key = (u64, u64);

#[derive(Debug, Default)]
pub(in crate::profile) struct Tally {
    traces: FxHashMap<Key, u64>,
    /// Counts on their way to `traces`, each in the one slot that its key hashes to.
    recent: Vec<(Key, u64)>,

    /// How many samples have a branch in this file.
    pub stacks: u64,
    /// Samples without a stack, by event and offset.
    pub addresses: FxHashMap<(Option<Event>, FileOffset), u64>,
}

impl Tally {
    /// Counts a sample of a process that has the file in `mappings`. False if it is not in the file.
    #[inline]
    pub(super) fn add(
        &mut self,
        mappings: &[Mapping],
        event: Option<Event>,
        address: u64,
        stack: &[u8],
    ) -> bool {
        if !stack.is_empty() && self.add_stack(stack, mappings) {
            self.stacks += 1;
            return true;
        }
        let offset = offset_in(mappings, address);
        if offset != ELSEWHERE {
            *self
                .addresses
                .entry((event, FileOffset(offset)))
                .or_default() += 1;
        }
        offset != ELSEWHERE
    }

    /// This is the hot loop. The user's code runs on across an interrupt, so entries in the kernel are stepped over.
    fn add_stack(&mut self, stack: &[u8], mappings: &[Mapping]) -> bool {
        self.recent.resize(1 << RECENT_BITS, ((u64::MAX, 0), 0));
        let (recent, traces) = (&mut self.recent[..1 << RECENT_BITS], &mut self.traces);
        let mut entries = stack.as_chunks::<STACK_ENTRY_SIZE>().0;
        let mut end = u64::from(NEWEST);
        if let [newest, second, ..] = entries
            && newest[..16] == second[..16]
            && is_users(newest)
        {
            (entries, end) = (&entries[1..], NEWEST_TWICE.into());
        }
        // Most branches stay within one mapping, and then one test says all that is needed.
        let (main, mut is_in_file) = (mappings[0], false);
        let size = if main.is_ordinary() {
            main.end - main.start
        } else {
            0
        };
        for entry in entries {
            let [from, to, flags] = fields(entry);
            let distances = [from, to].map(|address| address.wrapping_sub(main.start));
            let stays = distances[0] < size && distances[1] < size;
            let [from, to] = if stays && flags & SPECULATION != WRONG_PATH {
                is_in_file = true;
                distances.map(|distance| distance + main.offset)
            } else if is_users(entry) {
                let offsets = [from, to].map(|address| offset_in(mappings, address));
                is_in_file |= offsets != [ELSEWHERE; 2];
                offsets.map(u64::from)
            } else {
                continue;
            };
            let key = (from << 32 | to, end << 1 | flags & MISPREDICTED);
            let slot = &mut recent[slot_of(key)];
            if slot.0 != key {
                evict(slot, key, traces);
            }
            slot.1 += 1;
            end = from;
        }
        is_in_file
    }

    /// One may come twice.
    pub fn branches(&self) -> impl Iterator<Item = TalliedBranch> {
        let offset = |offset| (offset != ELSEWHERE).then_some(FileOffset(offset));
        let unpack = move |(&(ends, rest), &count): (&Key, &u64)| TalliedBranch {
            from: offset((ends >> 32) as u32),
            to: offset(ends as u32),
            end: match (rest >> 1) as u32 {
                NEWEST => End::Unknown,
                NEWEST_TWICE => End::Repeated,
                end => End::At(offset(end)),
            },
            is_mispredicted: rest & MISPREDICTED != 0,
            count,
        };
        let recent = self.recent.iter().filter(|slot| slot.1 > 0);
        let recent = recent.map(|(key, count)| (key, count));
        let all = self.traces.iter().chain(recent).map(unpack);
        all.filter(|it| it.from.or(it.to).is_some())
    }
}

#[inline]
fn fields(entry: &[u8; STACK_ENTRY_SIZE]) -> [u64; 3] {
    [0, 8, 16].map(|at| word(entry, at).unwrap_or(0))
}

/// Not the kernel's, nor unused, nor of a path that was never completed.
#[inline]
fn is_users(entry: &[u8; STACK_ENTRY_SIZE]) -> bool {
    let [from, to, flags] = fields(entry);
    (from | to) as i64 > 0 && flags & SPECULATION != WRONG_PATH
}

impl Mapping {
    /// Whether all of its addresses are the user's, and all of its offsets can be told apart.
    fn is_ordinary(&self) -> bool {
        let end_offset = self.offset.saturating_add(self.end - self.start);
        self.start > 0 && self.end <= 1 << 63 && end_offset <= ELSEWHERE.into()
    }
}

#[inline]
fn offset_in(mappings: &[Mapping], address: u64) -> u32 {
    let holder = mappings
        .iter()
        .find(|it| (it.start..it.end).contains(&address));
    let offset = holder.map(|it| it.offset.wrapping_add(address - it.start));
    offset.map_or(ELSEWHERE, |offset| offset.min(ELSEWHERE.into()) as u32)
}

#[inline]
fn slot_of((ends, rest): Key) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    ((ends ^ rest << 15).wrapping_mul(GOLDEN_RATIO) >> (64 - RECENT_BITS)) as usize
}

#[cold]
fn evict(slot: &mut (Key, u64), key: Key, traces: &mut FxHashMap<Key, u64>) {
    let (old, count) = std::mem::replace(slot, (key, 0));
    if count > 0 {
        *traces.entry(old).or_default() += count;
    }
}
