//! `.eh_frame`: which code each FDE covers, and where that code has a stack frame.

use gimli::{
    BaseAddresses, CallFrameInstruction as Cfi, CieOrFde, CommonInformationEntry, EhFrame,
    EhFrameHdr, EhFrameOffset, EndianSlice, FrameDescriptionEntry, LittleEndian, ParsedEhFrameHdr,
    Register, UnwindSection,
};
use rustc_hash::FxHashMap;

use crate::binary::elf::{Architecture, Damage, Image};

pub(crate) type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Fde {
    pub address: u64,
    pub size: u32,
    /// Where the entry is in `.eh_frame`.
    offset: u32,
    /// The address of the exception table, or zero.
    pub lsda: u64,
}

pub(crate) struct Unwind<'a> {
    /// In the order of `.eh_frame`, which is nearly that in which compilers emitted the code.
    pub fdes: Vec<Fde>,
    pub damage: Vec<Damage>,
    pub section: EhFrame<Bytes<'a>>,
    pub bases: BaseAddresses,
    /// Whether each FDE follows its own CIE, as gold and lld arrange them.
    is_grouped: bool,
    cies: FxHashMap<usize, CommonInformationEntry<Bytes<'a>, usize>>,
    /// The rule for the frame address on entry to a function.
    entry_rule: (Register, i64),
}

impl<'a> Unwind<'a> {
    pub fn read(image: &Image<'a>) -> Self {
        let mut bases = BaseAddresses::default();
        let index = image.section(".eh_frame_hdr").and_then(|header| {
            bases = bases.clone().set_eh_frame_hdr(header.address);
            EhFrameHdr::new(header.bytes, LittleEndian)
                .parse(&bases, 8)
                .ok()
        });
        let (address, bytes) = match (image.section(".eh_frame"), &index) {
            (Some(section), _) => (section.address, section.bytes),
            (None, Some(index)) => {
                let address = index.eh_frame_ptr().pointer();
                (address, image.bytes_from(address))
            }
            (None, None) => (0, &[][..]),
        };
        let mut section = EhFrame::new(bytes, LittleEndian);
        section.set_address_size(8);
        let entry_rule = match image.architecture {
            Architecture::X86_64 => (gimli::X86_64::RSP, 8),
            Architecture::AArch64 => {
                section.set_vendor(gimli::Vendor::AArch64);
                (gimli::AArch64::SP, 0)
            }
        };
        let (fdes, damage, cies) = Default::default();
        let mut unwind = Self {
            fdes,
            damage,
            section,
            bases: bases.set_eh_frame(address),
            is_grouped: true,
            cies,
            entry_rule,
        };
        unwind.walk(address);
        if let Some(index) = index {
            unwind.recover(&index, address);
        }
        unwind
    }

    fn walk(&mut self, base: u64) {
        let (section, bases) = (self.section, self.bases.clone());
        let mut entries = section.entries(&bases);
        let (mut last, mut last_cie) = (0, 0);
        loop {
            let (offset, parsed) = match entries.next() {
                Ok(None) => return,
                Ok(Some(CieOrFde::Cie(cie))) => {
                    (last, last_cie) = (cie.offset(), cie.offset());
                    self.cies.insert(last, cie);
                    continue;
                }
                Ok(Some(CieOrFde::Fde(fde))) => {
                    self.is_grouped &= fde.cie_offset().0 == last_cie;
                    (fde.offset(), fde.parse(|_, _, cie| self.cie(cie)))
                }
                Err(error) => (last, Err(error)),
            };
            last = offset;
            match parsed {
                Ok(fde) => self.add(&fde),
                Err(error) => {
                    let address = base.wrapping_add(offset as u64);
                    self.damage.push(Damage {
                        address,
                        cause: error.to_string(),
                    });
                }
            }
        }
    }

    /// A damaged length derails the walk; the search table still leads to the other entries.
    fn recover(&mut self, index: &ParsedEhFrameHdr<Bytes<'a>>, base: u64) {
        let Some(table) = index.table() else { return };
        let bases = self.bases.clone();
        let mut entries = table.iter(&bases);
        let walked = self.fdes.len();
        if self.damage.is_empty()
            && Iterator::size_hint(&entries)
                .1
                .is_some_and(|count| count <= walked)
        {
            return;
        }
        while let Ok(Some((_, pointer))) = entries.next() {
            let offset = pointer.pointer().wrapping_sub(base) as u32;
            if self.fdes[..walked]
                .binary_search_by_key(&offset, |fde| fde.offset)
                .is_err()
                && let Some(fde) = self.parse(offset)
            {
                self.add(&fde);
            }
        }
        self.fdes.sort_by_key(|fde| fde.offset);
        self.fdes.dedup_by_key(|fde| fde.offset);
    }

