//! Containers and algorithms that know nothing of binaries.

pub(crate) mod bits;
pub(crate) mod codes;
pub(crate) mod equivalence;
pub(crate) mod graph;
pub(crate) mod ids;
pub(crate) mod memo;
#[cfg(test)]
pub(crate) mod seeded;
pub(crate) mod sorted;
pub(crate) mod timing;
