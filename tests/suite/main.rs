//! Every integration test, linked as one program.

mod cases;
mod icf;
mod layout;
mod stale;
mod support;
