//! Exception tables (LSDAs): which ranges of a function unwind to which landing pads.

use gimli::{DwEhPe, Reader, constants as dw};
use rayon::prelude::*;

use super::{EncodedPointer, Fde, FieldReader};
use crate::binary::elf::{Damage, Image};

/// A range of code, and where an exception that passes through it goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallSite {
    /// The address of its first byte.
    pub start: u64,
    /// The address after its last byte.
    pub end: u64,
    /// The landing pad. Without one, the exception goes on to the caller.
    pub pad: Option<u64>,
    /// One more than an offset into the action table; zero for a clean-up.
    pub action: u32,
}

/// A call site as stored, relative to whichever FDE names the table.
#[derive(Clone, Copy)]
struct StoredSite {
    start: u32,
    size: u32,
    pad: u64,
    action: u32,
}

pub(crate) struct Lsda {
    address: u64,
    /// LPStart. Without it, pads count from the start of the FDE.
    pub(super) pad_base: Option<u64>,
    sites: Box<[StoredSite]>,
    /// The address after the last of `sites`, and their encoding.
    after_sites: (u64, DwEhPe),
    /// The address of the action table.
    pub actions: u64,
    /// The end of the type table, and the encoding of its entries.
    pub types: Option<(u64, DwEhPe)>,
}

/// Every exception table, each decoded once however many FDEs name it.
pub(crate) struct Lsdas {
    /// In address order.
    tables: Vec<Lsda>,
    pub damage: Vec<Damage>,
}

impl Lsdas {
    pub fn read(image: &Image<'_>, fdes: &[Fde]) -> Self {
        let mut addresses: Vec<u64> = fdes
            .iter()
            .map(|fde| fde.lsda)
            .filter(|&lsda| lsda != 0)
            .collect();
        addresses.sort();
        addresses.dedup();
        let decode = |scratch: &mut Vec<StoredSite>, (index, &address): (usize, &u64)| {
            let next = addresses.get(index + 1).copied().unwrap_or(u64::MAX);
            parse(image, address, next, scratch).map_err(|cause| Damage::new(address, cause))
        };
        let (tables, damage) = (addresses.par_iter().enumerate().with_min_len(1024))
            .map_init(Vec::new, decode)
            .partition_map(|table| {
                table.map_or_else(rayon::iter::Either::Right, rayon::iter::Either::Left)
            });
        Self { tables, damage }
    }

    pub fn of(&self, fde: &Fde) -> Option<&Lsda> {
        let index = self
            .tables
            .binary_search_by_key(&fde.lsda, |table| table.address)
            .ok()?;
        Some(&self.tables[index])
    }

    /// False if the entry names a table that could not be read.
    pub fn is_read(&self, fde: &Fde) -> bool {
        fde.lsda == 0 || self.of(fde).is_some()
    }

    /// The call sites within `fde`, in address order. The unwinder can reach no others.
    pub fn call_sites(&self, fde: Fde) -> impl Iterator<Item = CallSite> {
        let table = if fde.lsda == 0 { None } else { self.of(&fde) };
        let pad_base = table
            .and_then(|table| table.pad_base)
            .unwrap_or(fde.address);
        let sites = table.map_or(&[][..], |table| &table.sites).iter();
        sites
            .take_while(move |site| site.start < fde.size)
            .map(move |site| site.placed(fde.address, pad_base))
    }

    /// What a reader that trusts the declared length takes for further call sites, in a function
    /// that clang split. `None` stands for bytes that make no record.
    pub fn phantom_sites<'a>(
        &self,
        image: &Image<'a>,
        fde: Fde,
    ) -> impl Iterator<Item = Option<CallSite>> {
        self.of(&fde).into_iter().flat_map(move |table| {
            let (start, encoding) = table.after_sites;
            let mut reader = FieldReader::new(image, start);
            let pad_base = table.pad_base.unwrap_or(fde.address);
            std::iter::from_fn(move || {
                let site =
                    (reader.address() < table.actions).then(|| reader.site(encoding).ok())?;
                Some(site.map(|site| site.placed(fde.address, pad_base)))
            })
        })
    }
}

impl StoredSite {
    fn placed(self, code_base: u64, pad_base: u64) -> CallSite {
        let start = code_base.wrapping_add(self.start.into());
        CallSite {
            start,
            end: start.saturating_add(self.size.into()),
            pad: (self.pad != 0).then(|| pad_base.wrapping_add(self.pad)),
            action: self.action,
        }
    }
}

impl FieldReader<'_> {
    fn encoding(&mut self) -> gimli::Result<Option<DwEhPe>> {
        Ok(Some(DwEhPe(self.rest.read_u8()?)).filter(|encoding| !encoding.is_absent()))
    }

    /// LPStart, with which a table begins.
    pub(super) fn pad_base(&mut self) -> gimli::Result<Option<EncodedPointer>> {
        self.encoding()?
            .map(|encoding| self.encoded(encoding))
            .transpose()
    }

    /// The address that a length field leads to.
    fn span_end(&mut self) -> gimli::Result<u64> {
        let length = self.rest.read_uleb128()?;
        self.rest.clone().skip(length as usize)?;
        Ok(self.address() + length)
    }

    fn site(&mut self, encoding: DwEhPe) -> gimli::Result<StoredSite> {
        let narrow = |value: u64| u32::try_from(value).unwrap_or(u32::MAX);
        Ok(StoredSite {
            start: narrow(self.number(encoding)?),
            size: narrow(self.number(encoding)?),
            pad: self.number(encoding)?,
            action: narrow(self.rest.read_uleb128()?),
        })
    }
}

fn parse(
    image: &Image<'_>,
    address: u64,
    next: u64,
    sites: &mut Vec<StoredSite>,
) -> anyhow::Result<Lsda> {
    let mut reader = FieldReader::new(image, address);
    // Zeros would pass for a table with no call sites: LPStart, and five bytes of header.
    anyhow::ensure!(!reader.rest.starts_with(&[0; 13]), "it is zeroed");
    let pad_base = reader.pad_base()?.map(|base| {
        let loaded = base.resolve(image).and_then(|pointer| pointer.address());
        loaded.unwrap_or(base.target)
    });
    let types = match reader.encoding()? {
        Some(encoding) => Some((reader.span_end()?, encoding)),
        None => None,
    };
    let encoding = DwEhPe(reader.rest.read_u8()?);
    if encoding.application() != dw::DW_EH_PE_absptr || encoding.is_indirect() {
        return Err(gimli::Error::UnknownPointerEncoding(encoding).into());
    }
    let actions = reader.span_end()?;
    // In a function that clang split, the declared length runs over the later fragments'
    // tables. Up to three bytes of padding, too few for a record, come before the next one.
    let end = actions.min(next.saturating_sub(3));
    sites.clear();
    while reader.address() < end {
        sites.push(reader.site(encoding)?);
    }
    if next >= actions {
        anyhow::ensure!(reader.address() <= actions, "it ends inside a call site");
        let is_zero = |site: &StoredSite| site.start == 0 && site.size == 0;
        let is_zeroed = sites.iter().skip(1).any(is_zero);
        anyhow::ensure!(!is_zeroed, "its call sites are zeroed");
    }
    Ok(Lsda {
        address,
        pad_base,
        sites: sites.as_slice().into(),
        after_sites: (reader.address(), encoding),
        actions,
        types,
    })
}
