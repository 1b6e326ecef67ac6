//! Works out the counts that a profile does not record.

mod flow_graph;
mod gaps;
mod samples;

pub(super) use gaps::fill_gaps;
pub(super) use samples::{Sampling, from_samples};
