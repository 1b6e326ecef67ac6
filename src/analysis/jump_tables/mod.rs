//! Jump tables, from data flow over a family's graph, for both architectures.
//!
//! A short path that ends at the jump is run symbolically (`trace`), and its target matched
//! against `origin + scale * entry[index]` (`shape`). The path grows backwards until a guard
//! bounds the index (`bounds`). What was computed long before, such as a hoisted or spilled
//! table address, is found by a search back through the graph (`slicer`). Then the entries are
//! read (`entries`) and judged (`targets`).

mod bounds;
mod encoding;
mod entries;
mod shape;
mod slicer;
mod solver;
mod targets;
mod trace;

pub(crate) use solver::{Resolution, Solver};
pub(crate) use targets::{Target, Targets};
