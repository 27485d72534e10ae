//! /v1/rooms/…
// SEAM(room)

use super::AdminState;

pub fn routes() -> axum::Router<AdminState> {
    axum::Router::new()
}
