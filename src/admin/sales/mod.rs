//! /v1/sales/…
// SEAM(ledger)

use super::AdminState;

pub fn routes() -> axum::Router<AdminState> {
    axum::Router::new()
}

/// Spawns the timers of `reconcile` and `mirror`.
pub fn start_feeds(_gateway: &super::Gateway) {}
