//! An exception table in full: its action chains and the types that they name.

use gimli::{DwEhPe, constants as dw};

use super::fields::width;
use super::{CallSite, EncodedPointer, Fde, FieldReader, Lsda, Lsdas};
use crate::binary::elf::Image;

/// The most actions and listed types that are read for one fragment. Many could share one table.
const MAX_ACTIONS: usize = 1 << 16;

/// One thing that a landing pad can do with an exception.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Action {
    /// The number that the pad is handed: positive for a `catch`, zero for a clean-up, and negative
    /// for an exception specification.
    pub filter: i64,
    /// The type that is caught, where a null one catches all; or the types that are allowed.
    pub types: Vec<EncodedPointer>,
}

/// The exception table (LSDA) of one function or fragment.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExceptionTable {
    /// Its address.
    pub address: u64,
    /// LPStart, from which pads count. Without it, they count from the start of the unwind entry.
    pub pad_base: Option<EncodedPointer>,
    /// In the order of the table, which is that of addresses.
    pub call_sites: Vec<CallSite>,
    /// The address of the action table, which follows the call sites.
    pub action_table: u64,
    /// The end of the type table, from which filters count, and the encoding of its entries.
    pub type_table: Option<(u64, u8)>,
    /// The address after the last byte that was read.
    pub end: u64,
    /// By `CallSite::action`.
    chains: Vec<(u32, Vec<Action>)>,
}

impl ExceptionTable {
    /// The actions of one of its call sites, in the order in which they are tried.
    pub fn actions(&self, site: &CallSite) -> &[Action] {
        let found = self
            .chains
            .binary_search_by_key(&site.action, |chain| chain.0);
        found.map_or(&[], |index| &self.chains[index].1)
    }

    /// The entries of the type table that its actions name, some perhaps more than once.
    pub fn types(&self) -> impl Iterator<Item = &EncodedPointer> {
        let actions = self.chains.iter().flat_map(|chain| &chain.1);
        actions.flat_map(|action| &action.types)
    }
}

impl Lsdas {
    /// `None` if the entry names no table, or one that cannot be read whole.
    pub fn table(&self, image: &Image<'_>, fde: &Fde) -> Option<ExceptionTable> {
        let lsda = self.of(fde)?;
        let call_sites: Vec<CallSite> = self.call_sites(*fde).collect();
        let mut starts: Vec<u32> = (call_sites.iter().map(|site| site.action))
            .filter(|&action| action != 0)
            .collect();
        starts.sort_unstable();
        starts.dedup();
        let end = lsda
            .types
            .map_or(lsda.actions, |(end, _)| end.max(lsda.actions));
        let mut reader = ChainReader {
            image,
            lsda,
            end,
            room: MAX_ACTIONS,
        };
        let chain = |action: u32| Some((action, reader.chain(action - 1)?));
        let chains = starts.into_iter().map(chain).collect::<Option<_>>()?;
        Some(ExceptionTable {
            address: fde.lsda,
            pad_base: FieldReader::new(image, fde.lsda).pad_base().ok()?,
            call_sites,
            action_table: lsda.actions,
            type_table: lsda.types.map(|(end, encoding)| (end, encoding.0)),
            end: reader.end,
            chains,
        })
    }
}

struct ChainReader<'a> {
    image: &'a Image<'a>,
    lsda: &'a Lsda,
    end: u64,
    room: usize,
}

impl ChainReader<'_> {
    fn chain(&mut self, offset: u32) -> Option<Vec<Action>> {
        let (mut chain, mut at) = (Vec::new(), self.lsda.actions.checked_add(offset.into())?);
        loop {
            let filter = self.number(&mut at, dw::DW_EH_PE_sleb128)?;
            let link = at;
            let step = self.number(&mut at, dw::DW_EH_PE_sleb128)?;
            let types = match filter as i64 {
                0 => Vec::new(),
                1.. => vec![self.caught_type(filter)?],
                _ => self.specification(!filter)?,
            };
            let filter = filter as i64;
            chain.push(Action { filter, types });
            if step == 0 {
                return Some(chain);
            }
            at = link.wrapping_add(step);
        }
    }

    /// The types that a `throw(...)` clause allows.
    fn specification(&mut self, offset: u64) -> Option<Vec<EncodedPointer>> {
        let (mut types, mut at) = (Vec::new(), self.lsda.types?.0.checked_add(offset)?);
        loop {
            match self.number(&mut at, dw::DW_EH_PE_uleb128)? {
                0 => return Some(types),
                index => types.push(self.caught_type(index)?),
            }
        }
    }

    fn caught_type(&self, index: u64) -> Option<EncodedPointer> {
        let (end, encoding) = self.lsda.types?;
        let field = end.checked_sub(index.checked_mul(width(encoding)?)?)?;
        FieldReader::new(self.image, field).encoded(encoding).ok()
    }

    /// Reads the number at `at`, and steps over it.
    fn number(&mut self, at: &mut u64, encoding: DwEhPe) -> Option<u64> {
        self.room = self.room.checked_sub(1)?;
        let mut reader = FieldReader::new(self.image, *at);
        let number = reader.number(encoding).ok()?;
        *at = reader.address();
        self.end = self.end.max(*at);
        Some(number)
    }
}
