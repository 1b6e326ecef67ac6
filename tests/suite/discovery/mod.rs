//! Discovery, thunks and functions that never return.
