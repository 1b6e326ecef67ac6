//! Hands the DWARF sections to gimli, decompressed.

use std::borrow::Cow;
use std::io::Read;

use gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use goblin::elf::section_header::SHF_COMPRESSED;
use rayon::prelude::*;

use crate::binary::elf::{Image, Section};

pub(crate) type Reader<'a> = EndianSlice<'a, LittleEndian>;

const MAX_SECTION_BYTES: u64 = 1 << 32;
const ELFCOMPRESS_ZLIB: u32 = 1;
const ELFCOMPRESS_ZSTD: u32 = 2;

/// What it takes to read entries and line tables. Indexes and macros are never decompressed.
const NEEDED: [SectionId; 12] = [
    SectionId::DebugInfo,
    SectionId::DebugTypes,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
];

/// A DWARF section that cannot be decompressed.
#[derive(Debug, thiserror::Error)]
#[error("cannot decompress {section}: {cause}")]
pub struct DwarfError {
    section: &'static str,
    cause: String,
}

pub(crate) struct Sections<'a>(Vec<(SectionId, Cow<'a, [u8]>)>);

impl<'a> Sections<'a> {
    /// The DWARF of the separate debug file or, if that has none, of the binary.
    pub fn of(image: &Image<'a>) -> Result<Self, DwarfError> {
        let named = |sections: &[Section<'a>], name: &str| {
            sections
                .iter()
                .find(|section| section.name == name.as_bytes())
                .copied()
        };
        let is_separate = named(&image.debug_sections, ".debug_info").is_some();
        let sections = if is_separate {
            &image.debug_sections
        } else {
            &image.sections
        };
        Self::load(|name| {
            named(sections, name).map(|section| (section.bytes, section.has(SHF_COMPRESSED)))
        })
    }

    /// `find` gives the bytes of a named section, and whether it is `SHF_COMPRESSED`.
    pub fn load(
        find: impl Fn(&str) -> Option<(&'a [u8], bool)> + Sync,
    ) -> Result<Self, DwarfError> {
        let load = |id: SectionId| {
            let contents = match find(id.name()) {
                Some((bytes, false)) => Ok(Cow::Borrowed(bytes)),
                Some((bytes, true)) => decompress(bytes).map(Cow::Owned),
                None => Ok(Cow::default()),
            };
            contents
                .map(|bytes| (id, bytes))
                .map_err(|cause| DwarfError {
                    section: id.name(),
                    cause,
                })
        };
        // Gathered first, so that the error reported does not depend on the threads.
        let loaded: Vec<_> = NEEDED.into_par_iter().with_max_len(1).map(load).collect();
        loaded.into_iter().collect::<Result<_, _>>().map(Self)
    }

    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        let Ok(dwarf) = Dwarf::load(|wanted| {
            let bytes = self
                .0
                .iter()
                .find(|(id, _)| *id == wanted)
                .map_or(&[][..], |(_, bytes)| bytes);
            Ok::<_, std::convert::Infallible>(Reader::new(bytes, LittleEndian))
        });
        dwarf
    }
}

/// The output grows with the data, so a false size in the header allocates nothing.
fn decompress(section: &[u8]) -> Result<Vec<u8>, String> {
    let (header, data) = section
        .split_first_chunk::<24>()
        .ok_or("its header is cut off")?;
    let words = header.as_chunks().0;
    let (format, size) = (
        u64::from_le_bytes(words[0]) as u32,
        u64::from_le_bytes(words[1]),
    );
    if size > MAX_SECTION_BYTES {
        return Err(format!("it claims {size} bytes, and the limit is 4 GiB"));
    }
    let bytes = match format {
        ELFCOMPRESS_ZLIB => {
            miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(data, size as usize + 1)
                .map_err(|error| error.to_string())?
        }
        ELFCOMPRESS_ZSTD => zstd_frames(data, size + 1).map_err(|error| error.to_string())?,
        _ => return Err(format!("unknown compression format {format}")),
    };
    if bytes.len() as u64 != size {
        return Err(format!(
            "it does not hold the {size} bytes that its header claims"
        ));
    }
    Ok(bytes)
}

/// Linkers compress in parallel, and write one frame for each share.
fn zstd_frames(mut data: &[u8], limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while !data.is_empty() && (bytes.len() as u64) < limit {
        let frame =
            ruzstd::decoding::StreamingDecoder::new(&mut data).map_err(std::io::Error::other)?;
        frame
            .take(limit - bytes.len() as u64)
            .read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    const TEXT: &[u8] = b"one string, and one string more";

    fn section(format: u32, size: usize, data: &[u8]) -> Vec<u8> {
        [
            &u64::from(format).to_le_bytes(),
            &size.to_le_bytes(),
            &1u64.to_le_bytes(),
            data,
        ]
        .concat()
    }

    fn both_formats() -> [(u32, Vec<u8>); 2] {
        let frames = TEXT
            .chunks(16)
            .flat_map(|share| compress_to_vec(share, CompressionLevel::Fastest));
        [
            (
                ELFCOMPRESS_ZLIB,
                miniz_oxide::deflate::compress_to_vec_zlib(TEXT, 6),
            ),
            (ELFCOMPRESS_ZSTD, frames.collect()),
        ]
    }

    #[test]
    fn zlib_and_several_zstd_frames_are_read() {
        for (format, data) in both_formats() {
            assert_eq!(
                decompress(&section(format, TEXT.len(), &data)).unwrap(),
                TEXT
            );
        }
    }

    #[test]
    fn a_false_size_or_cut_data_is_an_error() {
        for (format, data) in both_formats() {
            for size in [0, TEXT.len() - 1, TEXT.len() + 1, 1 << 31, usize::MAX] {
                assert!(
                    decompress(&section(format, size, &data)).is_err(),
                    "{format} {size}"
                );
            }
            assert!(decompress(&section(format, TEXT.len(), &data[..12])).is_err());
        }
    }

    #[test]
    fn the_error_names_the_section() {
        let error = Sections::load(|name| (name == ".debug_str").then_some((&[0; 3][..], true)))
            .err()
            .unwrap();
        assert_eq!(
            error.to_string(),
            "cannot decompress .debug_str: its header is cut off"
        );
    }
}
