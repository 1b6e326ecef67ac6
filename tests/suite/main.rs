//! Every integration test, linked as one program.

mod cases;
mod convert;
mod damage;
mod decoding;
mod discovery;
mod equivalence;
mod icf;
mod jump_tables;
mod layers;
mod layout;
mod loading;
mod preflight;
mod process;
mod reading;
mod refs;
mod reports;
#[path = "../../src/support/seeded.rs"]
mod seeded;
mod shuffle;
mod stale;
mod stripped;
mod support;
mod verify;
