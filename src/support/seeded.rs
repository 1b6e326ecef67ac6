//! Shared by the unit tests and the suite.

use proptest::test_runner::{Config as ProptestConfig, RngSeed};

/// Settings for a property test that runs the same `cases` every time.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
