//! How long each stage took.

use std::time::{Duration, Instant};

/// The wall-clock time of each stage, in the order in which they ran.
#[derive(Debug, Clone, Default)]
pub struct Timings(Vec<(&'static str, Duration)>);

impl Timings {
    /// Each stage's name and duration.
    pub fn stages(&self) -> &[(&'static str, Duration)] {
        &self.0
    }

    pub(crate) fn time<T>(&mut self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0.push((stage, start.elapsed()));
        log::debug!("{stage}: {:.1?}", start.elapsed());
        result
    }
}
