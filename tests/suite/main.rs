//! Every integration test, linked as one program.

mod cases;
mod support;
