//! Symbol names: what they mean, how they are printed, and which part survives a rebuild.

pub(crate) mod names;
pub(crate) mod path;
pub(crate) mod shell;
pub(crate) mod stable;
