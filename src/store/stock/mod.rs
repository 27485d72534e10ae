//! Typed scripts.
// SEAM(ledger)
