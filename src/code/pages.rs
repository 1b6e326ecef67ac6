//! AArch64 builds an address in two steps, which may lie blocks apart. This pairs them by data flow.
//!
//! Pairing by position, as the scan does, is a guess, and a wrong guess would hide a constant.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::dataflow::{Tracker, Walk, track};
use super::{Encoding, FamilyCode, Instruction, Reference, ReferenceKind};
use crate::analysis::cfg::BlockId;
use crate::analysis::context::BinaryContext;
use crate::arch::public::Field;
use crate::arch::{
    InstructionKind, Lowered, Op, PAGE_BYTES, PageOffset, PageRole, Source, may_touch, page_role,
};
use crate::support::sorted::distinct;

/// The number is the position of an `adrp` among the family's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Held {
    #[default]
    Other,
    Page(u32),
    /// The page on some paths only, or if a callee left the register alone, as GCC may know.
    Doubtful(u32),
    /// Different pages, by the path.
    Conflict,
}

/// An `adrp`.
struct Setter {
    address: u64,
    page: u64,
    field: Field,
    /// The addresses that are completed from its page.
    targets: SmallVec<[u64; 2]>,
    /// Whether the page goes where its uses cannot be followed.
    escapes: bool,
    /// Whether it goes through the stack, or may be in a register that is used.
    is_doubted: bool,
}

/// What an instruction last did with a page.
#[derive(Clone, Copy)]
enum Use {
    Completes(Held, PageOffset),
    Other(Held),
}

struct Pages<'p, 'c> {
    context: &'c BinaryContext<'c>,
    code: &'p FamilyCode<'c>,
    /// In address order.
    setters: Vec<Setter>,
    /// The setters whose pages meet in one register, which then goes by the first.
    merges: Vec<(u32, u32)>,
    /// By the instruction's address and the operand's position.
    uses: FxHashMap<(u64, usize), Use>,
    operations: Vec<Lowered>,
}

/// The references that a family's pages take part in.
#[derive(Default)]
pub(super) struct Pairing {
    pub references: Vec<Reference>,
    /// The addresses of the `adrp`s whose page may matter beyond their partners, in order.
    pub loose: Vec<u64>,
}

pub(super) fn pair<'c>(context: &'c BinaryContext<'c>, code: &FamilyCode<'c>) -> Pairing {
    let setter = |it: &Instruction<'_>| match page_role(it.bytes, it.address)? {
        PageRole::Sets { page, field, .. } => Some(Setter {
            address: it.address,
            page,
            field,
            targets: SmallVec::new(),
            escapes: false,
            is_doubted: false,
        }),
        PageRole::Offsets(_) => None,
    };
    let referring = code.instructions().iter().filter(|it| it.references > 0);
    let mut pages = Pages {
        context,
        code,
        setters: referring.filter_map(setter).collect(),
        merges: Vec::new(),
        uses: FxHashMap::default(),
        operations: Vec::new(),
    };
    if pages.setters.is_empty() {
        return Pairing::default();
    }
    if track(context, code.cfg(), &mut pages).is_none() {
        pages.uses.clear();
    }
    pages.finish()
}

impl Tracker for Pages<'_, '_> {
    type Value = Held;

    fn join(&mut self, a: Held, b: Held) -> Held {
        use Held::{Conflict, Doubtful, Other, Page};
        match (a, b) {
            (Page(setter) | Doubtful(setter), Other) | (Other, Page(setter) | Doubtful(setter)) => {
                Doubtful(setter)
            }
            (Page(x) | Doubtful(x), Page(y) | Doubtful(y))
                if self.setters[x as usize].page == self.setters[y as usize].page =>
            {
                self.merges.extend((x != y).then_some((x.min(y), x.max(y))));
                if matches!((a, b), (Page(_), Page(_))) {
                    Page(x.min(y))
                } else {
                    Doubtful(x.min(y))
                }
            }
            // A register that is only stale on one path is of no use on the other.
            (Page(_) | Doubtful(_) | Conflict | Other, _) => Conflict,
        }
    }

    fn run(&mut self, block: BlockId, walk: &mut Walk<'_, Held>) -> Option<()> {
        let code = self.code;
        for it in code.block(block) {
            let Instruction { address, bytes, .. } = *code.displaced(it).unwrap_or(it);
            let role = page_role(bytes, address);
            let relevant = walk.relevant_registers();
            if let Some(PageRole::Sets { to, .. }) = role {
                let setter = self.setters.binary_search_by_key(&address, |it| it.address);
                walk.set(to, setter.map_or(Held::Other, |at| Held::Page(at as u32)));
            } else if it.kind.is_some_and(InstructionKind::is_call)
                || relevant != 0 && may_touch(bytes, relevant)
            {
                self.step(address, bytes, role, walk);
            }
        }
        Some(())
    }
}

