//! How llvm-bolt reads an exception table: to its declared length, or to the first landing pad
//! that is not in the function.

use super::Bolt;
use crate::analysis::functions::FunctionId;

/// How the reading of a function's exception table ends.
#[derive(Clone, Copy)]
pub(crate) enum Reading {
    /// All is well, or llvm-bolt never looks.
    Sound,
    /// It stops at this pad, and keeps neither the later call sites nor the actions.
    StopsAtPad(u64),
    /// It dies looking for the function that holds this pad.
    DiesAtPad(u64),
    /// It dies in the tables of later fragments.
    DiesInOverrun,
    /// It takes the tables of later fragments for call sites, and lives.
    SurvivesOverrun,
}

impl Bolt<'_> {
    /// The first landing pad of the function that lies outside it.
    pub fn foreign_pad(&self, id: FunctionId) -> Option<u64> {
        let mut pads = self.program.call_sites(id).filter_map(|site| site.pad);
        pads.find(|&pad| !self.is_own_pad(id, pad))
    }

    /// The functions whose exception tables llvm-bolt does not read to the end, in address order.
    pub fn unsound_exception_tables(&self) -> &[(FunctionId, Reading)] {
        self.exception_tables.get_or_init(|| {
            self.find_in_functions(|id| match self.exception_table(id) {
                Reading::Sound => None,
                reading => Some((id, reading)),
            })
        })
    }

    fn exception_table(&self, id: FunctionId) -> Reading {
        let program = self.program;
        let Some(&fde) = program.fde(id).filter(|fde| fde.lsda != 0) else {
            return Reading::Sound;
        };
        let pad = self.foreign_pad(id);
        let mut phantoms = program.lsdas.phantom_sites(&program.image, fde).peekable();
        let is_plain = pad.is_none() && phantoms.peek().is_none();
        if is_plain || !self.has_cfg(id) || self.owns_split_table(id) {
            return Reading::Sound;
        }
        let is_in_function = |pad| program.functions.containing(pad).is_some();
        match pad {
            Some(pad) if is_in_function(pad) => return Reading::StopsAtPad(pad),
            Some(pad) => return Reading::DiesAtPad(pad),
            None => {}
        }
        for site in phantoms {
            let Some(site) = site else {
                return Reading::DiesInOverrun;
            };
            match site.pad.filter(|&pad| !self.is_own_pad(id, pad)) {
                Some(pad) if is_in_function(pad) => break,
                Some(_) => return Reading::DiesInOverrun,
                None if program.functions[id].contains(site.start)
                    && program.is_boundary(id, site.start) => {}
                None => return Reading::DiesInOverrun,
            }
        }
        Reading::SurvivesOverrun
    }

    fn is_own_pad(&self, id: FunctionId, pad: u64) -> bool {
        let extent = &self.functions[id];
        (extent.address..=extent.end()).contains(&pad)
    }
}
