//! Graphs whose nodes are dense numbers.

pub(crate) mod csr;
pub(crate) mod dominators;
pub(crate) mod min_cost_flow;
