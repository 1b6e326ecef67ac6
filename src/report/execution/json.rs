//! How well the program was split, as JSON.

use serde::Serialize;

use super::{Execution, Shares, total};
use crate::analysis::context::{BinaryContext, Function};
use crate::profile::ProfileKind;
use crate::profile::splitting::Footprint;
use crate::report::json::Hex;

/// The totals, which the page has too.
#[derive(Serialize)]
pub(crate) struct Totals {
    kind: &'static str,
    execution: Shares,
    hot_part_bytes: u64,
    idle_bytes: u64,
    hot: Footprint,
    executed: Footprint,
}

#[derive(Serialize)]
pub(crate) struct Document {
    #[serde(flatten)]
    totals: Totals,
    parts: Vec<Part>,
    crossings: Vec<Crossing>,
}

#[derive(Serialize)]
struct Part {
    address: Hex,
    kind: &'static str,
    #[serde(flatten)]
    usage: Usage,
}

/// The keys that a profile adds to a function.
#[derive(Default, Serialize)]
pub(crate) struct Usage {
    share: f64,
    entries: u64,
    executed_bytes: u64,
    idle_bytes: u64,
}

#[derive(Serialize)]
struct Crossing {
    from: Hex,
    to: Hex,
    count: u64,
}

impl Execution {
    pub(crate) fn usage(&self, function: Function<'_>) -> Usage {
        match self.splitting.part(function.id()) {
            Some(part) => Usage {
                share: part.share,
                entries: part.entries,
                executed_bytes: part.executed_bytes,
                idle_bytes: part.idle_bytes,
            },
            None => Usage {
                idle_bytes: function.size(),
                ..Usage::default()
            },
        }
    }

    pub(crate) fn totals(&self, context: &BinaryContext<'_>) -> Totals {
        let hot = self.splitting.hot_parts();
        Totals {
            kind: match self.profile.kind() {
                ProfileKind::Branches => "branches",
                ProfileKind::BranchStacks => "branch-stacks",
                ProfileKind::Samples => "samples",
                _ => "mixed",
            },
            execution: self.shares(context),
            hot_part_bytes: total(hot.iter().map(|it| it.idle_bytes + it.executed_bytes)),
            idle_bytes: total(hot.iter().map(|it| it.idle_bytes)),
            hot: self.splitting.hot,
            executed: self.splitting.executed,
        }
    }

    pub(crate) fn document(&self, context: &BinaryContext<'_>) -> Document {
        let parts = self.splitting.parts.iter().map(|part| {
            let function = context.function(part.function);
            Part {
                address: Hex(function.address()),
                kind: part.kind.as_str(),
                usage: self.usage(function),
            }
        });
        let crossings = self.splitting.crossings.iter().map(|it| Crossing {
            from: Hex(it.from),
            to: Hex(it.to),
            count: it.count,
        });
        Document {
            totals: self.totals(context),
            parts: parts.collect(),
            crossings: crossings.collect(),
        }
    }
}
