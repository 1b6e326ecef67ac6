//! Walks over the records of `.eh_frame` or `.debug_frame`, and notes what cannot be read.

use std::borrow::Cow;

use gimli::{
    BaseAddresses, CommonInformationEntry, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, LittleEndian, ParsedEhFrameHdr, Reader, UnwindSection,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::fields::Bytes;
use super::frames::{Fde, IN_DEBUG_FRAME};
use super::opcodes;
use crate::binary::elf::{Architecture, Damage, Image};

/// One of the two sections.
pub(super) struct Table<'a> {
    pub stored: Cow<'a, [u8]>,
    /// A copy in which what gimli refuses is spelt in its nearest known form, if there is any.
    respelt: Option<Vec<u8>>,
    pub address: u64,
    pub bases: BaseAddresses,
    pub architecture: Architecture,
    pub is_loaded: bool,
    /// Whether each FDE follows its own CIE, as gold and lld arrange them.
    pub is_grouped: bool,
}

/// What a walk over one table found.
#[derive(Default)]
pub(super) struct Found {
    pub fdes: Vec<Fde>,
    pub damage: Vec<Damage>,
    pub unread_rules: Vec<u64>,
    pub has_lost_entries: bool,
}

/// `.eh_frame_hdr`.
pub(super) struct SearchTable<'a> {
    pub header: ParsedEhFrameHdr<Bytes<'a>>,
    bases: BaseAddresses,
}

impl<'a> SearchTable<'a> {
    pub fn parse(bytes: &'a [u8], address: u64) -> Option<Self> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(address);
        let header = EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?;
        Some(Self { header, bases })
    }

    pub fn len(&self) -> Option<usize> {
        Iterator::size_hint(&self.header.table()?.iter(&self.bases)).1
    }

    /// The addresses of the code and of its FDE.
    pub fn entries(&self) -> impl Iterator<Item = (u64, u64)> {
        let table = self.header.table();
        let entries = table.iter().flat_map(|table| table.iter(&self.bases));
        let addresses = entries.map_while(|entry| {
            let (start, record) = entry.ok()?;
            Some((start.direct().ok()?, record.direct().ok()?))
        });
        addresses.collect::<Vec<_>>().into_iter()
    }
}

impl Found {
    pub fn lose(&mut self, address: u64, cause: impl ToString) {
        self.has_lost_entries = true;
        self.damage.push(Damage::new(address, cause));
    }
}

impl<'a> Table<'a> {
    pub fn new(image: &Image<'a>, stored: Cow<'a, [u8]>, address: Option<u64>) -> Self {
        Self {
            stored,
            respelt: None,
            address: address.unwrap_or(0),
            bases: BaseAddresses::default().set_eh_frame(address.unwrap_or(0)),
            architecture: image.architecture,
            is_loaded: address.is_some(),
            is_grouped: address.is_some(),
        }
    }

