//! Every integration test, linked as one program.

mod cases;
mod icf;
mod decoding;
mod equivalence;
mod jump_tables;
mod layout;
mod loading;
mod stale;
mod stripped;
mod support;
