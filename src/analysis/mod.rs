//! The pipeline from a file to its families, their graphs and the findings.

pub(crate) mod cfg;
pub(crate) mod checks;
pub(crate) mod context;
pub(crate) mod families;
pub(crate) mod fragments;
pub(crate) mod functions;
pub(crate) mod jump_tables;
pub(crate) mod lookup;
pub(crate) mod noreturn;
pub(crate) mod scan;
pub(crate) mod summary;
pub(crate) mod unknowns;
