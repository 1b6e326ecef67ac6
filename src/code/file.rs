//! What a rewriter needs of the file around the code, and of a function's unwind data.

use goblin::elf::{dynamic as dt, program_header::PT_INTERP};

use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::binary::elf::{
    DynamicEntry, DynamicRelocation, DynamicSymbol, Image, Pointer, Section, Segment,
};
use crate::binary::unwind::{EncodedPointer, ExceptionTable, UnwindEntry, UnwindRow};

impl<'a> BinaryContext<'a> {
    /// Whether the file can be loaded at any address: a PIE or a shared library.
    pub fn is_position_independent(&self) -> bool {
        self.image().is_position_independent
    }

    /// Where the program starts; zero in most libraries.
    pub fn entry_point(&self) -> u64 {
        self.image().entry
    }

    /// The program headers, in the order of the file.
    pub fn segments(&self) -> &[Segment<'a>] {
        &self.image().segments
    }

    /// The section headers, in the order of the file.
    pub fn sections(&self) -> &[Section<'a>] {
        &self.image().sections
    }

    /// The entries of the dynamic section.
    pub fn dynamic_entries(&self) -> &[DynamicEntry] {
        &self.image().dynamic
    }

    /// The exports and imports.
    pub fn dynamic_symbols(&self) -> impl Iterator<Item = DynamicSymbol<'a>> {
        self.image().dynamic_symbols()
    }

    /// What the loader writes, from the tables of every format.
    pub fn dynamic_relocations(&self) -> Vec<DynamicRelocation<'a>> {
        self.image().dynamic_relocations()
    }

    /// Up to `size` bytes at `address`, as the file stores them. Fewer if the section ends first.
    pub fn bytes(&self, address: u64, size: u64) -> &'a [u8] {
        self.image().bytes(address, size)
    }

    /// Where the file stores the byte at `address`.
    pub fn file_offset(&self, address: u64) -> Option<u64> {
        self.image().file_offset(address)
    }

    /// The unwind entry that starts at a function or fragment, if it has one that can be read.
    pub fn unwind_entry(&self, id: FunctionId) -> Option<UnwindEntry<'_>> {
        self.program().unwind.describe(self.program().fde(id)?)
    }

    /// The rows of that entry, in address order.
    pub fn unwind_rows(&self, id: FunctionId) -> Option<Vec<UnwindRow<'_>>> {
        self.program().unwind.rows(self.program().fde(id)?)
    }

    /// The exception table that the entry names: call sites, pads, actions and caught types.
    pub fn exception_table(&self, id: FunctionId) -> Option<ExceptionTable> {
        let program = self.program();
        program.lsdas.table(&program.image, program.fde(id)?)
    }

    /// The caught type or the personality routine that a field of unwind data names, once the
    /// file is loaded. `None` if it lies in a slot that the file does not hold.
    pub fn resolve(&self, pointer: &EncodedPointer) -> Option<Pointer<'a>> {
        pointer.resolve(self.image())
    }
}

impl Image<'_> {
    /// Whether the dynamic section has the loader fill every slot of the PLT at start-up.
    pub(crate) fn binds_now(&self) -> bool {
        let has = |tag, flag| self.dynamic_value(tag).is_some_and(|it| it & flag != 0);
        self.dynamic_value(dt::DT_BIND_NOW).is_some()
            || has(dt::DT_FLAGS, dt::DF_BIND_NOW)
            || has(dt::DT_FLAGS_1, dt::DF_1_NOW)
    }

    pub(crate) fn has_interpreter(&self) -> bool {
        self.segments.iter().any(|it| it.kind == PT_INTERP)
    }
}
