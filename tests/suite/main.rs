//! Every integration test, linked as one program.

mod cases;
mod layout;
mod stale;
mod support;
