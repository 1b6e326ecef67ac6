//! The summary of `convert`.
