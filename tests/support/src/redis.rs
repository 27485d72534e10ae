//! Real Redis servers.
// SEAM(store)
