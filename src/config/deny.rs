//! Clients that are turned away.
// SEAM(control)

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Findings};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct DenyConfig {}

pub(super) fn validate(_config: &Config, _findings: &mut Findings) {}
