//! `verify`, on right and wrong outputs.
