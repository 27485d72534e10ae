//! Sales and their templates.
// SEAM(ledger)

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Findings};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct SaleConfig {
    pub buyer: Option<super::selector::Key>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct SaleTemplateConfig {}

pub(super) fn validate(_config: &Config, _findings: &mut Findings) {}
