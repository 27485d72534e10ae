//! What a route does to stock: routes.*.stock.
// SEAM(orders)

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, Findings};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct StockConfig {}

impl StockConfig {
    pub fn reserves(&self) -> bool {
        false
    }

    /// One line for `anteroom explain`.
    pub fn describe(&self) -> String {
        String::new()
    }
}

pub(super) fn validate(_config: &Config, _findings: &mut Findings) {}
