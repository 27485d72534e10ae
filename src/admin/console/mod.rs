//! The console's files, served without a token.
// SEAM(web)

use super::AdminState;

pub fn routes() -> axum::Router<AdminState> {
    axum::Router::new()
}
