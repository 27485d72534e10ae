//! Typed scripts.
// SEAM(control)
