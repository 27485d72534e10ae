//! How a room's pages look: rooms.*.page.
// SEAM(web)

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Findings};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct PageConfig {}

pub(super) fn validate(_config: &Config, _findings: &mut Findings) {}
