//! The events of a recording, whose attributes say how their samples are laid out.

use byteorder::LittleEndian;
use linux_perf_event_reader::{
    AttrFlags, BranchSampleFormat, Endianness, HardwareEventId, PerfEventAttr, PerfEventType,
    RawData, RawEventRecord, RecordParseInfo, RecordType, SampleFormat, SoftwareCounterType,
};
use rustc_hash::FxHashMap;

use super::framing::Record;
use super::{Failure, word};
use crate::bolt::text::Event;

/// A source, a target and flags.
pub(super) const STACK_ENTRY_SIZE: usize = 24;

/// Where an attribute has its `read_format`, of whose bits the crate does not know all.
const READ_FORMAT_OFFSET: usize = 32;
const READ_TIMES: u64 = 0b11;
const READ_ID_AND_LOST: u64 = 0b10100;
const READ_GROUP: u64 = 0b1000;

struct Layout {
    info: RecordParseInfo,
    read_format: u64,
    /// `None` for an event that follows neither time nor instructions, such as cache misses.
    event: Option<Event>,
    /// A stack of calls alone, or of one kind of branch, does not show what ran in between.
    has_all_branches: bool,
    /// Byte offsets in a sample.
    address: Option<usize>,
    process: Option<usize>,
    fixed_size: usize,
}

pub(super) struct Sample<'a> {
    pub time: u64,
    pub process: u32,
    pub address: u64,
    pub event: Option<Event>,
    /// Entries of [`STACK_ENTRY_SIZE`] bytes, the newest first.
    pub stack: &'a [u8],
}

#[derive(Default)]
pub(super) struct Events {
    layouts: Vec<Layout>,
    by_id: FxHashMap<u64, usize>,
    /// Unless every record has a time, only their order in the file is left to go by.
    lacks_times: bool,
}

impl Events {
    /// `ids` are the words by which records name the event.
    pub fn add(&mut self, attribute: &[u8], ids: &[u8]) -> Result<(), Failure> {
        let parsed = PerfEventAttr::parse::<_, LittleEndian>(attribute);
        let (parsed, _) = parsed.map_err(|_| "the attributes of an event cannot be read")?;
        let (format, branches) = (parsed.sample_format, parsed.branch_sample_format);
        let size_of = |fields: SampleFormat| 8 * (format & fields).bits().count_ones() as usize;
        let offset = |field, before| format.contains(field).then(|| size_of(before));
        let leading = SampleFormat::IDENTIFIER | SampleFormat::IP;
        let numbers =
            SampleFormat::TID | SampleFormat::TIME | SampleFormat::ADDR | SampleFormat::PERIOD;
        let origin = SampleFormat::ID | SampleFormat::STREAM_ID | SampleFormat::CPU;
        self.lacks_times |= !format.contains(SampleFormat::TIME)
            || !parsed.flags.contains(AttrFlags::SAMPLE_ID_ALL);
        let ids = ids.as_chunks().0.iter().map(|&id| u64::from_le_bytes(id));
        self.by_id.extend(ids.map(|id| (id, self.layouts.len())));
        self.layouts.push(Layout {
            info: RecordParseInfo::new(&parsed, Endianness::LittleEndian),
            read_format: word(attribute, READ_FORMAT_OFFSET).unwrap_or(0),
            event: event_of(&parsed),
            has_all_branches: format.contains(SampleFormat::BRANCH_STACK) && shows_all(branches),
            address: offset(SampleFormat::IP, SampleFormat::IDENTIFIER),
            process: offset(SampleFormat::TID, leading),
            fixed_size: size_of(leading | numbers | origin),
        });
        Ok(())
    }

