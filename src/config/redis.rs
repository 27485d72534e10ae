//! Where Redis is.
// SEAM(store)

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Findings};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct RedisConfig {}

pub(super) fn validate(_config: &Config, _findings: &mut Findings) {}
