//! Rate and concurrency limits.
// SEAM(control)

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Findings};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct LimitConfig {}

impl LimitConfig {
    pub fn needs_store(&self) -> bool {
        false
    }
}

pub(super) fn validate(_config: &Config, _findings: &mut Findings) {}
