//! The file's formats: ELF, unwind data and DWARF.

pub(crate) mod bolt;
pub(crate) mod dwarf;
#[allow(unused_imports)]
pub(crate) mod elf;
#[allow(unused_imports)]
pub(crate) mod unwind;
