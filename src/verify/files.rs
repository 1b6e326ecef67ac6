//! The two files, as the loader and the unwinder see them.

use std::path::PathBuf;
use std::sync::OnceLock;

use goblin::elf::section_header as sh;

use super::finding::{Code, Finding, Pair};
use crate::analysis::cfg::JumpTable;
use crate::analysis::context::BinaryContext;
use crate::analysis::scan::Program;
use crate::arch::equivalence::{Side, Text};
use crate::arch::{self, Syntax};
use crate::binary::bolt;
use crate::binary::elf::{
    Binary, DynamicRelocation, Image, LoadError, RelocationKind, Section, Segment,
};
use crate::binary::unwind::{Fde, Lsdas, Unwind};
use crate::support::sorted::{distinct, run_of};

/// Why two files cannot be compared.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// The optimised file cannot be read.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// The second file was not made from the first.
    #[error("{} was not made from {}: {cause}", optimised.display(), original.display())]
    Unrelated {
        /// The path of the original.
        original: PathBuf,
        /// The path of the optimised file.
        optimised: PathBuf,
        /// What shows it.
        cause: &'static str,
    },
}

/// What is read of the optimised file, which is not analysed.
pub(super) struct Loaded<'a> {
    image: Image<'a>,
    unwind: Unwind<'a>,
    lsdas: Lsdas,
}

impl<'a> Loaded<'a> {
    pub fn read(binary: &'a Binary) -> Result<Self, LoadError> {
        let image = Image::load(binary)?;
        let unwind = Unwind::read(&image);
        let lsdas = Lsdas::read(&image, &unwind.fdes);
        Ok(Self {
            image,
            unwind,
            lsdas,
        })
    }
}

/// One of the two files.
pub(super) struct File<'a> {
    pub image: &'a Image<'a>,
    pub unwind: &'a Unwind<'a>,
    pub lsdas: &'a Lsdas,
    /// What the unwinder searches, in address order. A start need not be that of its FDE.
    pub search_table: Vec<(u64, Option<Fde>)>,
    /// Whether `.eh_frame_hdr` is in order; `None` if the file has none that can be read.
    pub is_table_sorted: Option<bool>,
    /// Those that the loader applies, in the order of their slots.
    pub relocations: Vec<DynamicRelocation<'a>>,
}

impl<'a> File<'a> {
    fn new(image: &'a Image<'a>, unwind: &'a Unwind<'a>, lsdas: &'a Lsdas) -> Self {
        let listed = unwind.search_table(image);
        let is_table_sorted = listed
            .as_ref()
            .map(|table| table.is_sorted_by_key(|entry| entry.0));
        let mut search_table = listed.unwrap_or_else(|| {
            let fdes = unwind.fdes.iter().filter(|fde| fde.is_loaded());
            fdes.map(|&fde| (fde.address, Some(fde))).collect()
        });
        search_table.sort_by_key(|entry| entry.0);
        // An empty fragment has the address of its neighbour.
        search_table.retain(|entry| entry.1.is_none_or(|fde| fde.size > 0));
        let mut relocations = image.dynamic_relocations();
        relocations.retain(|it| {
            it.kind != RelocationKind::None && (it.table.tag.is_some() || image.dynamic.is_empty())
        });
        // Entries are large, and this moves each only once.
        relocations.sort_by_cached_key(|it| it.slot);
        Self {
            image,
            unwind,
            lsdas,
            search_table,
            is_table_sorted,
            relocations,
        }
    }

    /// The segment that the loader maps at `address`.
    pub fn segment(&self, address: u64) -> Option<&'a Segment<'a>> {
        let mut segments = self.image.segments.iter();
        segments.rfind(|it| it.is_loaded() && it.contains(address))
    }

    /// The executable segment that holds `address`; empty if there is none.
    pub fn text(&self, address: u64) -> Text<'a> {
        let segment = self.segment(address);
        let text = segment.filter(|it| it.is_code()).map(|it| Text {
            bytes: it.bytes,
            address: it.address,
        });
        text.unwrap_or_default()
    }

    /// Up to `size` bytes as they are loaded, before relocation.
    pub fn bytes(&self, address: u64, size: u64) -> &'a [u8] {
        let rest = self.image.mapped_from(address);
        &rest[..rest.len().min(size as usize)]
    }

    pub fn relocations_at(&self, slot: u64) -> &[DynamicRelocation<'a>] {
        run_of(&self.relocations, |it| it.slot, slot)
    }

    /// The FDE that the unwinder finds for `address`.
    pub fn fde_at(&self, address: u64) -> Option<Fde> {
        let after = self.search_table.partition_point(|it| it.0 <= address);
        let &(start, fde) = self.search_table[..after].last()?;
        // A negative size covers nothing.
        fde.filter(|fde| {
            fde.address == start && address - start < i32::try_from(fde.size).unwrap_or(0) as u64
        })
    }

    /// Whether the loader fills every slot of the PLT before the program starts.
    pub fn binds_now(&self) -> bool {
        self.image.dynamic.is_empty() || self.image.binds_now()
    }

    fn instruction_text(&self, address: u64) -> String {
        match self.text(address).from(address) {
            [] => "(not executable)".to_owned(),
            code => {
                let decoder = arch::decoder(self.image.architecture);
                decoder.text(&code[..code.len().min(16)], address, Syntax::Att)
            }
        }
    }
}

pub(super) fn is_unwind_section(section: &Section<'_>) -> bool {
    let name = section
        .name
        .strip_prefix(bolt::OLD_SECTION_PREFIX)
        .unwrap_or(section.name);
    matches!(name, b".eh_frame" | b".eh_frame_hdr" | b".gcc_except_table")
}

