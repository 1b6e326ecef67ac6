//! Analysis of ELF binaries for post-link optimisation.
