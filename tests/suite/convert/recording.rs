//! Writes `perf.data`, from the layouts in the kernel's `perf_event.h`.

/// Bits of `sample_type`.
pub const READ: u64 = 1 << 4;
pub const CALL_CHAIN: u64 = 1 << 5;
pub const RAW: u64 = 1 << 10;
pub const BRANCH_STACK: u64 = 1 << 11;
pub const STACK_DUMP: u64 = 1 << 13;
/// The instruction pointer, the thread, the time, the period and the identifier.
const ALWAYS: u64 = 0x1_0107;

/// Bits of `branch_sample_type`.
pub const ANY_BRANCH: u64 = 1 << 3;
pub const ANY_CALL: u64 = 1 << 4;
pub const HARDWARE_INDEX: u64 = 1 << 17;

pub const CYCLES: u64 = 0;
pub const CACHE_MISSES: u64 = 3;

const USER: u16 = 2;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const MAPPING_SIZE: u64 = 0x1_0000;

#[derive(Clone, Copy)]
pub struct Event {
    pub counter: u64,
    pub fields: u64,
    pub read_format: u64,
    pub branches: u64,
}

pub const STACKS: Event = Event {
    counter: CYCLES,
    fields: BRANCH_STACK,
    read_format: 0,
    branches: ANY_BRANCH,
};
pub const PLAIN: Event = Event {
    fields: 0,
    branches: 0,
    ..STACKS
};

