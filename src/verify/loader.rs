//! What the kernel and the dynamic loader are told: segments, the entry point, tags and exports.

use std::collections::BTreeMap;

use goblin::elf::{dynamic as dt, program_header as ph, section_header as sh, sym};

use super::files::File;
use super::finding::{Code, Pair};
use super::roots::{Roots, Usage};
use crate::binary::elf::{DynamicSymbol, Section, Segment};
use crate::symbols::names::printable;

/// Tags that say where relocations are, which are compared themselves. 35 to 37 are RELR's.
const RELOCATION_TAGS: [u64; 13] = [
    dt::DT_RELA,
    dt::DT_RELASZ,
    dt::DT_RELACOUNT,
    dt::DT_REL,
    dt::DT_RELSZ,
    dt::DT_RELCOUNT,
    dt::DT_JMPREL,
    dt::DT_PLTRELSZ,
    35,
    36,
    37,
    dt::DT_BIND_NOW,
    dt::DT_DEBUG,
];

const PT_GNU_PROPERTY: u32 = 0x6474_e553;

impl Roots<'_> {
    pub(super) fn compare_loading(&mut self) {
        let (original, optimised) = (&self.files.original, &self.files.optimised);
        let entry = Pair::new(original.image.entry, optimised.image.entry);
        self.address(Usage::Transfer, entry, Pair::same(0), &|| {
            "the entry point".into()
        });
        self.compare_segments();
        self.compare_search_tables();
        self.compare_tags();
        if let Some(table) = original
            .image
            .sections
            .iter()
            .find(|it| it.kind == sh::SHT_DYNSYM)
        {
            self.compare_symbols(table);
        }
    }

    fn loading_differs(&mut self, address: u64, cause: String, texts: [String; 2]) {
        self.differs(Code::LoadingDiffers, Pair::same(address), cause, texts);
    }

    fn compare_segments(&mut self) {
        let (original, optimised) = (&self.files.original, &self.files.optimised);
        for kind in [
            ph::PT_INTERP,
            ph::PT_DYNAMIC,
            ph::PT_TLS,
            ph::PT_GNU_RELRO,
            PT_GNU_PROPERTY,
            ph::PT_GNU_STACK,
        ] {
            let [a, b] = [original, optimised].map(|file| {
                let segment = file.image.segments.iter().rfind(|it| it.kind == kind);
                segment.map(|it| (it.address, it.file_size, it.size, it.flags, it.alignment))
            });
            // `-use-gnu-stack` takes that header for the new segment.
            if a != b && !(kind == ph::PT_GNU_STACK && b.is_none()) {
                let texts = [a, b].map(|it| {
                    it.map_or("none".into(), |it| {
                        format!("{:#x}, {} bytes, flags {}", it.0, it.2, it.3)
                    })
                });
                self.loading_differs(
                    a.map_or(0, |it| it.0),
                    format!("{} differs", ph::pt_to_str(kind)),
                    texts,
                );
            }
        }
        for section in original.image.loaded_sections() {
            let [a, b] = [original, optimised].map(|file| protection(file, section));
            if a != b && !section.is_code() {
                let cause = format!("`{}` is mapped otherwise", printable(section.name));
                self.loading_differs(section.address, cause, [a, b]);
            }
        }
        // What is read through the section headers must be what the loader maps.
        let is_astray = |file: &File<'_>, it: &Section<'_>| {
            let mapped = file.bytes(it.address, it.bytes.len() as u64);
            !it.bytes.is_empty() && !std::ptr::eq(mapped, it.bytes)
        };
        for section in optimised
            .image
            .loaded_sections()
            .iter()
            .filter(|it| is_astray(optimised, it))
        {
            if !original
                .image
                .section_at(section.address)
                .is_some_and(|it| is_astray(original, it))
            {
                let cause = format!(
                    "no segment maps `{}` to its address",
                    printable(section.name)
                );
                self.loading_differs(
                    section.address,
                    cause,
                    ["mapped".into(), "not mapped".into()],
                );
            }
        }
        let loads: Vec<_> = optimised
            .image
            .segments
            .iter()
            .filter(|it| it.is_loaded() && it.size > 0)
            .collect();
        let overlaps =
            |pair: &&[&Segment<'_>]| pair[0].address.saturating_add(pair[0].size) > pair[1].address;
        if let Some(pair) = loads.windows(2).find(overlaps) {
            let texts = ["in order".into(), "overlapping or out of order".into()];
            self.loading_differs(
                pair[1].address,
                "the loaded segments cannot all be mapped".into(),
                texts,
            );
        }
    }

    fn compare_search_tables(&mut self) {
        let (original, optimised) = (&self.files.original, &self.files.optimised);
        let state = |file: &File<'_>| match file.is_table_sorted {
            None => "missing or unreadable",
            Some(false) => "out of order",
            Some(true) => "in order",
        };
        if optimised.is_table_sorted < original.is_table_sorted {
            let address = |file: &File<'_>| {
                file.image
                    .section(".eh_frame_hdr")
                    .map_or(0, |it| it.address)
            };
            let (at, texts) = (
                Pair::new(address(original), address(optimised)),
                [original, optimised].map(|it| state(it).into()),
            );
            self.differs(
                Code::UnwindDiffers,
                at,
                "the unwinder cannot search `.eh_frame_hdr`",
                texts,
            );
        }
        // The PLT is compared as bytes, so no walk asks for its rows.
        for plt in original
            .image
            .loaded_sections()
            .iter()
            .filter(|it| it.is_plt())
        {
            let [a, b] =
                [original, optimised].map(|file| file.unwind.rows(&file.fde_at(plt.address)?));
            if a != b {
                // `-use-old-text` loses the entry, which no exception needs.
                let code = if b.is_none() {
                    Code::ImpreciseUnwind
                } else {
                    Code::UnwindDiffers
                };
                let texts =
                    [a, b].map(|rows| format!("{} rows", rows.map_or(0, |rows| rows.len())));
                self.differs(
                    code,
                    Pair::same(plt.address),
                    "the unwind rules of the PLT differ",
                    texts,
                );
            }
        }
        if let Some(damage) = original
            .unwind
            .damage
            .first()
            .filter(|_| original.unwind.has_lost_entries)
        {
            let texts = [damage.cause.clone(), "not compared".into()];
            self.differs(
                Code::UnprovedMetadata,
                Pair::same(damage.address),
                "an unwind entry cannot be read",
                texts,
            );
        }
    }

    fn compare_tags(&mut self) {
        let (original, optimised) = (&self.files.original, &self.files.optimised);
        let at = original
            .image
            .segments
            .iter()
            .find(|it| it.kind == ph::PT_DYNAMIC)
            .map_or(0, |it| it.address);
        let mut values: BTreeMap<u64, [Vec<u64>; 2]> = BTreeMap::new();
        for (side, file) in [original, optimised].into_iter().enumerate() {
            for entry in file
                .image
                .dynamic
                .iter()
                .filter(|it| !RELOCATION_TAGS.contains(&it.tag))
            {
                // `-plt` asks for binding at start-up.
                let value = match entry.tag {
                    dt::DT_FLAGS => Some(entry.value & !dt::DF_BIND_NOW).filter(|&bits| bits != 0),
                    dt::DT_FLAGS_1 => Some(entry.value & !dt::DF_1_NOW).filter(|&bits| bits != 0),
                    _ => Some(entry.value),
                };
                values.entry(entry.tag).or_default()[side].extend(value);
            }
        }
        for (tag, [a, b]) in values {
            let name = || dt::tag_to_str(tag).to_owned();
            match (tag, &a[..], &b[..]) {
                (dt::DT_INIT | dt::DT_FINI, &[a], &[b]) => {
                    self.address(Usage::Transfer, Pair::new(a, b), Pair::same(at), &name);
                }
                _ if a == b => {}
                _ => self.loading_differs(
                    at,
                    format!("{} differs", name()),
                    [a, b].map(|it| format!("{it:#x?}").replace(['\n', ' '], "")),
                ),
            }
        }
        if original.binds_now() && !optimised.binds_now() {
            self.loading_differs(
                at,
                "imports are bound later".into(),
                ["now".into(), "lazily".into()],
            );
        }
    }

    /// Hash tables and names are compared as data, so entries must keep their positions.
    fn compare_symbols(&mut self, table: &Section<'_>) {
        let (original, optimised) = (&self.files.original, &self.files.optimised);
        for a in original.image.dynamic_symbols() {
            let at = table.address + (a.index * sym::sym64::SIZEOF_SYM) as u64;
            let what = || format!("the dynamic symbol `{}`", printable(a.name));
            let is_code = a
                .address
                .is_some_and(|address| original.image.is_code(address))
                && sym::st_type(a.info) != sym::STT_SECTION;
            let agrees = |b: &DynamicSymbol<'_>| {
                (a.name, a.info, a.other, a.is_defined) == (b.name, b.info, b.other, b.is_defined)
                    && (is_code && b.address.is_some() || a.size == b.size)
            };
            match optimised.image.dynamic_symbol(a.index).filter(agrees) {
                Some(b) if is_code && b.address.is_some() => {
                    let is_resolver = sym::st_type(a.info) == sym::STT_GNU_IFUNC;
                    let usage = if is_resolver {
                        Usage::Transfer
                    } else {
                        Usage::Pointer
                    };
                    self.address(usage, Pair::new(a.value, b.value), Pair::same(at), &what);
                }
                Some(b) if self.files.is_layout_symbol(Pair::new(a.value, b.value)) => {}
                // No relocation of a linker names the symbol of a section of code.
                Some(_)
                    if sym::st_type(a.info) == sym::STT_SECTION
                        && original.image.is_code(a.value) => {}
                Some(b) if (a.value, a.address) == (b.value, b.address) => {}
                _ => {
                    let texts =
                        [original, optimised].map(|file| format!("{:02x?}", file.bytes(at, 24)));
                    self.loading_differs(at, format!("{} differs", what()), texts);
                }
            }
        }
    }
}

/// Whether all of the section is mapped, and can be written.
fn protection(file: &File<'_>, section: &Section<'_>) -> String {
    let mut segments = file.image.segments.iter();
    let segment = segments.rfind(|it| it.is_loaded() && it.contains(section.address));
    match segment.filter(|it| it.contains(section.end() - 1)) {
        Some(segment) if segment.is_writable() => "writable",
        Some(segment) if segment.flags & ph::PF_R != 0 => "read-only",
        _ => "not mapped",
    }
    .to_owned()
}
