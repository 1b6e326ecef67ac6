//! Layout advice in each format.

pub(crate) mod dot;
pub(crate) mod json;
mod picture;
pub(crate) mod text;
