//! The file's formats: ELF, unwind data and DWARF.

pub(crate) mod bolt;
pub(crate) mod dwarf;
pub(crate) mod elf;
pub(crate) mod unwind;
