//! `convert`, and the reading of profiles.
