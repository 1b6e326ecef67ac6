//! The marks that llvm-bolt leaves in its output.
