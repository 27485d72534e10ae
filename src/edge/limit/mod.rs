//! Limits and deny lists over HTTP.
// SEAM(control)

use super::{Services, Visit};
use crate::config::Config;
use crate::domain::Refusal;
use crate::upstream::Body;

pub struct DenyGate {}

impl DenyGate {
    pub fn new(_config: &Config, _services: &Services) -> Self {
        Self {}
    }

    pub async fn check(&self, _visit: &mut Visit<'_>) -> Result<(), Refusal> {
        Ok(())
    }
}

pub struct LimitGate {}

impl LimitGate {
    pub fn new(_names: &[String], _config: &Config, _services: &Services) -> Self {
        Self {}
    }

    /// Puts the RateLimit headers in `visit.to_client`.
    pub async fn check(&self, _visit: &mut Visit<'_>) -> Result<Permit, Refusal> {
        Ok(Permit {})
    }
}

/// The concurrency slots that a request holds until dropped.
pub struct Permit {}

impl Permit {
    /// Keeps the slots, if there are any, until the answer's body has ended (`Body::hold`).
    pub fn last_through(self, _body: &mut Body) {}
}
