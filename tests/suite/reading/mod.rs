//! Relocation, unwind and debug formats.
