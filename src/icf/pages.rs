//! AArch64 builds an address in two steps, which may lie blocks apart. This pairs them by data flow.
//!
//! Pairing by position, as the scan does, is a guess, and a wrong guess would hide a constant.
//! Where the flow gives no single answer nothing is paired, and the halves compare as they stand.

use rustc_hash::FxHashMap;

use super::registers::{Body, Registers, Tracker};
use crate::analysis::cfg::{AnalysisInputs, BlockId, Cfg};
use crate::arch::{Lowered, PageRole, page_roles};
use crate::binary::elf::Architecture;

/// What an instruction does with a page.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum PageUse {
    /// Sets one that later instructions account for.
    Paired,
    /// Completes this address.
    Whole(u64),
    /// Copies or stores this page, or sets it for code elsewhere.
    Bare(u64),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Held {
    #[default]
    Other,
    /// What the `adrp` at this position among the roles gave.
    Page(u32),
    /// A page on some paths only.
    Mixed,
}

/// The uses of pages in a family, by the address of the instruction. `None` if they are unclear.
pub(super) fn uses(facts: AnalysisInputs<'_>, cfg: &Cfg<'_>) -> Option<FxHashMap<u64, PageUse>> {
    let image = &facts.program.image;
    let mut roles = Vec::new();
    if image.architecture == Architecture::AArch64 {
        roles.extend(cfg.members().iter().flat_map(|member| {
            page_roles(
                image.bytes(member.address, member.size.into()),
                member.address,
            )
        }));
    }
    if !(roles.iter()).any(|role| matches!(role.1, PageRole::Sets { .. })) {
        return Some(FxHashMap::default());
    }
    let body = Body::lower(facts, cfg);
    let mut pages = Pages {
        body: &body,
        is_consumed: vec![false; roles.len()],
        roles,
        uses: FxHashMap::default(),
    };
    body.track(&mut pages)?;
    for (&(address, role), is_consumed) in pages.roles.iter().zip(pages.is_consumed) {
        if let PageRole::Sets { page } = role {
            let usage = if is_consumed {
                PageUse::Paired
            } else {
                PageUse::Bare(page)
            };
            pages.uses.insert(address, usage);
        }
    }
    Some(pages.uses)
}

struct Pages<'p> {
    body: &'p Body<'p>,
    /// In address order.
    roles: Vec<(u64, PageRole)>,
    /// By role: whether the page that it sets is accounted for elsewhere.
    is_consumed: Vec<bool>,
    /// A register can only go from one page to `Mixed`, which ends the flow: no use goes stale.
    uses: FxHashMap<u64, PageUse>,
}

impl Tracker for Pages<'_> {
    type Value = Held;

    fn join(&mut self, a: Held, b: Held) -> Held {
        match (a, b) {
            (Held::Page(a), Held::Page(b)) if self.page(a) == self.page(b) => {
                self.is_consumed[a.max(b) as usize] = true;
                Held::Page(a.min(b))
            }
            _ => Held::Mixed,
        }
    }

    fn step(
        &mut self,
        block: BlockId,
        position: usize,
        held: &mut Registers<Held>,
    ) -> Option<Held> {
        let Lowered { address, op } = self.body.operations(block)[position];
        let index = self.roles.binary_search_by_key(&address, |it| it.0).ok();
        let role = index.map(|index| self.roles[index].1);
        for (position, register) in op.operands().into_iter().enumerate() {
            let setter = match register.map_or(Held::Other, |it| held[it.index()]) {
                Held::Other => continue,
                Held::Mixed => return None,
                Held::Page(setter) => setter,
            };
            let page = self.page(setter)?;
            let usage = match role {
                Some(PageRole::Offsets { base, low_bits, .. })
                    if position == 0 && Some(base) == register =>
                {
                    PageUse::Whole(page.wrapping_add(low_bits))
                }
                _ => PageUse::Bare(page),
            };
            self.is_consumed[setter as usize] = true;
            // One instruction that uses two pages cannot be described.
            (*self.uses.entry(address).or_insert(usage) == usage).then_some(())?;
        }
        Some(match role {
            Some(PageRole::Sets { .. }) => Held::Page(index? as u32),
            _ => Held::Other,
        })
    }
}

impl Pages<'_> {
    fn page(&self, setter: u32) -> Option<u64> {
        match self.roles[setter as usize].1 {
            PageRole::Sets { page } => Some(page),
            PageRole::Offsets { .. } => None,
        }
    }
}
