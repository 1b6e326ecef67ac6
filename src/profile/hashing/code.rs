//! One family's instructions, block by block, with their addresses resolved.

use std::ops::Range;

use super::referents::{Referent, Referents};
use crate::analysis::cfg::{Block, BlockId, Cfg, Exit};
use crate::analysis::functions::FunctionId;
use crate::arch::{Addresses, Derived, Forms, Instruction, InstructionKind, NO_ADDRESS};
use crate::support::memo::Memo;

/// Stands for the name of the function itself, so that renaming a recursive one moves no hash.
const OWN_NAME: u64 = 1;

/// Hears every instruction but the nops, and the end of every block of the graph, in address order.
pub(crate) trait Collector: Default {
    type Derived: Derived;

    fn clear(&mut self) {}
    fn add(&mut self, _: &Self::Derived) {}
    fn end_block(&mut self) {}
}

impl Collector for () {
    type Derived = ();
}

impl Derived for () {
    fn of(_: &Instruction) {}
}

/// An instruction that names an address outside the family's graph, or goes through a pointer.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub address: u64,
    pub kind: Option<InstructionKind>,
    /// The address that it names. Of two, the immediate.
    pub target: Option<u64>,
    /// The hash of the names that its operands stand for, or 0.
    pub names: u64,
    /// The function whose start it names.
    pub function: Option<FunctionId>,
    /// Whether it is a call, or a jump out of the family.
    pub calls: bool,
}

/// Where a block's parts end in the lists of [`Parts`].
#[derive(Clone, Copy, Default)]
struct Ends {
    bytes: u32,
    mnemonics: u32,
    sites: u32,
    /// Whether its last instruction is a jump inside the family.
    is_plain_jump: bool,
    /// Whether it holds more than padding.
    has_code: bool,
}

/// The blocks' parts, one block after another.
#[derive(Default)]
struct Parts<C> {
    /// What the strict hash covers.
    bytes: Vec<u8>,
    mnemonics: Vec<[u8; 8]>,
    sites: Vec<Site>,
    /// A first for no block, and then one for each.
    ends: Vec<Ends>,
    collector: C,
}

impl<C: Collector> Parts<C> {
    #[inline]
    fn end_block(&mut self, flags: Ends) {
        self.ends.push(Ends {
            bytes: self.bytes.len() as u32,
            mnemonics: self.mnemonics.len() as u32,
            sites: self.sites.len() as u32,
            ..flags
        });
        self.collector.end_block();
    }
}

/// The buffers are reused from one family to the next, within one binary.
pub(crate) struct Code<'c, C: Collector = ()> {
    pub cfg: Cfg<'c>,
    /// The blocks that are neither data nor padding, those of the entry's fragment first.
    pub blocks: Vec<BlockId>,
    /// For each block of the graph, its position in `blocks`.
    pub positions: Vec<Option<u32>>,
    parts: Parts<C>,
    forms: Forms<'c, C::Derived>,
    /// What some addresses in this binary stand for.
    referents: Memo<u64, Referent>,
}

impl<'c, C: Collector> Code<'c, C> {
    pub fn new(referents: &Referents<'c>) -> Self {
        let context = referents.context;
        Self {
            cfg: Cfg::default(),
            blocks: Vec::new(),
            positions: Vec::new(),
            parts: Parts::default(),
            forms: Forms::new(context.architecture(), &context.program().scanner.ranges),
            referents: Memo::default(),
        }
    }

    /// Decodes the family that `main` is the entry of.
    pub fn load(&mut self, referents: &Referents<'c>, main: FunctionId) {
        referents.context.rebuild_cfg(&mut self.cfg, main);
        let parts = &mut self.parts;
        parts.bytes.clear();
        parts.mnemonics.clear();
        parts.sites.clear();
        parts.ends.clear();
        parts.ends.push(Ends::default());
        parts.collector.clear();
        // Whole runs are decoded at once: on AArch64 an address is built across blocks.
        let is_code = |block: &Block| !matches!(block.exit, Exit::Data | Exit::Undecodable);
        let runs = (self.cfg.blocks())
            .chunk_by(|a, b| a.function == b.function && is_code(a) && is_code(b));
        for run in runs {
            let mut reader = Reader {
                cfg: &self.cfg,
                referents,
                memo: &mut self.referents,
                main,
            };
            reader.read(run, &mut self.forms, parts);
        }

        let entry = referents.context.function(main).address();
        self.blocks.clear();
        self.blocks.extend(self.cfg.block_ids().filter(|&id| {
            let block = &self.cfg[id];
            let is_padding = !block.is_reachable && !parts.ends[id.index() + 1].has_code;
            block.address == entry || !(is_padding || block.exit == Exit::Data)
        }));
        if self.cfg.members().len() > 1 {
            self.blocks.sort_by_key(|&id| self.cfg[id].function != main);
        }
        self.positions.clear();
        self.positions.resize(self.cfg.blocks().len(), None);
        for (id, position) in self.blocks.iter().zip(0..) {
            self.positions[id.index()] = Some(position);
        }
    }