impl Pages<'_, '_> {
    fn step(
        &mut self,
        address: u64,
        bytes: &[u8],
        role: Option<PageRole>,
        walk: &mut Walk<'_, Held>,
    ) {
        let offset = match role {
            Some(PageRole::Offsets(offset)) if walk.get(offset.base) != Held::Other => Some(offset),
            _ => None,
        };
        // Without their low bits most partners are alike, and the decoder has met them before.
        let mut word = [0; 4];
        word.copy_from_slice(bytes);
        offset.inspect(|it| it.field.blank(&mut word));
        let mut operations = std::mem::take(&mut self.operations);
        (self.context.program().decoder()).lower(&word, address, &mut operations);
        if let Some(offset) = offset {
            self.uses
                .insert((address, 0), Use::Completes(walk.get(offset.base), offset));
        }
        for (step, lowered) in operations.drain(..).enumerate() {
            let op = lowered.op;
            let is_spill =
                matches!(op, Op::Store { memory, size: 8, .. } if walk.is_stack_slot(memory));
            let is_copy = matches!(op, Op::Move { .. }) && offset.is_none();
            for (position, register) in op.operands().into_iter().enumerate() {
                let is_base = position == 0 && register == offset.map(|it| it.base);
                let read = register.filter(|_| !is_base && !is_copy);
                let place = (address, 1 + 3 * step + position);
                match read.map(|it| walk.get(it)) {
                    None | Some(Held::Other) => {}
                    Some(Held::Page(setter) | Held::Doubtful(setter))
                        if is_spill && position == 2 =>
                    {
                        self.setters[setter as usize].is_doubted = true;
                    }
                    Some(held) => _ = self.uses.insert(place, Use::Other(held)),
                }
            }
            let value = offset.map_or(walk.copied(op), |_| Held::Other);
            let is_direct_call = matches!(op, Op::Call(Source::Const(_)));
            let kept: Vec<_> = walk.volatile().take_while(|_| is_direct_call).collect();
            walk.apply(lowered, value);
            for (register, held) in kept {
                if let Held::Page(setter) | Held::Doubtful(setter) = held {
                    walk.set(register, Held::Doubtful(setter));
                }
            }
        }
        self.operations = operations;
    }

    fn finish(mut self) -> Pairing {
        let mut uses: Vec<_> = self.uses.drain().collect();
        // Doubtful uses are judged by the others.
        uses.sort_unstable_by_key(|&(place, usage)| {
            (matches!(usage, Use::Completes(Held::Doubtful(_), _)), place)
        });
        let (mut references, mut has_conflict) = (Vec::new(), false);
        for ((from, _), usage) in uses {
            if let Use::Completes(Held::Doubtful(setter), _) | Use::Other(Held::Doubtful(setter)) =
                usage
            {
                self.setters[setter as usize].is_doubted = true;
            }
            match usage {
                Use::Completes(held @ (Held::Page(setter) | Held::Doubtful(setter)), offset) => {
                    let setter = &mut self.setters[setter as usize];
                    let target = setter.page + offset.low_bits;
                    let is_known = setter.targets.contains(&target);
                    if matches!(held, Held::Page(_)) || is_known || setter.targets.is_empty() {
                        setter.targets.extend((!is_known).then_some(target));
                        references.push(partner(setter, from, offset));
                    }
                }
                Use::Other(Held::Page(setter)) => self.setters[setter as usize].escapes = true,
                Use::Completes(Held::Conflict, _) => has_conflict = true,
                Use::Completes(Held::Other, _) | Use::Other(_) => {}
            }
        }
        for (first, later) in distinct(std::mem::take(&mut self.merges)) {
            let (before, after) = self.setters.split_at_mut(later as usize);
            let (first, later) = (&before[first as usize], &mut after[0]);
            later.escapes |= first.escapes;
            later.is_doubted |= first.is_doubted;
            if later.targets.is_empty() {
                later.targets.clone_from(&first.targets);
            }
        }
        references.extend(self.setters.iter().filter_map(|it| self.reference_of(it)));
        let is_loose =
            |it: &&Setter| has_conflict || it.escapes || it.is_doubted || it.targets.is_empty();
        let loose = self
            .setters
            .iter()
            .filter(is_loose)
            .map(|it| it.address)
            .collect();
        Pairing { references, loose }
    }

    /// `None` for an `adr` that only happens to name the start of a page.
    fn reference_of(&self, setter: &Setter) -> Option<Reference> {
        let program = self.context.program();
        let own = || {
            self.code
                .references_of(self.code.instruction_at(setter.address)?)
                .first()
        };
        if setter.targets.is_empty() && own()?.encoding != Encoding::Page {
            return None;
        }
        let page = setter.page..setter.page.saturating_add(PAGE_BYTES);
        let code = &program.scanner.ranges.code;
        // Data never moves, but two places in one page of code may part.
        let is_data = |&it: &u64| program.functions.containing(it).is_none();
        let is_clear = setter.targets.len() == 1
            || !setter.targets.is_empty() && setter.targets.iter().all(is_data);
        let is_certain =
            page.end <= code.start || code.end <= page.start || is_clear && !setter.escapes;
        let target = setter.targets.iter().copied().find(|it| page.contains(it));
        let (target, kind) = (target.unwrap_or(setter.page), ReferenceKind::Address);
        let reference = Reference::new(setter.address, target, kind, Encoding::Page, setter.field);
        Some(reference.certain_if(is_certain))
    }
}

fn partner(setter: &Setter, from: u64, offset: PageOffset) -> Reference {
    let encoding = match offset.low_bits {
        ..PAGE_BYTES => Encoding::PageOffset {
            page: setter.address,
        },
        // `-fpic` reaches the whole GOT from its first page.
        _ => Encoding::Distance {
            base: setter.page,
            scale: 1,
        },
    };
    let target = setter.page + offset.low_bits;
    Reference::new(from, target, offset.kind, encoding, offset.field)
}
