//! The report of `refs`.