pub struct Recording {
    /// An event's id is its position plus one.
    pub events: Vec<Event>,
    pub attribute_size: usize,
    pub build_ids: Vec<(&'static str, Vec<u8>)>,
    /// Of the next record; each one advances it.
    pub time: u64,
    pub records: Vec<u8>,
}

impl Default for Recording {
    fn default() -> Self {
        Self {
            events: vec![STACKS],
            attribute_size: 128,
            build_ids: Vec::new(),
            time: 100,
            records: Vec::new(),
        }
    }
}

fn words(values: &[u64]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

fn record(kind: u32, flags: u16, body: &[u8]) -> Vec<u8> {
    [
        &words(&[u64::from(kind) | u64::from(flags) << 32 | (8 + body.len() as u64) << 48]),
        body,
    ]
    .concat()
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

impl Recording {
    fn side_band(&mut self, kind: u32, flags: u16, process: u32, body: &[&[u8]]) {
        self.time += 1;
        let trailer = words(&[pair(process, process), self.time, 1]);
        self.records
            .extend(record(kind, flags, &[body.concat(), trailer].concat()));
    }

    /// Maps a file from its start, as code.
    pub fn map(&mut self, process: u32, address: u64, path: &str) {
        let fields = words(&[
            pair(process, process),
            address,
            MAPPING_SIZE,
            0,
            0,
            1,
            0,
            pair(5, 2),
        ]);
        self.side_band(10, USER, process, &[&fields, &padded(path)]);
    }

    /// The same in the older form of record.
    pub fn map_plainly(&mut self, process: u32, address: u64, path: &str) {
        self.side_band(
            1,
            USER,
            process,
            &[
                &words(&[pair(process, process), address, MAPPING_SIZE, 0]),
                &padded(path),
            ],
        );
    }

    /// As `perf record --buildid-mmap` writes it.
    pub fn map_with_id(&mut self, process: u32, address: u64, path: &str, id: [u8; 8]) {
        let (place, id) = (
            words(&[pair(process, process), address, MAPPING_SIZE, 0]),
            [&[8, 0, 0, 0], &id[..], &[0; 12]].concat(),
        );
        self.side_band(
            10,
            USER | 1 << 14,
            process,
            &[&place, &id, &words(&[pair(5, 2)]), &padded(path)],
        );
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        self.side_band(
            7,
            0,
            child,
            &[&words(&[
                pair(child, parent),
                pair(child, parent),
                self.time,
            ])],
        );
    }

    pub fn exec(&mut self, process: u32) {
        self.side_band(
            3,
            1 << 13,
            process,
            &[&words(&[pair(process, process)]), &padded("other")],
        );
    }

    pub fn finish_round(&mut self) {
        self.records.extend(record(68, 0, &[]));
    }

    /// A sample of the first event, at the newest branch's target.
    pub fn stack(&mut self, process: u32, entries: &[[u64; 3]]) {
        self.sample(0, process, entries[0][1], entries);
    }

    pub fn sample(&mut self, event: usize, process: u32, address: u64, entries: &[[u64; 3]]) {
        let Event {
            fields,
            read_format,
            branches,
            ..
        } = self.events[event];
        self.time += 1;
        let mut body = vec![
            event as u64 + 1,
            address,
            pair(process, process),
            self.time,
            1000,
        ];
        let (times, each) = (
            (read_format & 3).count_ones() as usize,
            1 + (read_format & 0x14).count_ones() as usize,
        );
        let counters = if read_format & 8 != 0 {
            [vec![2], vec![9; times + 2 * each]].concat()
        } else {
            vec![9; times + each]
        };
        let index = Vec::from_iter((branches & HARDWARE_INDEX != 0).then_some(9));
        let stack = [vec![entries.len() as u64], index, entries.concat()].concat();
        let optional = [
            (READ, counters),
            (CALL_CHAIN, vec![2, address, 9]),
            (RAW, vec![pair(12, 9), 9]),
            (BRANCH_STACK, stack),
            (STACK_DUMP, vec![8, 9, 8]),
        ];
        body.extend(
            optional
                .into_iter()
                .filter(|it| fields & it.0 != 0)
                .flat_map(|it| it.1),
        );
        self.records.extend(record(
            9,
            if address >> 63 == 0 { USER } else { 1 },
            &words(&body),
        ));
    }

    /// As `perf record -z` does: one stream, in records that end anywhere in those that they hold.
    pub fn compress(&mut self) {
        let mut packed = vec![0; zstd_safe::compress_bound(self.records.len())];
        let size = zstd_safe::compress(&mut packed[..], &self.records, 1).unwrap();
        let (first, second) = packed[..size].split_at(size / 2);
        let sized = [&words(&[second.len() as u64]), second, &[0; 5]].concat();
        self.records = [record(81, 0, first), record(83, 0, &sized)].concat();
    }

    fn attribute(&self, event: &Event) -> Vec<u8> {
        let start = [
            pair(0, self.attribute_size as u32),
            event.counter,
            1000,
            ALWAYS | event.fields,
            event.read_format,
        ];
        let mut bytes = words(&[&start[..], &[SAMPLE_ID_ALL, 0, 0, 0, event.branches]].concat());
        bytes.resize(self.attribute_size, 0);
        bytes
    }

    /// Padded with zeros, as old versions of perf leave a short id.
    fn build_id_records(&self) -> Vec<u8> {
        let entry = |(path, id): &(&str, Vec<u8>)| {
            record(
                67,
                USER,
                &[&[0xff; 4], &id[..], &vec![0; 24 - id.len()], &padded(path)].concat(),
            )
        };
        self.build_ids.iter().flat_map(entry).collect()
    }

    pub fn to_file(&self) -> Vec<u8> {
        let (count, entry_size) = (self.events.len() as u64, self.attribute_size as u64 + 16);
        let attributes = 104 + 8 * count;
        let (data, size) = (attributes + count * entry_size, self.records.len() as u64);
        let header = [
            104,
            entry_size,
            attributes,
            count * entry_size,
            data,
            size,
            0,
            0,
            1 << 2,
            0,
            0,
            0,
        ];
        let mut file = [
            b"PERFILE2",
            &words(&header)[..],
            &words(&Vec::from_iter(1..=count)),
        ]
        .concat();
        for (position, event) in (0..).zip(&self.events) {
            file.extend([self.attribute(event), words(&[104 + 8 * position, 8])].concat());
        }
        let ids = self.build_id_records();
        [
            file,
            self.records.clone(),
            words(&[data + size + 16, ids.len() as u64]),
            ids,
        ]
        .concat()
    }

    pub fn to_pipe(&self) -> Vec<u8> {
        let events = (1..)
            .zip(&self.events)
            .flat_map(|(id, event)| record(64, 0, &[self.attribute(event), words(&[id])].concat()));
        [
            b"PERFILE2",
            &words(&[16])[..],
            &Vec::from_iter(events),
            &self.build_id_records(),
            &self.records,
        ]
        .concat()
    }
}
