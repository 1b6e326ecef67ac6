//! A whole rewriter on boltlite's public interface. It decodes nothing and parses no unwind entry.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use boltlite::code::{Encoding, Reference, ReferenceKind, References};
use boltlite::elf::{DynamicRelocation, RelocationKind};
use boltlite::{Architecture, BinaryContext, Function, FunctionKind};
use goblin::elf::{dynamic as dt, program_header as ph, section_header as sh};
use petgraph::unionfind::UnionFind;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Code keeps its place within a cache line, and so the alignment of any constants in it.
const LINE: u64 = 64;
const PAGE: u64 = 1 << 16;
/// A field of fewer bits may not reach across the file.
const LONG_FIELD: u32 = 26;

pub struct Shuffled<'c> {
    pub bytes: Vec<u8>,
    /// Of the bytes in functions and fragments, without the PLT and the dead copies that BOLT leaves.
    pub moved_share: f64,
    pub stayed: Vec<(Function<'c>, String)>,
}

pub fn shuffle<'c>(context: &'c BinaryContext<'c>, seed: u64) -> anyhow::Result<Shuffled<'c>> {
    ensure!(
        context.is_position_independent(),
        "only a PIE or a shared library marks its pointers"
    );
    let references = context.references();
    let obstacle = |function: Function<'_>| references.mobility(function.id()).family;
    let describe =
        |it: boltlite::code::Obstacle| format!("{} (at {:#x})", it.kind.describe(), it.address);
    let mut reasons: Vec<_> = context
        .functions()
        .map(|it| obstacle(it).map(describe))
        .collect();
    let mut groups = groups(context, &references);
    groups.sort_by_key(|group| xxh3_64_with_seed(&group[0].address().to_le_bytes(), seed));
    loop {
        for group in &groups {
            if let Some(anchor) = group.iter().find(|it| reasons[it.id().index()].is_some()) {
                for member in group {
                    reasons[member.id().index()]
                        .get_or_insert_with(|| format!("it is tied to {}", anchor.display_name()));
                }
            }
        }
        let movers = groups
            .iter()
            .flatten()
            .filter(|it| reasons[it.id().index()].is_none());
        let mut file = Rewrite::lay_out(context, &references, movers.copied())?;
        let relocations = context
            .dynamic_relocations()
            .into_iter()
            .map(|it| (it.slot, it))
            .collect();
        let certain = references.all().iter().filter(|it| it.is_certain);
        let failed: Vec<_> = certain
            .filter(|it| file.mend(it, &relocations).is_none())
            .collect();
        if failed.is_empty() {
            file.mend_symbols();
            file.mend_unwind_index()?;
            file.add_headers()?;
            let code = context
                .functions()
                .filter(|it| !matches!(it.kind(), FunctionKind::Plt | FunctionKind::Original));
            let (all, stayed): (Vec<_>, Vec<_>) = code
                .map(|it| {
                    (
                        it.size(),
                        reasons[it.id().index()].take().map(|reason| (it, reason)),
                    )
                })
                .unzip();
            let stayed: Vec<_> = stayed.into_iter().flatten().collect();
            let stayed_size: u64 = stayed.iter().map(|it| it.0.size()).sum();
            let moved_share = 1.0 - stayed_size as f64 / all.iter().sum::<u64>().max(1) as f64;
            return Ok(Shuffled {
                bytes: file.bytes,
                moved_share,
                stayed,
            });
        }
        let before = reasons.iter().flatten().count();
        for it in failed {
            for function in ends(context, it).into_iter().flatten() {
                reasons[function.id().index()].get_or_insert_with(|| {
                    format!("the field at {:#x} cannot hold its new address", it.from)
                });
            }
        }
        ensure!(
            reasons.iter().flatten().count() > before,
            "a reference cannot be written back"
        );
    }
}

/// The function that a reference's value counts from, and the one that its target moves with.
fn ends<'c>(context: &'c BinaryContext<'c>, it: &Reference) -> [Option<Function<'c>>; 2] {
    let origin = match it.encoding {
        Encoding::Distance { base, .. } => base,
        _ => it.from,
    };
    let at = |address| context.function_containing(address);
    let owner = match it.kind {
        ReferenceKind::Unwind if it.via == boltlite::code::Via::Direct => at(it.destination),
        // Compilers send the cases that cannot happen to the end of their function.
        ReferenceKind::Branch | ReferenceKind::Jump | ReferenceKind::TableEntry => {
            at(it.target).or(at(it.target.wrapping_sub(1)))
        }
        _ => at(it.target),
    };
    [at(origin), owner]
}

