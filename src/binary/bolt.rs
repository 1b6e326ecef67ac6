//! The marks that llvm-bolt leaves in its output.

use std::ops::Range;

use super::elf::{Image, Section};
use crate::symbols::names;

/// BOLT puts this before the name of each section that it replaces.
pub(crate) const OLD_SECTION_PREFIX: &[u8] = b".bolt.org";

/// The FILE symbol that heads the fragments which BOLT split from global functions.
pub(crate) const PSEUDO_FILE: &[u8] = b"bolt-pseudo.o";

const NT_BOLT_BAT: u32 = 1;
const NT_BOLT_INFO: u32 = 4;

impl<'a> Image<'a> {
    /// BOLT's own test, by which it refuses an input.
    pub fn is_bolt_output(&self) -> bool {
        (self.sections.iter())
            .any(|s| s.name.starts_with(OLD_SECTION_PREFIX) || s.name == b".bolt.text")
    }

    /// The input's `.text`, if BOLT moved functions out of it; else empty.
    pub fn bolt_old_text(&self) -> Range<u64> {
        self.span(Section::is_bolt_old_text)
    }

    /// The contents of the address translation note that `-enable-bat` writes.
    pub fn bolt_address_translation(&self) -> Option<&'a [u8]> {
        self.section(".note.bolt_bat")?.note(b"BOLT", NT_BOLT_BAT)
    }

    /// BOLT's revision and command line, unless it ran with `-bolt-info=0`.
    pub fn bolt_info(&self) -> Option<&'a [u8]> {
        self.section(".note.bolt_info")?.note(b"GNU", NT_BOLT_INFO)
    }
}

impl Section<'_> {
    pub(crate) fn is_bolt_old_text(&self) -> bool {
        self.name.strip_prefix(OLD_SECTION_PREFIX) == Some(b".text")
    }
}

/// `foo.org.0`: a jump from the old address of `foo` to the new.
pub(crate) fn is_entry_patch(name: &[u8]) -> bool {
    names::strip_number(name).is_some_and(|stem| stem.ends_with(b".org"))
}

/// BOLT gives its output the build id of its input, with the last bit flipped.
pub(crate) fn is_rewritten_build_id(input: &[u8], output: &[u8]) -> bool {
    matches!((input, output), ([a @ .., x], [b @ .., y]) if a == b && x ^ y == 1)
}