pub(super) struct Files<'a> {
    pub context: &'a BinaryContext<'a>,
    pub program: &'a Program<'a>,
    pub original: File<'a>,
    pub optimised: File<'a>,
    /// The original's, in the order of their bases.
    pub tables: Vec<&'a JumpTable>,
    /// False for a program without exception tables. A library may be unwound through by its user.
    pub can_catch: bool,
    /// The places of the relocations that `--emit-relocs` kept in the original, in order.
    kept_relocations: OnceLock<Vec<u64>>,
    layout_symbols: OnceLock<[Vec<LayoutSymbol>; 2]>,
}

impl<'a> Files<'a> {
    pub fn new(
        context: &'a BinaryContext<'a>,
        binary: &Binary,
        optimised: &'a Loaded<'a>,
    ) -> Result<Self, VerifyError> {
        let program = context.program();
        if let Some(cause) = unrelated(&program.image, &optimised.image) {
            let (original, optimised) = (context.binary().path().into(), binary.path().into());
            return Err(VerifyError::Unrelated {
                original,
                optimised,
                cause,
            });
        }
        let (original, optimised) = rayon::join(
            || File::new(&program.image, &program.unwind, &program.lsdas),
            || File::new(&optimised.image, &optimised.unwind, &optimised.lsdas),
        );
        let mut tables: Vec<_> = context.family_results().tables().collect();
        tables.sort_by_key(|table| table.base());
        let image = &program.image;
        let is_program = !image.is_position_independent || image.has_interpreter();
        let can_catch = !is_program || program.unwind.fdes.iter().any(|fde| fde.lsda != 0);
        let (kept_relocations, layout_symbols) = Default::default();
        Ok(Self {
            context,
            program,
            original,
            optimised,
            tables,
            can_catch,
            kept_relocations,
            layout_symbols,
        })
    }

    /// The original, then the optimised file.
    pub fn both(&self) -> [&File<'a>; 2] {
        [&self.original, &self.optimised]
    }

    pub fn side(&self, side: Side) -> &File<'a> {
        self.both()[side as usize]
    }

    /// Whether the linker put an address into these bytes of the original; `None` if the file
    /// does not say.
    pub fn was_relocated(&self, address: u64, size: u64) -> Option<bool> {
        let places = self.kept_relocations.get_or_init(|| {
            let sections = self.original.image.sections.iter();
            let is_kept = |it: &&Section<'_>| {
                it.kind == sh::SHT_RELA && !it.is_loaded() && !it.name.starts_with(b".rela.debug")
            };
            let entries = sections
                .filter(is_kept)
                .flat_map(|it| it.bytes.as_chunks::<24>().0);
            distinct(entries.map(|entry| u64::from_le_bytes(entry.as_chunks().0[0])))
        });
        let next = places.get(places.partition_point(|&place| place < address));
        (!places.is_empty()).then(|| next.is_some_and(|&place| place - address < size))
    }

    /// Whether two addresses outside the code name the same thing.
    #[inline]
    pub fn is_same_data(&self, target: Pair) -> bool {
        target.is_same() || self.is_layout_symbol(target)
    }

    pub fn is_layout_symbol(&self, target: Pair) -> bool {
        let [old, new] = self
            .layout_symbols
            .get_or_init(|| self.both().map(layout_symbols));
        let names = run_of(new, |it| it.0, target.optimised);
        let mut known = run_of(old, |it| it.0, target.original).iter();
        known.any(|old| names.iter().any(|new| new.1 == old.1))
    }

    /// A finding that shows the instruction on each side.
    pub fn at_instructions(&self, code: Code, at: Pair, cause: impl Into<String>) -> Finding {
        let texts = [
            self.original.instruction_text(at.original),
            self.optimised.instruction_text(at.optimised),
        ];
        Finding::new(code, at, cause, texts)
    }
}

/// The address and name of a symbol that means a place in the layout, and which BOLT therefore sets.
type LayoutSymbol = (u64, &'static [u8]);

/// In address order.
fn layout_symbols(file: &File<'_>) -> Vec<LayoutSymbol> {
    const NAMES: [&[u8]; 6] = [
        b"_end",
        b"__hot_start",
        b"__hot_end",
        b"__hot_data_start",
        b"__hot_data_end",
        b"__EH_FRAME_BEGIN__",
    ];
    let symbols = file.image.symbols.iter().map(|it| (it.address, it.name));
    let exports = file.image.dynamic_symbols().map(|it| (it.value, it.name));
    let known = |(address, name)| Some((address, NAMES.into_iter().find(|&it| it == name)?));
    distinct(symbols.chain(exports).filter_map(known))
}

/// A rewriter keeps the build id, or marks it, and leaves data where it is.
fn unrelated(original: &Image<'_>, optimised: &Image<'_>) -> Option<&'static str> {
    let sections = original.loaded_sections();
    let is_in_place = |it: &&Section<'_>| {
        let is_same = |other: &Section<'_>| (other.address, other.size) == (it.address, it.size);
        optimised.section_at(it.address).is_some_and(is_same)
    };
    let has_names = (optimised.sections.iter()).any(|it| !it.name.is_empty() && it.is_loaded());
    Some(match (original.build_id, optimised.build_id) {
        _ if original.architecture != optimised.architecture => "they are for different processors",
        (Some(a), Some(b)) if a != b && !bolt::is_rewritten_build_id(a, b) => {
            "their build ids differ"
        }
        _ if original.is_bolt_output() && !optimised.is_bolt_output() && has_names => {
            "it is the other way round; name the original first"
        }
        _ if original.is_position_independent != optimised.is_position_independent => {
            "only one is position-independent"
        }
        _ if has_names && 2 * sections.iter().filter(is_in_place).count() < sections.len() => {
            "most of their sections differ in place or size"
        }
        _ => return None,
    })
}
