//! What llvm-bolt calls things, and what it makes of a file.

pub(crate) mod model;
pub(crate) mod names;
pub(crate) mod naming;
