//! Proves that an optimised binary is the same program as its original.
