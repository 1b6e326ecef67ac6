//! Graphs whose nodes are dense numbers.

pub(crate) mod approximate_dominators;
pub(crate) mod csr;
pub(crate) mod min_cost_flow;
pub(crate) mod order;