/// The pieces that a short field or a fall-through joins, each group in address order.
fn groups<'c>(
    context: &'c BinaryContext<'c>,
    references: &References<'_>,
) -> Vec<Vec<Function<'c>>> {
    let mut ties = UnionFind::new(context.functions().len());
    for &(from, to) in references.fall_throughs() {
        ties.union(from.index(), to.index());
    }
    for it in references
        .all()
        .iter()
        .filter(|it| it.is_certain && it.field.width() < LONG_FIELD)
    {
        if let (Encoding::PcRelative { .. } | Encoding::Distance { .. }, [Some(a), Some(b)]) =
            (it.encoding, ends(context, it))
        {
            ties.union(a.id().index(), b.id().index());
        }
    }
    let mut groups = vec![Vec::new(); context.functions().len()];
    context
        .functions()
        .for_each(|it| groups[ties.find_mut(it.id().index())].push(it));
    groups.retain(|group| !group.is_empty());
    groups
}

/// The new file. In its new segment, addresses and offsets are equal.
struct Rewrite<'c> {
    context: &'c BinaryContext<'c>,
    bytes: Vec<u8>,
    /// By function: what is added to its addresses.
    shifts: Vec<u64>,
    /// Where the new program headers start, and after them the new code.
    segment: u64,
    code: u64,
}

impl<'c> Rewrite<'c> {
    fn lay_out(
        context: &'c BinaryContext<'c>,
        references: &References<'_>,
        movers: impl Iterator<Item = Function<'c>>,
    ) -> anyhow::Result<Self> {
        let mut bytes = context.binary().bytes().to_vec();
        let ends = context
            .segments()
            .iter()
            .map(|it| it.address.saturating_add(it.size));
        let segment = ends.fold(bytes.len() as u64, u64::max);
        ensure!(segment < 1 << 31, "the image is too large");
        let segment = segment.next_multiple_of(PAGE);
        let code = (segment + 56 * (context.segments().len() as u64 + 1)).next_multiple_of(LINE);
        let trap = if context.architecture() == Architecture::X86_64 {
            0xcc
        } else {
            0xd4
        };
        bytes.resize(code as usize, 0);
        let (mut shifts, runs_into) = (
            vec![0; context.functions().len()],
            references.fall_throughs(),
        );
        for function in movers {
            let (old, size) = (function.address(), function.size());
            let new = bytes.len() as u64 + old.wrapping_sub(bytes.len() as u64) % LINE;
            let next = runs_into.binary_search_by_key(&function.id(), |it| it.0);
            let copied = next.map_or(size, |at| context.function(runs_into[at].1).address() - old);
            bytes.resize(new as usize, trap);
            bytes.extend(context.bytes(old, copied));
            let offset = context
                .file_offset(old)
                .context("a function is in no segment")?;
            bytes[offset as usize..][..size as usize].fill(trap);
            shifts[function.id().index()] = new - old;
        }
        Ok(Self {
            context,
            bytes,
            shifts,
            segment,
            code,
        })
    }

    fn shift(&self, function: Option<Function<'_>>) -> u64 {
        function.map_or(0, |it| self.shifts[it.id().index()])
    }

    fn moved(&self, address: u64) -> u64 {
        address + self.shift(self.context.function_containing(address))
    }

