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

/// A taken branch, by offsets. `None` is in another file.
pub(in crate::profile) struct TalliedBranch {
    pub from: Option<u32>,
    pub to: Option<u32>,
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
            let offsets = mappings.iter().map(|it| offset_in(it, address));
            offsets.fold(ELSEWHERE, u32::min)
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
            let (from, to) = (offset(from), offset(to));
            let key = (
                u64::from(from) << 32 | u64::from(to),
                u64::from(end) << 32 | flags & MISPREDICTED,
            );
            match self.traces.get_mut(&key) {
                Some(count) => *count += 1,
                None => _ = self.traces.insert(key, 1),
            }
            (end, least) = (from, least.min(from).min(to));
        }
        least != ELSEWHERE
    }

    pub fn branches(&self) -> impl Iterator<Item = TalliedBranch> {
        let offset = |offset| (offset != ELSEWHERE).then_some(offset);
        let unpack = move |(&(ends, rest), &count): (&Key, &u64)| TalliedBranch {
            from: offset((ends >> 32) as u32),
            to: offset(ends as u32),
            end: match (rest >> 32) as u32 {
                NEWEST => End::Unknown,
                NEWEST_TWICE => End::Repeated,
                end => End::At(offset(end)),
            },
            is_mispredicted: rest & MISPREDICTED != 0,
            count,
        };
        let all = self.traces.iter().map(unpack);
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

#[inline]
fn offset_in(mapping: &Mapping, address: u64) -> u32 {
    let distance = address.wrapping_sub(mapping.start);
    let offset = distance.wrapping_add(mapping.offset).min(ELSEWHERE.into()) as u32;
    std::hint::select_unpredictable(distance < mapping.end - mapping.start, offset, ELSEWHERE)
}
