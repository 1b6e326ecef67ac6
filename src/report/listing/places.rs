//! Words for the place that a branch, a table entry or a call site leads to.

use anstyle::{AnsiColor, Style};
use rustc_hash::FxHashMap;

use crate::analysis::cfg::Cfg;
use crate::analysis::context::BinaryContext;
use crate::analysis::functions::FunctionId;
use crate::report::disassembly::Label;
use crate::report::text::{abridged, with_offset};

const COMMENT: Style = AnsiColor::Green.on_default();
const COUNT: Style = AnsiColor::Yellow.on_default();
pub(super) const CROSSING: Style = AnsiColor::Magenta.on_default().bold();

pub(super) struct Places<'p> {
    context: &'p BinaryContext<'p>,
    cfg: &'p Cfg<'p>,
    names: FxHashMap<FunctionId, String>,
}

impl<'p> Places<'p> {
    pub fn new(context: &'p BinaryContext<'p>, cfg: &'p Cfg<'p>) -> Self {
        Self {
            context,
            cfg,
            names: FxHashMap::default(),
        }
    }

    /// `->` within a fragment, and `=>` out of it. `from` is `None` if there are several.
    pub fn destination(&mut self, from: Option<FunctionId>, target: u64) -> String {
        let location = self.location(from, target);
        let reached = self.cfg.member_containing(target).map(|it| it.id);
        if from.is_some() && from == reached {
            plain(format_args!("-> {location}"))
        } else {
            format!("{CROSSING}=> {location}{CROSSING:#}")
        }
    }

    /// A block's label within the family, and a function's name outside it.
    pub fn location(&mut self, from: Option<FunctionId>, target: u64) -> String {
        let cfg = self.cfg;
        if let Some(block) = cfg.block_containing(target) {
            let label = with_offset(Label(block).to_string(), target - cfg[block].address);
            return match cfg[block].function {
                member if Some(member) == from => label,
                member => format!("{label} in {}", self.name(member)),
            };
        }
        let next = self.context.function_containing(target);
        let next = next.map(|it| with_offset(self.name(it.id()), target - it.address()));
        match (next, cfg.member_ending_at(target)) {
            (Some(next), Some(_)) => format!("{next}, just past the end"),
            (Some(next), None) => next,
            (None, Some(member)) => format!("the end of {}", self.name(member.id)),
            (None, None) => "no function".to_owned(),
        }
    }

    pub fn name(&mut self, id: FunctionId) -> String {
        let shorten = || abridged(&self.context.function(id).display_name());
        self.names.entry(id).or_insert_with(shorten).clone()
    }
}

/// A remark that comes from the profile.
pub(super) fn heat(remark: impl std::fmt::Display) -> String {
    format!("{COUNT}{remark}{COUNT:#}")
}

pub(super) fn plain(remark: impl std::fmt::Display) -> String {
    format!("{COMMENT}{remark}{COMMENT:#}")
}
