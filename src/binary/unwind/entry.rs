//! One unwind entry in full, with the place of each field.

use std::ops::Range;

use gimli::{CommonInformationEntry, FrameDescriptionEntry, Reader, constants as dw};

use super::fields::Bytes;
use super::table::Table;
use super::{EncodedPointer, Fde, FieldReader, Unwind, opcodes};

/// An FDE, with what its CIE adds. For one from `.debug_frame`, places are offsets in that section.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnwindEntry<'a> {
    /// The code that it describes.
    pub code: Range<u64>,
    /// Where the FDE lies, from its length field on.
    pub record: Range<u64>,
    /// Where its CIE lies.
    pub cie: Range<u64>,
    /// Whether it is in `.eh_frame`. If not, only debuggers use it.
    pub is_loaded: bool,
    /// The field that holds `code.start`. The size follows it, in the same width.
    pub start: EncodedPointer,
    /// The field that names the exception table, if the CIE asks for one. It may be null.
    pub lsda: Option<EncodedPointer>,
    /// The CIE's field that names the personality routine.
    pub personality: Option<EncodedPointer>,
    /// The CIE's letters, such as `zPLR`.
    pub augmentation: &'a [u8],
    /// What steps through the code are multiplied by.
    pub code_alignment: u64,
    /// What offsets in the frame are multiplied by.
    pub data_alignment: i64,
    /// The DWARF register whose rule gives the return address.
    pub return_address: u16,
    /// The CIE's call frame instructions, without padding.
    pub initial_instructions: &'a [u8],
    /// The FDE's call frame instructions, without padding.
    pub instructions: &'a [u8],
    /// Whether the return address is signed with the address of the signing instruction too.
    pub signs_with_pc: bool,
}

/// The fields of a CIE that gimli reads and does not give.
pub(super) struct CieFields<'t> {
    pub augmentation: &'t [u8],
    pub personality: Option<EncodedPointer>,
    pub instructions: &'t [u8],
}

/// The same of an FDE.
pub(super) struct FdeFields<'t> {
    pub start: EncodedPointer,
    pub size: u64,
    pub lsda: Option<EncodedPointer>,
    pub instructions: &'t [u8],
}

impl Table<'_> {
    /// Reads what follows the length and the id of the record at `offset`.
    fn body(&self, offset: usize) -> gimli::Result<FieldReader<'_>> {
        let stored = self.stored.get(offset..).unwrap_or_default();
        let mut reader = FieldReader::over(stored, self.address.wrapping_add(offset as u64));
        let (length, format) = reader.rest.read_initial_length()?;
        let address = reader.address();
        let mut reader = FieldReader::over(reader.rest.split(length)?.slice(), address);
        let id_width = if self.is_loaded {
            4
        } else {
            format.word_size()
        };
        reader.rest.skip(id_width.into())?;
        Ok(reader)
    }

    fn extent(&self, offset: usize) -> Option<Range<u64>> {
        let body = self.body(offset).ok()?;
        let end = body.address().wrapping_add(body.rest.len() as u64);
        Some(self.address.wrapping_add(offset as u64)..end)
    }

    pub(super) fn cie_fields(&self, offset: usize) -> gimli::Result<CieFields<'_>> {
        let mut reader = self.body(offset)?;
        let version = reader.rest.read_u8()?;
        let augmentation = reader.rest.read_null_terminated_slice()?.slice();
        if version == 4 && !self.is_loaded {
            reader.rest.skip(2)?;
        }
        reader.rest.read_uleb128()?;
        reader.rest.read_sleb128()?;
        match version {
            1 => reader.rest.skip(1)?,
            _ => _ = reader.rest.read_uleb128()?,
        }
        let mut personality = None;
        if let [b'z', letters @ ..] = augmentation {
            let mut data = reader.augmentation_data()?;
            for letter in letters.iter().filter(|letter| b"PLR".contains(letter)) {
                let encoding = dw::DwEhPe(data.rest.read_u8()?);
                if *letter == b'P' {
                    personality = Some(data.encoded(encoding)?);
                }
            }
        }
        let instructions = reader.rest.slice();
        Ok(CieFields {
            augmentation,
            personality,
            instructions,
        })
    }

    pub(super) fn fde_fields(
        &self,
        offset: usize,
        cie: &CommonInformationEntry<Bytes<'_>>,
    ) -> gimli::Result<FdeFields<'_>> {
        let mut reader = self.body(offset)?;
        let encoding = cie.fde_address_encoding().unwrap_or(dw::DW_EH_PE_absptr);
        let start = reader.encoded(encoding)?;
        let size = reader.number(encoding)?;
        let mut lsda = None;
        if cie.augmentation().is_some() {
            let mut data = reader.augmentation_data()?;
            let encoding = cie.lsda_encoding().filter(|encoding| !encoding.is_absent());
            lsda = encoding
                .map(|encoding| data.encoded(encoding))
                .transpose()?;
        }
        let instructions = reader.rest.slice();
        Ok(FdeFields {
            start,
            size,
            lsda,
            instructions,
        })
    }
}

impl FieldReader<'_> {
    fn augmentation_data(&mut self) -> gimli::Result<Self> {
        let length = self.rest.read_uleb128()?;
        let address = self.address();
        Ok(Self::over(
            self.rest.split(length as usize)?.slice(),
            address,
        ))
    }
}

impl Unwind<'_> {
    /// `None` if some of the entry is not understood.
    pub fn describe(&self, fde: &Fde) -> Option<UnwindEntry<'_>> {
        let (table, offset) = self.locate(fde);
        let entry: FrameDescriptionEntry<_> = table.parse(offset).ok()?;
        let cie = entry.cie();
        let common = table.cie_fields(cie.offset()).ok()?;
        let own = table.fde_fields(offset, cie).ok()?;
        let survey = |program| opcodes::survey(program, table.architecture, own.start.width.into());
        let (initial, rest) = (
            survey(common.instructions).ok()?,
            survey(own.instructions).ok()?,
        );
        Some(UnwindEntry {
            code: entry.initial_address()..entry.end_address(),
            record: table.extent(offset)?,
            cie: table.extent(cie.offset())?,
            is_loaded: table.is_loaded,
            start: own.start,
            lsda: own.lsda,
            personality: common.personality,
            augmentation: common.augmentation,
            code_alignment: cie.code_alignment_factor(),
            data_alignment: cie.data_alignment_factor(),
            return_address: cie.return_address_register().0,
            initial_instructions: &common.instructions[..initial.length],
            instructions: &own.instructions[..rest.length],
            signs_with_pc: !(initial.signs_with_pc.is_empty() && rest.signs_with_pc.is_empty()),
        })
    }
}
