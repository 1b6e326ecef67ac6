//! Compressed sections: `SHF_COMPRESSED`, and the older `.zdebug_` names.

use std::borrow::Cow;

use goblin::elf::compression_header::compression_header64::SIZEOF_CHDR;
use goblin::elf::compression_header::{CompressionHeader, ELFCOMPRESS_ZLIB};
use goblin::elf::section_header::SHF_COMPRESSED;
use zstd_safe::{DCtx, InBuffer, OutBuffer};

use super::Section;
use super::headers::ELF64;

const MAX_SECTION_BYTES: u64 = 1 << 32;
const ELFCOMPRESS_ZSTD: u32 = 2;
const CUT_OFF: &str = "its header is cut off";

/// The contents of a section such as `.debug_info`, or why they cannot be decompressed.
pub(crate) fn debug_section<'a>(
    sections: &[Section<'a>],
    name: &str,
) -> Option<Result<Cow<'a, [u8]>, String>> {
    let section = sections.iter().find(|section| section.is_debug(name))?;
    Some(if section.has(SHF_COMPRESSED) {
        decompress(section.bytes).map(Cow::Owned)
    } else if section.name.starts_with(b".z")
        && let Some(rest) = section.bytes.strip_prefix(b"ZLIB")
    {
        (rest.split_first_chunk().ok_or(CUT_OFF.into()))
            .and_then(|(&size, data)| inflate(ELFCOMPRESS_ZLIB, u64::from_be_bytes(size), data))
            .map(Cow::Owned)
    } else {
        Ok(Cow::Borrowed(section.bytes))
    })
}

impl Section<'_> {
    /// Whether it has this name, such as `.debug_info`, or the compressed form of the name.
    pub(crate) fn is_debug(&self, name: &str) -> bool {
        let name = name.as_bytes();
        self.name == name || self.name.strip_prefix(b".z") == Some(&name[1..])
    }
}

/// The contents of an `SHF_COMPRESSED` section.
fn decompress(section: &[u8]) -> Result<Vec<u8>, String> {
    let header = CompressionHeader::parse(section, 0, ELF64).or(Err(CUT_OFF))?;
    inflate(header.ch_type, header.ch_size, &section[SIZEOF_CHDR..])
}

/// The output grows with the data, so a false size allocates nothing.
fn inflate(format: u32, size: u64, data: &[u8]) -> Result<Vec<u8>, String> {
    if size > MAX_SECTION_BYTES {
        return Err(format!("it claims {size} bytes, and the limit is 4 GiB"));
    }
    let bytes = match format {
        ELFCOMPRESS_ZLIB => {
            miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(data, size as usize + 1)
                .map_err(|error| error.to_string())?
        }
        ELFCOMPRESS_ZSTD => zstd_frames(data, size as usize + 1)?,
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
fn zstd_frames(data: &[u8], limit: usize) -> Result<Vec<u8>, &'static str> {
    let (mut decoder, mut input, mut bytes) = (DCtx::create(), InBuffer::around(data), Vec::new());
    let mut is_within_frame = false;
    while (is_within_frame || input.pos() < data.len()) && bytes.len() < limit {
        let (read, written) = (input.pos(), bytes.len());
        bytes.resize(written + DCtx::out_size(), 0);
        let mut output = OutBuffer::around(&mut bytes[written..]);
        let left = decoder.decompress_stream(&mut output, &mut input);
        let added = output.pos();
        bytes.truncate(written + added);
        is_within_frame = left.map_err(zstd_safe::get_error_name)? > 0;
        if added == 0 && input.pos() == read {
            return Err("its last frame is cut off");
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {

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
        let frames = TEXT.chunks(16).flat_map(|share| {
            let mut frame = [0; 64];
            let size = zstd_safe::compress(&mut frame[..], share, 1).unwrap();
            frame.into_iter().take(size)
        });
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
    fn gnu_style_sections_are_found_by_their_modern_name() {
        let data = miniz_oxide::deflate::compress_to_vec_zlib(TEXT, 6);
        let bytes = [b"ZLIB", &TEXT.len().to_be_bytes()[..], &data].concat();
        let (name, bytes) = (b".zdebug_str", &bytes[..]);
        let sections = [Section {
            name,
            bytes,
            ..Section::default()
        }];
        assert_eq!(
            debug_section(&sections, ".debug_str").unwrap().unwrap(),
            TEXT
        );
        assert!(debug_section(&sections, ".debug_info").is_none());
    }
}
