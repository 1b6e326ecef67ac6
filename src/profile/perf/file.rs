//! The two containers of records: a file with a header and sections, and perf's pipe mode.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use super::framing::{Framer, Unpacker};
use super::timeline::Timeline;
use super::{Failure, MAGIC, word};

const PIPE_HEADER_SIZE: u64 = 16;
const FILE_HEADER_SIZE: u64 = 104;
/// An offset and a size.
const SECTION_SIZE: usize = 16;

/// Bits of the header's list of features.
const BUILD_IDS: u32 = 2;
const DIRECTORY: u32 = 24;

/// Small enough to stay in the processor's cache while it is parsed.
const CHUNK_SIZE: usize = 1 << 17;
/// For any one part that is not records. Real ones have kilobytes.
const MAX_SECTION_SIZE: u64 = 1 << 26;

pub(super) fn read(
    mut reader: impl Read + Seek,
    timeline: &mut Timeline<'_>,
) -> Result<(), Failure> {
    let position = MAGIC.len() as u64;
    let here = reader.stream_position().ok();
    let start = here.and_then(|here| here.checked_sub(position));
    let mut input = Input {
        reader,
        position,
        start,
    };
    match word(&input.section(position..PIPE_HEADER_SIZE)?, 0) {
        Some(PIPE_HEADER_SIZE) => input.records(None, timeline),
        Some(FILE_HEADER_SIZE) => read_file(&mut input, timeline),
        _ => Err("its header has a size that no version of perf writes".into()),
    }
}

fn read_file(
    input: &mut Input<impl Read + Seek>,
    timeline: &mut Timeline<'_>,
) -> Result<(), Failure> {
    let header = input.section(PIPE_HEADER_SIZE..FILE_HEADER_SIZE)?;
    let attribute_size = word(&header, 0).unwrap_or(0) as usize;
    let (attributes, data) = (section_at(&header, 8)?, section_at(&header, 24)?);
    let features = &header[56..];
    if word(features, 0).unwrap_or(0) >> DIRECTORY & 1 != 0 {
        return Err("it is one part of what `perf record --threads` wrote; join the parts with `perf inject`".into());
    } else if data.is_empty() {
        return Err(
            "its header gives no records, as when `perf record` is killed or still runs".into(),
        );
    } else if attribute_size <= SECTION_SIZE {
        return Err("its header gives no size for events".into());
    }

    // The lists of ids lie before the attributes that point to them, which a stream has passed by then.
    let lists_start = if attributes.start > data.start {
        data.end
    } else {
        FILE_HEADER_SIZE
    };
    let lists = input.section(lists_start.min(attributes.start)..attributes.start)?;
    for entry in input.section(attributes)?.chunks_exact(attribute_size) {
        let (attribute, ids) = entry.split_at(attribute_size - SECTION_SIZE);
        let ids = section_at(ids, 0)?;
        let start = ids.start.checked_sub(lists_start);
        let listed = start.and_then(|at| lists.get(at as usize..(ids.end - lists_start) as usize));
        match listed {
            Some(listed) => timeline.events.add(attribute, listed)?,
            None => timeline.events.add(attribute, &input.section(ids)?)?,
        }
    }

    if input.start.is_some() {
        read_features(input, data.end, features, timeline)?;
        timeline.build_id_may_follow = false;
    }
    input.move_to(data.start)?;
    input.records(Some(data.end), timeline)?;
    if input.start.is_none() {
        read_features(input, data.end, features, timeline)?;
    }
    Ok(())
}

/// Takes the build ids, and makes sure that the other features are there.
fn read_features(
    input: &mut Input<impl Read + Seek>,
    table: u64,
    features: &[u8],
    timeline: &mut Timeline<'_>,
) -> Result<(), Failure> {
    let count: u32 = features.iter().map(|byte| byte.count_ones()).sum();
    let table =
        input.section(table..table.saturating_add(u64::from(count) * SECTION_SIZE as u64))?;
    let section = |position: u32| section_at(&table, position as usize * SECTION_SIZE);
    if features[0] >> BUILD_IDS & 1 != 0 {
        let position = (features[0] & ((1 << BUILD_IDS) - 1)).count_ones();
        let mut framer = Framer::default();
        let records = input.section(section(position)?)?;
        framer.feed(&records, &mut |record| timeline.add_build_id(record))?;
        framer.finish()?;
    }
    let end = (0..count).try_fold(0, |end, position| {
        section(position).map(|it| it.end.max(end))
    })?;
    if end > input.position {
        input.section(end - 1..end)?;
    }
    Ok(())
}

fn section_at(bytes: &[u8], at: usize) -> Result<Range<u64>, Failure> {
    let section = || Some(word(bytes, at)?..word(bytes, at)?.checked_add(word(bytes, at + 8)?)?);
    let section = section().filter(|it| it.end < 1 << 56);
    section.ok_or("a section lies past the end of any file".into())
}

struct Input<R> {
    reader: R,
    /// From the start of the recording.
    position: u64,
    /// Where the recording starts, if the reader can seek.
    start: Option<u64>,
}

impl<R: Read + Seek> Input<R> {
    fn move_to(&mut self, offset: u64) -> Result<(), Failure> {
        if let Some(start) = self.start {
            let moved = self.reader.seek(SeekFrom::Start(start + offset));
            moved.map_err(|_| cut_short(offset))?;
        } else {
            let gap = offset
                .checked_sub(self.position)
                .ok_or("its parts are in an order that a pipe cannot give; name the file itself")?;
            io::copy(&mut self.reader.by_ref().take(gap), &mut io::sink())?;
        }
        self.position = offset;
        Ok(())
    }

    fn section(&mut self, range: Range<u64>) -> Result<Vec<u8>, Failure> {
        let (mut bytes, size) = (Vec::new(), range.end - range.start);
        if size > MAX_SECTION_SIZE {
            return Err(format!("its header gives a list of {size} bytes").into());
        } else if size > 0 {
            self.move_to(range.start)?;
            self.position += self.reader.by_ref().take(size).read_to_end(&mut bytes)? as u64;
        }
        if bytes.len() as u64 == size {
            Ok(bytes)
        } else {
            Err(cut_short(range.end))
        }
    }

    /// Gives `timeline` each record up to `end`, or up to the end of the input.
    fn records(&mut self, end: Option<u64>, timeline: &mut Timeline<'_>) -> Result<(), Failure> {
        let (mut framer, mut unpacker) = (Framer::default(), Unpacker::default());
        let mut chunk = vec![0; CHUNK_SIZE];
        while Some(self.position) != end {
            let left = end.map_or(u64::MAX, |end| end - self.position);
            let room = left.min(CHUNK_SIZE as u64) as usize;
            let size = match (self.reader.read(&mut chunk[..room]), end) {
                (Err(error), _) if error.kind() == io::ErrorKind::Interrupted => continue,
                (Ok(0), Some(end)) => return Err(cut_short(end)),
                (Ok(0), None) => break,
                (size, _) => size?,
            };
            let fed = framer.feed(&chunk[..size], &mut |record| {
                unpacker.unpack(record, &mut |record| timeline.add(record))
            });
            self.position += size as u64;
            fed.map_err(|cause| format!("{cause}, before byte {}", self.position))?;
        }
        framer.finish()?;
        unpacker.finish()
    }
}

fn cut_short(size: u64) -> Failure {
    format!("it is cut short: it should have at least {size} bytes").into()
}
