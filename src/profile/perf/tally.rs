//! The counts of one file. Their size is bounded by its code, however long the recording is.

use rustc_hash::FxHashMap;

use super::events::STACK_ENTRY_SIZE;
use super::processes::Mapping;
use super::word;
use crate::bolt::text::Event;

/// Offsets stay below these, which stand in for one.
const ELSEWHERE: u32 = u32::MAX - 2;
const NEWEST: u32 = u32::MAX - 1;
const NEWEST_TWICE: u32 = u32::MAX;

/// Bits of a stack entry's flags.
const MISPREDICTED: u64 = 1;
const SPECULATION: u64 = 3 << 24;
const WRONG_PATH: u64 = 1 << 24;

/// How many traces the table of recent ones holds, as a power of two.
const RECENT_BITS: u32 = 15;

/// What the stack says of the run after a branch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::profile) enum End {
    /// It ends at the source of the next branch; `None` if that is in another file.
    At(Option<u32>),
    /// Nothing: the branch is the newest.
    Unknown,
    /// The branch is the newest two. Either it looped, or the processor repeated it, as Skylake does.
    Repeated,
}

/// The offsets of a branch's source and target and of the next branch's source, and whether it was mispredicted.
type Key = [u32; 4];

#[derive(Debug, Default)]
pub(in crate::profile) struct Tally {
    traces: FxHashMap<Key, u64>,
    /// Counts on their way to `traces`, each in the one slot that its key hashes to. A hit here
    /// costs a third of one in the map.
    recent: Vec<(Key, u64)>,
    /// How many samples have a branch in this file.
    pub stacks: u64,
    /// Samples without a stack, by event and offset.
    pub addresses: FxHashMap<(Option<Event>, u32), u64>,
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
        let offset = |address| {
            mappings
                .iter()
                .fold(ELSEWHERE, |least, it| least.min(offset_in(it, address)))
        };
        let is_counted = match mappings {
            _ if stack.is_empty() => false,
            &[only] => self.add_stack(stack, |address| offset_in(&only, address)),
            _ => self.add_stack(stack, offset),
        };
        if is_counted {
            self.stacks += 1;
        } else if offset(address) != ELSEWHERE {
            *self.addresses.entry((event, offset(address))).or_default() += 1;
            return true;
        }
        is_counted
    }

    /// This is the hot loop. The user's code runs on across an interrupt, so entries in the kernel are stepped over.
    fn add_stack(&mut self, stack: &[u8], offset: impl Fn(u64) -> u32) -> bool {
        self.recent.resize(1 << RECENT_BITS, ([ELSEWHERE; 4], 0));
        let (recent, traces) = (&mut self.recent[..1 << RECENT_BITS], &mut self.traces);
        let mut entries = stack.as_chunks::<STACK_ENTRY_SIZE>().0;
        let mut end = NEWEST;
        if let [newest, second, ..] = entries
            && newest[..16] == second[..16]
            && is_users(newest)
        {
            (entries, end) = (&entries[1..], NEWEST_TWICE);
        }
        let mut least = ELSEWHERE;
        for entry in entries.iter().filter(|entry| is_users(entry)) {
            let [from, to, flags] = fields(entry);
            let key = [offset(from), offset(to), end, (flags & MISPREDICTED) as u32];
            let slot = &mut recent[slot_of(key)];
            if slot.0 != key {
                evict(slot, key, traces);
            }
            slot.1 += 1;
            (end, least) = (key[0], least.min(key[0]).min(key[1]));
        }
        least != ELSEWHERE
    }

    /// Each source, target and end, with whether it was mispredicted and its count. One may come twice.
    pub fn traces(&self) -> impl Iterator<Item = (Option<u32>, Option<u32>, End, bool, u64)> {
        let offset = |offset| (offset != ELSEWHERE).then_some(offset);
        let all = self
            .traces
            .iter()
            .map(|(&key, &count)| (key, count))
            .chain(self.recent.iter().copied());
        all.filter(|&([from, to, ..], count)| count > 0 && from.min(to) != ELSEWHERE)
            .map(move |([from, to, end, flag], count)| {
                let end = match end {
                    NEWEST => End::Unknown,
                    NEWEST_TWICE => End::Repeated,
                    end => End::At(offset(end)),
                };
                (offset(from), offset(to), end, flag != 0, count)
            })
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

#[inline]
fn offset_in(mapping: &Mapping, address: u64) -> u32 {
    let distance = address.wrapping_sub(mapping.start);
    let offset = distance.wrapping_add(mapping.offset).min(ELSEWHERE.into()) as u32;
    std::hint::select_unpredictable(distance < mapping.end - mapping.start, offset, ELSEWHERE)
}

#[inline]
fn slot_of([from, to, end, flag]: Key) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let packed =
        u64::from(from) ^ u64::from(to) << 20 ^ u64::from(end) << 38 ^ u64::from(flag) << 19;
    (packed.wrapping_mul(GOLDEN_RATIO) >> (64 - RECENT_BITS)) as usize
}

#[cold]
fn evict(slot: &mut (Key, u64), key: Key, traces: &mut FxHashMap<Key, u64>) {
    let (old, count) = std::mem::replace(slot, (key, 0));
    if count > 0 {
        *traces.entry(old).or_default() += count;
    }
}