    fn put(&mut self, offset: u64, bytes: &[u8]) {
        self.bytes[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    /// `None` if the field cannot hold the new address.
    fn mend(
        &mut self,
        it: &Reference,
        relocations: &HashMap<u64, DynamicRelocation<'_>>,
    ) -> Option<()> {
        let [origin, owner] = ends(self.context, it).map(|end| self.shift(end));
        let holder = self.moved(it.from) - it.from;
        let offset = match it.encoding {
            _ if origin == 0 && owner == 0 => return Some(()),
            Encoding::Relocated => match relocations.get(&it.from)? {
                relocation
                    if matches!(
                        relocation.kind,
                        RelocationKind::Symbol | RelocationKind::JumpSlot
                    ) =>
                {
                    return Some(());
                }
                relocation => relocation.addend_offset?,
            },
            _ if holder != 0 => it.from + holder,
            _ => self.context.file_offset(it.from)?,
        };
        let moved = |address| match address {
            _ if address == it.target => address + owner,
            _ if address == it.from => address + holder,
            _ => address + origin,
        };
        it.patch(&mut self.bytes[offset as usize..], moved).ok()
    }

    fn mend_symbols(&mut self) {
        let context = self.context;
        self.put(24, &self.moved(context.entry_point()).to_le_bytes());
        for it in context
            .dynamic_entries()
            .iter()
            .filter(|it| matches!(it.tag, dt::DT_INIT | dt::DT_FINI))
        {
            self.put(it.value_offset, &self.moved(it.value).to_le_bytes());
        }
        let dynamic = context
            .dynamic_symbols()
            .filter_map(|it| Some((it.value_offset, it.address?)));
        let tables = context
            .sections()
            .iter()
            .filter(|it| it.kind == sh::SHT_SYMTAB);
        let entries = tables.flat_map(|table| {
            (table.offset + 8..)
                .step_by(24)
                .zip(table.bytes.as_chunks::<24>().0)
        });
        let is_in_code = |entry: &[u8; 24]| {
            context
                .sections()
                .get(usize::from(u16::from_le_bytes([entry[6], entry[7]])))
                .is_some_and(|it| it.is_code())
        };
        let local = entries
            .filter(|it| is_in_code(it.1))
            .map(|(offset, entry)| (offset, u64::from_le_bytes(entry.as_chunks().0[1])));
        for (offset, address) in dynamic.chain(local) {
            if self.moved(address) != address {
                self.put(offset - 2, &(context.sections().len() as u16).to_le_bytes());
                self.put(offset, &self.moved(address).to_le_bytes());
            }
        }
    }

    /// The unwinder finds entries in `.eh_frame_hdr` by binary search.
    fn mend_unwind_index(&mut self) -> anyhow::Result<()> {
        let Some(index) = self
            .context
            .segments()
            .iter()
            .find(|it| it.kind == ph::PT_GNU_EH_FRAME && it.bytes.len() > 12)
        else {
            return Ok(());
        };
        ensure!(
            index.bytes[..4] == [1, 0x1b, 0x03, 0x3b],
            "`.eh_frame_hdr` has an unusual encoding"
        );
        let count = u32::from_le_bytes(index.bytes.as_chunks().0[2]) as usize;
        let rows = index.bytes[12..]
            .as_chunks()
            .0
            .as_chunks()
            .0
            .iter()
            .take(count);
        let moved = |distance: i32| {
            self.moved(index.address.wrapping_add_signed(distance.into()))
                .wrapping_sub(index.address) as i32
        };
        let mut rows: Vec<_> = rows
            .map(|&[start, entry]| (moved(i32::from_le_bytes(start)), entry))
            .collect();
        rows.sort_unstable();
        let rows: Vec<_> = rows
            .into_iter()
            .flat_map(|(start, entry)| [start.to_le_bytes(), entry])
            .collect();
        self.put(index.offset + 12, rows.as_flattened());
        Ok(())
    }

    /// Both tables of headers grow by one entry, so both are written anew.
    fn add_headers(&mut self) -> anyhow::Result<()> {
        let (segments, sections) = (self.context.segments(), self.context.sections());
        let header = goblin::elf::Elf::parse_header(&self.bytes)?;
        let (end, table_size) = (self.bytes.len() as u64, 56 * (segments.len() as u64 + 1));
        let segment = |kind: u32, flags: u32, size, alignment| {
            let kind = u64::from(kind) | u64::from(flags) << 32;
            [
                kind,
                self.segment,
                self.segment,
                self.segment,
                size,
                size,
                alignment,
            ]
            .map(u64::to_le_bytes)
            .concat()
        };
        let old = segments
            .iter()
            .zip(self.bytes[header.e_phoff as usize..].chunks(56));
        let mut table: Vec<_> = old
            .map(|(it, old)| {
                if it.kind == ph::PT_PHDR {
                    segment(it.kind, it.flags, table_size, 8)
                } else {
                    old.to_vec()
                }
            })
            .collect();
        let last_load = segments
            .iter()
            .rposition(|it| it.is_loaded())
            .context("nothing is loaded")?;
        table.insert(
            last_load + 1,
            segment(ph::PT_LOAD, ph::PF_R | ph::PF_X, end - self.segment, PAGE),
        );
        self.put(self.segment, &table.concat());
        self.put(32, &self.segment.to_le_bytes());
        self.put(56, &(header.e_phnum + 1).to_le_bytes());
        if let Some(text) = sections
            .iter()
            .position(|it| it.name == b".text")
            .filter(|_| header.e_shnum > 0)
        {
            let (old, new) = (header.e_shoff as usize, end.next_multiple_of(8));
            self.bytes.resize(new as usize, 0);
            self.bytes
                .extend_from_within(old..old + 64 * sections.len());
            self.bytes
                .extend_from_within(old + 64 * text..old + 64 * (text + 1));
            self.put(
                new + 64 * sections.len() as u64 + 16,
                &[self.code, self.code, end - self.code]
                    .map(u64::to_le_bytes)
                    .concat(),
            );
            self.put(40, &new.to_le_bytes());
            self.put(60, &(header.e_shnum + 1).to_le_bytes());
        }
        Ok(())
    }
}
