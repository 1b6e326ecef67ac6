//! Turns the names and offsets of fdata into addresses.

use super::{Mismatches, Observations, Translated};
use crate::analysis::context::BinaryContext;
use crate::bolt::fdata::{Branch, Fdata, NamedPlace};
use crate::bolt::names::{self, BoltNames};
use crate::profile::Format;
use crate::symbols::names::printable;

/// BOLT counts the padding after a function as its own.
const MAX_PADDING: u64 = 16;

pub(super) fn translate(
    fdata: &Fdata<'_>,
    context: &BinaryContext<'_>,
    names: &BoltNames<'_>,
) -> Translated {
    let functions = names.resolve(fdata.names.iter().map(|name| &name[..]));
    let address = |place: Option<NamedPlace>| {
        let Some((name, offset)) = place else {
            return Ok(None);
        };
        let function = functions[name as usize].map(|id| context.function(id));
        let name = &fdata.names[name as usize];
        match function {
            Some(it) if offset < it.size() => Ok(Some(it.address() + offset)),
            Some(it)
                if offset < it.size() + MAX_PADDING
                    && context.function_containing(it.address() + offset).is_none() =>
            {
                Ok(None)
            }
            _ if names::is_stub(name) => Ok(None),
            _ => Err(name),
        }
    };
    let (mut records, mut mismatches) = (
        Vec::with_capacity(fdata.records.len()),
        Mismatches::default(),
    );
    for &Branch {
        from,
        to,
        count,
        mispredictions,
    } in &fdata.records
    {
        match (address(from), address(to)) {
            (Ok(from), Ok(to)) => records.push(Branch {
                from,
                to,
                count,
                mispredictions,
            }),
            (Err(name), _) | (_, Err(name)) => mismatches.add(count, || printable(name).into()),
        }
    }
    let observations = match fdata.event {
        Some(event) => {
            Observations::Samples(event, records.iter().map(|it| (it.to, it.count)).collect())
        }
        None => Observations::Records(records),
    };
    Translated {
        is_by_block: fdata.bolted,
        mismatches,
        ..Translated::new(Format::Fdata, observations)
    }
}
