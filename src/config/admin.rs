//! The admin listener.
// SEAM(control)

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Findings};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct AdminConfig {}

pub(super) fn validate(_config: &Config, _findings: &mut Findings) {}
