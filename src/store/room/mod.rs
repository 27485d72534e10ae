//! Typed scripts.
// SEAM(room)