    /// A record of the kernel's, ready to be parsed, and its time.
    pub fn side_band<'a>(&self, record: Record<'a>) -> Result<(RawEventRecord<'a>, u64), Failure> {
        let raw = raw(record, self.layout_of(record)?);
        let time = raw.timestamp().filter(|_| !self.lacks_times);
        Ok((raw, time.unwrap_or(0)))
    }

    #[inline]
    pub fn sample<'a>(&self, record: Record<'a>) -> Result<Sample<'a>, Failure> {
        let (layout, body) = (self.layout_of(record)?, record.body);
        let field =
            |offset: Option<usize>| offset.and_then(|offset| word(body, offset)).unwrap_or(0);
        let time = layout.info.sample_record_time_offset_from_start;
        let stack = layout.stack(body);
        Ok(Sample {
            time: field(time.filter(|_| !self.lacks_times).map(usize::from)),
            process: field(layout.process) as u32,
            address: field(layout.address),
            event: layout.event,
            stack: stack.ok_or("a sample is smaller than its fields")?,
        })
    }

    /// Events that differ in layout keep their ids in one place. perf's own records have id 0.
    #[inline]
    fn layout_of(&self, record: Record<'_>) -> Result<&Layout, Failure> {
        match &self.layouts[..] {
            [] => Err("a record comes before any event".into()),
            [only] => Ok(only),
            [first, ..] => {
                let position = raw(record, first).id().and_then(|id| self.by_id.get(&id));
                Ok(position.map_or(first, |&position| &self.layouts[position]))
            }
        }
    }
}

fn raw<'a>(record: Record<'a>, layout: &Layout) -> RawEventRecord<'a> {
    let (kind, body) = (RecordType(record.kind()), RawData::Single(record.body));
    RawEventRecord::new(kind, record.flags(), body, layout.info)
}

/// The stacks that `perf inject` makes from a trace name no kind of branch at all.
fn shows_all(branches: BranchSampleFormat) -> bool {
    use BranchSampleFormat as Kind;
    let some = Kind::ANY_CALL
        | Kind::ANY_RETURN
        | Kind::IND_CALL
        | Kind::COND
        | Kind::IND_JUMP
        | Kind::CALL;
    (branches.contains(Kind::ANY) || !branches.intersects(some))
        && !branches.contains(Kind::CALL_STACK)
}

fn event_of(attribute: &PerfEventAttr) -> Option<Event> {
    use {HardwareEventId as Hardware, SoftwareCounterType as Software};
    let event = match attribute.type_ {
        PerfEventType::Hardware(Hardware::Instructions, _) => Event::Instructions,
        PerfEventType::Hardware(Hardware::BranchInstructions, _) => Event::Branches,
        PerfEventType::Hardware(Hardware::CpuCycles | Hardware::RefCpuCycles, _)
        | PerfEventType::Software(Software::CpuClock | Software::TaskClock) => Event::Time,
        _ => return None,
    };
    Some(event)
}

impl Layout {
    /// Steps over the fields of varying size that come before the branch stack.
    #[inline]
    fn stack<'a>(&self, body: &'a [u8]) -> Option<&'a [u8]> {
        let has = |field| self.info.sample_format.contains(field);
        let after_words = |bytes: &'a [u8], words: u64| bytes.get(words.checked_mul(8)? as usize..);
        let mut rest = body.get(self.fixed_size..)?;
        if !self.has_all_branches {
            return Some(&[]);
        }
        if has(SampleFormat::READ) {
            let words = |bits: u64| u64::from((self.read_format & bits).count_ones());
            let is_group = self.read_format & READ_GROUP != 0;
            let members = if is_group { word(rest, 0)? } else { 1 };
            rest = after_words(rest, words(READ_GROUP | READ_TIMES))?;
            rest = after_words(rest, members.checked_mul(1 + words(READ_ID_AND_LOST))?)?;
        }
        if has(SampleFormat::CALLCHAIN) {
            rest = after_words(rest, word(rest, 0)?.checked_add(1)?)?;
        }
        if has(SampleFormat::RAW) {
            let (size, data) = rest.split_first_chunk()?;
            rest = data.get(u32::from_le_bytes(*size) as usize..)?;
        }
        let size = (word(rest, 0)? as usize).checked_mul(STACK_ENTRY_SIZE)?;
        let branches = self.info.branch_sample_format;
        let has_index = branches.contains(BranchSampleFormat::HW_INDEX);
        after_words(rest, 1 + u64::from(has_index))?.get(..size)
    }
}
