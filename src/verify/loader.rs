//! What the kernel and the dynamic loader are told: segments, the entry point, tags and exports.

use std::collections::BTreeMap;

use goblin::elf::{dynamic as dt, program_header as ph, section_header as sh, sym};

use super::files::File;
use super::finding::Code::{self, LoadingDiffers};
use super::finding::{Finding, Pair};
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

/// The segments that must stay as they are.
const FIXED_SEGMENTS: [u32; 6] = [
    ph::PT_INTERP,
    ph::PT_DYNAMIC,
    ph::PT_TLS,
    ph::PT_GNU_RELRO,
    PT_GNU_PROPERTY,
    ph::PT_GNU_STACK,
];

impl Roots<'_> {
    pub(super) fn compare_loading(&mut self) {
        let [a, b] = self.files.both().map(|file| file.image.entry);
        self.address(Usage::Transfer, Pair::new(a, b), 0, || "the entry point");
        self.compare_segments();
        self.compare_mappings();
        self.compare_search_tables();
        self.compare_tags();
        self.compare_symbols();
    }

    fn compare_segments(&mut self) {
        let layout = |it: &Segment<'_>| (it.address, it.file_size, it.size, it.flags, it.alignment);
        let describe =
            |it: &Segment<'_>| format!("{:#x}, {} bytes, flags {}", it.address, it.size, it.flags);
        for kind in FIXED_SEGMENTS {
            let [a, b] = (self.files.both())
                .map(|file| file.image.segments.iter().rfind(|it| it.kind == kind));
            // `-use-gnu-stack` takes that header for the new segment.
            if a.map(layout) != b.map(layout) && !(kind == ph::PT_GNU_STACK && b.is_none()) {
                let cause = format!("{} differs", ph::pt_to_str(kind));
                let texts = [a, b].map(|it| it.map_or("none".into(), describe));
                self.differs(LoadingDiffers, a.map_or(0, |it| it.address), &cause, texts);
            }
        }
    }

    fn compare_mappings(&mut self) {
        let [original, optimised] = self.files.both();
        for section in original.image.loaded_sections() {
            let [a, b] = [original, optimised].map(|file| protection(file, section));
            if a != b && !section.is_code() {
                let cause = format!("`{}` is mapped otherwise", printable(section.name));
                self.differs(LoadingDiffers, section.address, &cause, [a, b]);
            }
        }
        // What is read through the section headers must be what the loader maps.
        let is_astray = |file: &File<'_>, it: &Section<'_>| {
            let mapped = file.bytes(it.address, it.bytes.len() as u64);
            !it.bytes.is_empty() && !std::ptr::eq(mapped, it.bytes)
        };
        for new in optimised.image.loaded_sections() {
            let old = original.image.section_at(new.address);
            if is_astray(optimised, new) && !old.is_some_and(|it| is_astray(original, it)) {
                let cause = format!("no segment maps `{}` to its address", printable(new.name));
                self.differs(
                    LoadingDiffers,
                    new.address,
                    &cause,
                    ["mapped", "not mapped"],
                );
            }
        }
        let segments = optimised.image.segments.iter();
        let loads = segments.filter(|it| it.is_loaded() && it.size > 0);
        let mut neighbours = loads.clone().zip(loads.skip(1));
        if let Some((_, later)) =
            neighbours.find(|(a, b)| a.address.saturating_add(a.size) > b.address)
        {
            let cause = "the loaded segments cannot all be mapped";
            let texts = ["in order", "overlapping or out of order"];
            self.differs(LoadingDiffers, later.address, cause, texts);
        }
    }

    fn compare_search_tables(&mut self) {
        let both @ [original, optimised] = self.files.both();
        if optimised.is_table_sorted < original.is_table_sorted {
            let texts = both.map(|file| match file.is_table_sorted {
                None => "missing or unreadable",
                Some(false) => "out of order",
                Some(true) => "in order",
            });
            let headers = both.map(|file| file.image.section(".eh_frame_hdr"));
            let [a, b] = headers.map(|it| it.map_or(0, |it| it.address));
            let cause = "the unwinder cannot search `.eh_frame_hdr`";
            let finding = Finding::new(Code::UnwindDiffers, Pair::new(a, b), cause, texts);
            self.findings.push(finding);
        }
        // The PLT is compared as bytes, so no walk asks for its rows.
        let sections = original.image.loaded_sections().iter();
        for plt in sections.filter(|it| it.is_plt()) {
            let [a, b] = both.map(|file| file.unwind.rows(&file.fde_at(plt.address)?));
            let code = match b {
                _ if a == b => continue,
                // `-use-old-text` loses the entry, which no exception needs.
                None => Code::ImpreciseUnwind,
                Some(_) => Code::UnwindDiffers,
            };
            let texts = [a, b].map(|rows| format!("{} rows", rows.map_or(0, |rows| rows.len())));
            self.differs(
                code,
                plt.address,
                "the unwind rules of the PLT differ",
                texts,
            );
        }
        if original.unwind.has_lost_entries
            && let Some(damage) = original.unwind.damage.first()
        {
            let cause = "an unwind entry cannot be read";
            let texts = [&damage.cause, "not compared"];
            self.differs(Code::UnprovedMetadata, damage.address, cause, texts);
        }
    }

    fn compare_tags(&mut self) {
        let [original, optimised] = self.files.both();
        let mut segments = original.image.segments.iter();
        let dynamic = segments.find(|it| it.kind == ph::PT_DYNAMIC);
        let at = dynamic.map_or(0, |it| it.address);
        let mut values: BTreeMap<u64, [Vec<u64>; 2]> = BTreeMap::new();
        for (side, file) in [original, optimised].into_iter().enumerate() {
            for entry in &file.image.dynamic {
                // `-plt` asks for binding at start-up.
                let value = match entry.tag {
                    tag if RELOCATION_TAGS.contains(&tag) => continue,
                    dt::DT_FLAGS => Some(entry.value & !dt::DF_BIND_NOW).filter(|&bits| bits != 0),
                    dt::DT_FLAGS_1 => Some(entry.value & !dt::DF_1_NOW).filter(|&bits| bits != 0),
                    _ => Some(entry.value),
                };
                values.entry(entry.tag).or_default()[side].extend(value);
            }
        }
        for (tag, [a, b]) in values {
            let name = dt::tag_to_str(tag);
            if let (dt::DT_INIT | dt::DT_FINI, &[a], &[b]) = (tag, &a[..], &b[..]) {
                self.address(Usage::Transfer, Pair::new(a, b), at, || name);
            } else if a != b {
                let texts = [a, b].map(|it| format!("{it:#x?}").replace(['\n', ' '], ""));
                self.differs(LoadingDiffers, at, &format!("{name} differs"), texts);
            }
        }
        if original.binds_now() && !optimised.binds_now() {
            self.differs(
                LoadingDiffers,
                at,
                "imports are bound later",
                ["now", "lazily"],
            );
        }
    }

    /// Hash tables and names are compared as data, so entries must keep their positions.
    fn compare_symbols(&mut self) {
        let both @ [original, optimised] = self.files.both();
        let mut sections = original.image.sections.iter();
        let Some(table) = sections.find(|it| it.kind == sh::SHT_DYNSYM) else {
            return;
        };
        for a in original.image.dynamic_symbols() {
            let at = table.address + (a.index * sym::sym64::SIZEOF_SYM) as u64;
            let what = || format!("the dynamic symbol `{}`", printable(a.name));
            let kind = sym::st_type(a.info);
            let is_code =
                a.address.is_some_and(|it| original.image.is_code(it)) && kind != sym::STT_SECTION;
            let agrees = |b: &DynamicSymbol<'_>| {
                (a.name, a.info, a.other, a.is_defined) == (b.name, b.info, b.other, b.is_defined)
                    && (is_code && b.address.is_some() || a.size == b.size)
            };
            match optimised.image.dynamic_symbol(a.index).filter(agrees) {
                Some(b) if is_code && b.address.is_some() => {
                    let usage = match kind {
                        sym::STT_GNU_IFUNC => Usage::Transfer,
                        _ => Usage::Pointer,
                    };
                    self.address(usage, Pair::new(a.value, b.value), at, what);
                }
                Some(b) if (a.value, a.address) == (b.value, b.address) => {}
                Some(b) if self.files.is_layout_symbol(Pair::new(a.value, b.value)) => {}
                // No relocation of a linker names the symbol of a section of code.
                Some(_) if kind == sym::STT_SECTION && original.image.is_code(a.value) => {}
                _ => {
                    let texts = both.map(|file| format!("{:02x?}", file.bytes(at, 24)));
                    self.differs(LoadingDiffers, at, &format!("{} differs", what()), texts);
                }
            }
        }
    }
}

/// Whether all of the section is mapped, and can be written.
fn protection(file: &File<'_>, section: &Section<'_>) -> &'static str {
    let segment = file.segment(section.address);
    match segment.filter(|it| it.contains(section.end() - 1)) {
        Some(segment) if segment.is_writable() => "writable",
        Some(segment) if segment.flags & ph::PF_R != 0 => "read-only",
        _ => "not mapped",
    }
}
