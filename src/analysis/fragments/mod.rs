//! Relating: each fragment's parents with the evidence for them, and the families that result.

mod by_branches;
mod by_name;
mod by_structure;
mod links;
mod live;
mod relations;

pub(crate) use links::{Link, LinkKind};
pub use relations::{Evidence, Parent};
pub(crate) use relations::{OrphanKind, Relations, Unattached};

use crate::analysis::scan::Program;
use by_name::ByName;
use links::Links;
use relations::Draft;

/// The evidence, kept so that what jump tables reveal later can be weighed with it.
pub(crate) struct ParentResolver<'r, 'a> {
    program: &'r Program<'a>,
    is_live: Vec<bool>,
    names: ByName<'a>,
    /// Collected only if names leave something open.
    links: Option<Links>,
}

impl<'r, 'a> ParentResolver<'r, 'a> {
    pub fn new(program: &'r Program<'a>) -> Self {
        let (is_live, names) = rayon::join(
            || live::live_functions(program),
            || by_name::resolve(program),
        );
        let needs_links = !names.open.is_empty()
            || program.image.is_gold_output()
            || program
                .functions
                .ids()
                .any(|id| by_structure::may_be_fragment(program, &is_live, id));
        let links = needs_links.then(|| Links::collect(program, &is_live));
        Self {
            program,
            is_live,
            names,
            links,
        }
    }

    /// Adds table entries that lead to a function which may be a fragment.
    pub fn add_links(&mut self, more: &[Link]) {
        self.links.iter_mut().for_each(|links| links.add(more));
    }

    pub fn relate(&self) -> Relations {
        let mut draft = Draft::new(self.program, &self.is_live);
        for link in &self.names.parents {
            draft.attach(link.fragment, link.parent, link.evidence);
        }
        if let Some(links) = &self.links {
            by_branches::resolve(self.program, &self.names, links, &mut draft);
            by_structure::resolve(self.program, links, &self.is_live, &mut draft);
            if self.program.image.is_gold_output() {
                by_branches::add_folded_parents(self.program, links, &mut draft);
            }
        }
        draft.finish(self.is_live.clone())
    }
}
