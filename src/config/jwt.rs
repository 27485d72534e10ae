//! How JWTs are verified.
// SEAM(orders)

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Findings};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct JwtConfig {}

pub(super) fn validate(_config: &Config, _findings: &mut Findings) {}
