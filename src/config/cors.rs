//! Origins whose scripts may read the gateway's own answers.
// SEAM(room)

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Findings};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct CorsConfig {}

pub(super) fn validate(_config: &Config, _findings: &mut Findings) {}