    #[inline]
    fn span(&self, block: BlockId, end: impl Fn(&Ends) -> u32) -> Range<usize> {
        end(&self.parts.ends[block.index()]) as usize
            ..end(&self.parts.ends[block.index() + 1]) as usize
    }

    /// The block's bytes, with names in the place of addresses.
    #[inline]
    pub(super) fn bytes(&self, block: BlockId) -> &[u8] {
        &self.parts.bytes[self.span(block, |ends| ends.bytes)]
    }

    /// The hash of each mnemonic in a block, less its nops.
    #[inline]
    pub fn mnemonics(&self, block: BlockId) -> &[[u8; 8]] {
        &self.parts.mnemonics[self.span(block, |ends| ends.mnemonics)]
    }

    #[inline]
    pub fn sites(&self, block: BlockId) -> &[Site] {
        &self.parts.sites[self.span(block, |ends| ends.sites)]
    }

    pub fn all_sites(&self) -> &[Site] {
        &self.parts.sites
    }

    #[inline]
    pub(super) fn ends_in_plain_jump(&self, block: BlockId) -> bool {
        self.parts.ends[block.index() + 1].is_plain_jump
    }

    pub fn collector(&self) -> &C {
        &self.parts.collector
    }
}

struct Reader<'a, 'c> {
    cfg: &'a Cfg<'c>,
    referents: &'a Referents<'c>,
    memo: &'a mut Memo<u64, Referent>,
    main: FunctionId,
}

impl Reader<'_, '_> {
    /// Appends the parts of adjacent blocks of one fragment.
    fn read<C: Collector>(
        &mut self,
        run: &[Block],
        forms: &mut Forms<'_, C::Derived>,
        parts: &mut Parts<C>,
    ) {
        let (start, end) = (run[0].address, run[run.len() - 1].end());
        let (mut block, mut block_end, mut flags) = (0, run[0].end(), Ends::default());
        let member = self.cfg.member_containing(start);
        if let Some(member) = member.filter(|_| run[0].exit != Exit::Data) {
            let code = self.referents.context.image().bytes_from(start);
            let starts = starts_after(&member.scan.boundaries, (start - member.address) as usize);
            forms.visit(
                (code, start, (end - start) as usize),
                starts,
                |address, form, addresses| {
                    while address >= block_end {
                        parts.end_block(std::mem::take(&mut flags));
                        block += 1;
                        block_end = run[block].end();
                    }
                    if form.is_nop {
                        return;
                    }
                    form.encode(&mut parts.bytes);
                    parts.mnemonics.push(form.mnemonic.to_le_bytes());
                    parts.collector.add(&form.derived);
                    flags.has_code |= !form.is_breakpoint;
                    flags.is_plain_jump = form.kind == Some(InstructionKind::Jump);
                    let is_inside = form.is_jump & member.contains(addresses[0]);
                    let names_something =
                        (addresses[0] & addresses[1] != NO_ADDRESS) | form.is_indirect;
                    if names_something & !is_inside
                        && let Some(site) = self.site(address, form.kind, addresses)
                    {
                        flags.is_plain_jump = false;
                        if site.names != 0 {
                            parts.bytes.extend_from_slice(&site.names.to_le_bytes());
                        }
                        parts.sites.push(site);
                    }
                },
            );
        }
        for _ in block..run.len() {
            parts.end_block(std::mem::take(&mut flags));
        }
    }

    /// `None` for a jump inside the family.
    #[inline]
    fn site(
        &mut self,
        address: u64,
        kind: Option<InstructionKind>,
        addresses: Addresses,
    ) -> Option<Site> {
        use InstructionKind::{Branch, Jump, JumpSlot};
        let addresses = addresses.map(|address| (address != NO_ADDRESS).then_some(address));
        if let (Some(Branch | Jump), Some(to)) = (kind, addresses[0])
            && (self.cfg.member_containing(to).is_some()
                || kind == Some(Branch) && self.cfg.member_ending_at(to).is_some())
        {
            return None;
        }
        let mut site = Site {
            address,
            kind,
            target: addresses[1].or(addresses[0]),
            names: 0,
            function: None,
            calls: kind
                .is_some_and(|kind| kind.is_call() || matches!(kind, Branch | Jump | JumpSlot)),
        };
        for address in addresses.into_iter().flatten() {
            let name = match *self.memo.get(address, || self.referents.at(address)) {
                Referent::Function(id, name) => {
                    site.function = Some(id);
                    if id == self.main { OWN_NAME } else { name }
                }
                Referent::Named(name) => name,
                Referent::Anonymous => 0,
            };
            site.names = site.names.rotate_left(1) ^ name;
        }
        Some(site)
    }
}

/// The set bits after `first`, counted from it.
#[inline]
fn starts_after(words: &[u64], first: usize) -> impl Iterator<Item = usize> {
    let mut index = first / 64;
    let mut word = words.get(index).map_or(0, |word| word & !1 << (first % 64));
    std::iter::from_fn(move || {
        while word == 0 {
            index += 1;
            word = *words.get(index)?;
        }
        let bit = 64 * index + word.trailing_zeros() as usize;
        word &= word - 1;
        Some(bit - first)
    })
}
