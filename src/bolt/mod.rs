//! llvm-bolt's file formats, what it calls things, and what it makes of a file.

pub(crate) mod bat;
pub(crate) mod fdata;
pub(crate) mod model;
pub(crate) mod names;
pub(crate) mod naming;
pub(crate) mod preaggregated;
pub(crate) mod text;
pub(crate) mod yaml;
