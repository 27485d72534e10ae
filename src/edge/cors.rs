//! CORS for named origins.
// SEAM(room)

use super::{Response, Stop, Visit};
use crate::config::Config;

pub struct Cors {}

impl Cors {
    pub fn new(_config: &Config) -> Self {
        Self {}
    }

    /// Called on the gateway's own paths and on routes with a room, where a preflight carries no token.
    pub fn preflight(&self, _visit: &Visit<'_>) -> Result<(), Stop> {
        Ok(())
    }

    /// Called on every answer; `ours` when the gateway made it, not the backend.
    pub fn finish(&self, _visit: &Visit<'_>, _response: &mut Response, _ours: bool) {}
}
