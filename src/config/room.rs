//! Waiting rooms. Also validates the top-level secrets.
// SEAM(room)

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Findings};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct RoomConfig {
    #[serde(default)]
    pub page: super::page::PageConfig,
}

pub(super) fn validate(_config: &Config, _findings: &mut Findings) {}