    /// For following instructions it serves `.debug_frame` too.
    pub fn section(&self) -> EhFrame<Bytes<'_>> {
        let mut section = EhFrame::new(
            self.respelt.as_deref().unwrap_or(&self.stored),
            LittleEndian,
        );
        section.set_address_size(8);
        if self.architecture == Architecture::AArch64 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        section
    }

    fn debug_section(&self) -> DebugFrame<Bytes<'_>> {
        let mut section = DebugFrame::from(*gimli::Section::reader(&self.section()));
        section.set_address_size(8);
        section
    }

    fn cie(&self, offset: usize) -> gimli::Result<CommonInformationEntry<Bytes<'_>>> {
        match self.is_loaded {
            true => self.section().cie_from_offset(&self.bases, offset.into()),
            false => self
                .debug_section()
                .cie_from_offset(&self.bases, offset.into()),
        }
    }

    pub fn parse(&self, offset: usize) -> gimli::Result<FrameDescriptionEntry<Bytes<'_>>> {
        let (bases, at) = (&self.bases, offset);
        match self.is_loaded {
            true => (self.section()).fde_from_offset(bases, at.into(), |_, _, cie| self.cie(cie.0)),
            false => (self.debug_section())
                .fde_from_offset(bases, at.into(), |_, _, cie| self.cie(cie.0)),
        }
    }

    /// The offset after the record at `offset`, and that of its CIE, which may be itself.
    fn frame(&self, offset: usize) -> Option<(usize, usize)> {
        let mut rest = EndianSlice::new(self.stored.get(offset..)?, LittleEndian);
        let (length, format) = rest.read_initial_length().ok()?;
        let id_at = self.stored.len() - rest.len();
        let mut body = rest.split(length).ok()?;
        let cie = match self.is_loaded {
            true => match body.read_u32().ok()? {
                0 => offset,
                distance => id_at.checked_sub(distance as usize)?,
            },
            false => match body.read_offset(format).ok()? {
                0xffff_ffff | usize::MAX => offset,
                cie => cie,
            },
        };
        Some((id_at + length, cie)).filter(|_| offset < IN_DEBUG_FRAME as usize)
    }

    /// The offset of each FDE and of its CIE. `is_bounded` says that only records can be in `stored`.
    fn records(
        &mut self,
        index: Option<&SearchTable<'_>>,
        is_bounded: bool,
        found: &mut Found,
    ) -> Vec<(usize, usize)> {
        let (mut records, mut offset, mut last_cie) = (Vec::new(), 0, 0);
        while let Some((end, cie)) = self.frame(offset) {
            if cie == offset {
                last_cie = cie;
            } else {
                self.is_grouped &= cie == last_cie;
                records.push((offset, cie));
            }
            offset = end;
        }
        let rest = &self.stored[offset..];
        let is_terminated = rest.is_empty() || rest.starts_with(&[0; 4]);
        // A damaged length derails the walk; the search table still leads to the other entries.
        let walked = records.len();
        if let Some(index) = index.filter(|index| !is_terminated || index.len() > Some(walked)) {
            for (_, address) in index.entries() {
                let offset = address.wrapping_sub(self.address) as usize;
                match self.frame(offset).filter(|&(_, cie)| cie != offset) {
                    Some((_, cie)) => records.push((offset, cie)),
                    None if found.has_lost_entries => {}
                    None => found.lose(address, "the search table names it, and it is no FDE"),
                }
            }
            records.sort_unstable();
            records.dedup();
        }
        let address = self.address.wrapping_add(offset as u64);
        if !is_terminated {
            found.lose(address, "its length or its CIE is out of range");
        } else if is_bounded
            && rest.len() >= MIN_RECORD_BYTES
            && index.and_then(SearchTable::len).is_none()
        {
            found.lose(address, "it is zeroed, and ends the table early");
        }
        records
    }

    pub fn read(&mut self, index: Option<&SearchTable<'_>>, is_bounded: bool, found: &mut Found) {
        let records = self.records(index, is_bounded, found);
        let offset_of =
            |table: &Self, part: &[u8]| part.as_ptr().addr() - table.stored.as_ptr().addr();
        if self.architecture == Architecture::AArch64 {
            // B (the key that signs) and G (a tagged stack) have no data, and nor has S.
            for cie in records
                .iter()
                .map(|record| record.1)
                .collect::<FxHashSet<_>>()
            {
                let Ok(fields) = self.cie_fields(cie) else {
                    continue;
                };
                let start = offset_of(self, fields.augmentation);
                let letters = (start..).zip(fields.augmentation);
                let unknown = letters.filter(|(_, letter)| b"BG".contains(letter));
                self.respell(unknown.map(|(at, _)| at).collect(), b'S');
            }
        }
        let mut signs_with_pc = Vec::new();
        let mut survey = |program: &[u8], width: u8| {
            let survey = opcodes::survey(program, self.architecture, width.into())?;
            signs_with_pc.extend(
                survey
                    .signs_with_pc
                    .iter()
                    .map(|at| offset_of(self, program) + at),
            );
            Ok::<_, String>(())
        };
        let mut cies = FxHashMap::default();
        found.fdes.reserve(records.len());
        for (offset, cie_offset) in records {
            let place = |offset: usize| self.address.wrapping_add(offset as u64);
            let cie = cies.entry(cie_offset).or_insert_with(|| {
                let parsed = self
                    .cie(cie_offset)
                    .and_then(|cie| Ok((cie, self.cie_fields(cie_offset)?)));
                let (cie, fields) = parsed
                    .map_err(|error| found.lose(place(cie_offset), error))
                    .ok()?;
                let unknown = survey(fields.instructions, 8).err();
                found.damage.extend(
                    unknown
                        .iter()
                        .map(|cause| Damage::new(place(cie_offset), cause)),
                );
                Some((cie, unknown.is_none()))
            });
            let Some((cie, is_cie_known)) = cie else {
                continue;
            };
            let fields = match self.fde_fields(offset, cie) {
                Ok(fields) => fields,
                Err(error) => {
                    found.lose(place(offset), error);
                    continue;
                }
            };
            let unknown = survey(fields.instructions, fields.start.width).err();
            if unknown.is_some() || !*is_cie_known {
                found.unread_rules.push(fields.start.target);
                found
                    .damage
                    .extend(unknown.map(|cause| Damage::new(place(offset), cause)));
            }
            found.fdes.push(Fde {
                address: fields.start.target,
                size: fields.size.try_into().unwrap_or(u32::MAX),
                offset: offset as u32 | if self.is_loaded { 0 } else { IN_DEBUG_FRAME },
                lsda: fields.lsda.map_or(0, |lsda| lsda.target),
            });
        }
        drop(cies);
        self.respell(signs_with_pc, opcodes::NEGATE_RA_STATE);
    }

    fn respell(&mut self, offsets: Vec<usize>, byte: u8) {
        for offset in offsets {
            self.respelt.get_or_insert_with(|| self.stored.to_vec())[offset] = byte;
        }
    }
}

/// Fewer bytes than this after the terminator are padding.
const MIN_RECORD_BYTES: usize = 20;