    fn add(&mut self, fde: &FrameDescriptionEntry<Bytes<'a>>) {
        self.fdes.push(Fde {
            address: fde.initial_address(),
            size: fde.len().try_into().unwrap_or(u32::MAX),
            offset: fde.offset() as u32,
            lsda: fde.lsda().map_or(0, gimli::Pointer::pointer),
        });
    }

    fn cie(
        &self,
        offset: EhFrameOffset,
    ) -> gimli::Result<CommonInformationEntry<Bytes<'a>, usize>> {
        let known = self.cies.get(&offset.0).cloned();
        known.map_or_else(|| self.section.cie_from_offset(&self.bases, offset), Ok)
    }

    fn parse(&self, offset: u32) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
        let offset = EhFrameOffset(offset as usize);
        self.section
            .fde_from_offset(&self.bases, offset, |_, _, cie| self.cie(cie))
            .ok()
    }

    /// The whole entry, for its rules and personality routine.
    pub fn entry(&self, fde: &Fde) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
        self.parse(fde.offset)
    }

    /// Whether a frame is already built at the first instruction, as it never is after a call.
    pub fn starts_in_frame(&self, fde: &Fde) -> bool {
        self.frame_changes(fde, fde.address)
            .first()
            .is_some_and(|&first| first == fde.address)
    }

    /// Whether the linker has taken the FDE away from the one that was emitted before it. Some
    /// assemblers put a fragment's frame into a CIE of its own, and some linkers sort by CIE.
    pub fn is_displaced(&self, fde: &Fde) -> bool {
        let builds_frame = |entry: FrameDescriptionEntry<Bytes<'a>>| {
            let mut program = entry.cie().instructions(&self.section, &self.bases);
            // An ordinary CIE only sets the frame address and, on x86-64, the return address.
            let usual = if self.entry_rule.1 == 0 { 1 } else { 2 };
            let instructions = std::iter::from_fn(|| program.next().ok()?);
            instructions
                .filter(|instruction| *instruction != Cfi::Nop)
                .nth(usual)
                .is_some()
        };
        self.is_grouped && self.entry(fde).is_some_and(builds_frame)
    }

    /// The addresses, up to `last`, at which the code builds and drops its frame by turns.
    pub fn frame_changes(&self, fde: &Fde, last: u64) -> Vec<u64> {
        let mut changes = Vec::new();
        let Some(entry) = self.entry(fde) else {
            return changes;
        };
        let cie = entry.cie();
        let (mut rule, mut remembered, mut address) = (self.entry_rule, Vec::new(), fde.address);
        let mut note = |rule, address| {
            if (rule != self.entry_rule) != (changes.len() % 2 == 1) {
                changes.push(address);
            }
        };
        let scaled = |offset: i64| offset.wrapping_mul(cie.data_alignment_factor());
        let (section, bases) = (&self.section, &self.bases);
        for mut program in [
            cie.instructions(section, bases),
            entry.instructions(section, bases),
        ] {
            while address <= last
                && let Ok(Some(instruction)) = program.next()
            {
                match instruction {
                    Cfi::AdvanceLoc { delta: delta @ 1.. } => {
                        note(rule, address);
                        address = address.saturating_add(
                            cie.code_alignment_factor().saturating_mul(delta.into()),
                        );
                    }
                    Cfi::DefCfa { register, offset } => rule = (register, offset as i64),
                    Cfi::DefCfaSf {
                        register,
                        factored_offset,
                    } => rule = (register, scaled(factored_offset)),
                    Cfi::DefCfaRegister { register } => rule.0 = register,
                    Cfi::DefCfaOffset { offset } => rule.1 = offset as i64,
                    Cfi::DefCfaOffsetSf { factored_offset } => rule.1 = scaled(factored_offset),
                    Cfi::DefCfaExpression { .. } => rule.0 = Register(u16::MAX),
                    Cfi::RememberState => remembered.push(rule),
                    Cfi::RestoreState => rule = remembered.pop().unwrap_or(rule),
                    _ => {}
                }
            }
        }
        note(rule, address);
        changes
    }
}
