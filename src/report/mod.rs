//! Turns results into text, JSON, SARIF, DOT and HTML. Nothing here prints: each takes a writer.

pub(crate) mod analysis_json;
pub(crate) mod analysis_text;
pub(crate) mod block_graph;
pub(crate) mod carried;
pub(crate) mod convert;
pub(crate) mod data_names;
pub(crate) mod diagnostic;
pub(crate) mod diagnostic_json;
pub(crate) mod diagnostic_text;
mod disassembly;
mod dot;
pub(crate) mod execution;
pub(crate) mod field_order;
pub(crate) mod fragment_graph;
pub(crate) mod hashes;
mod hex;
pub(crate) mod html;
pub(crate) mod icf;
mod json;
pub(crate) mod levels;
pub(crate) mod listing;
pub(crate) mod manual;
pub(crate) mod preflight;
pub(crate) mod refs;
pub(crate) mod sarif;
pub(crate) mod text;
pub(crate) mod verify;
