//! Selectors: names for values in a request or a response.
// SEAM(orders)

use schemars::JsonSchema;
use serde::Deserialize;

use super::route::RouteConfig;
use super::{Config, Findings};

/// `"header:X"`, `{ from, regex }`, or a list of them.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Selector(serde_json::Value);

impl Selector {
    /// Whether `edge::select::prepare` must run first.
    pub fn reads_body(&self) -> bool {
        false
    }

    /// Reports a `jwt:` without `[jwt]`, a `path:` that `route` lacks, and the like.
    pub fn validate(
        &self,
        _key: &str,
        _route: Option<&RouteConfig>,
        _config: &Config,
        _findings: &mut Findings,
    ) {
    }
}

/// Who a request is counted as: `"ip"`, `"visitor"`, `"route"` or a selector.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Ip,
    Visitor,
    Route,
    #[serde(untagged)]
    Selector(Selector),
}

/// `{ "header:X-Tier" = "gold", "jwt:role" = ["staff", "press"] }`: all must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Conditions(serde_json::Value);

impl Conditions {
    pub fn reads_body(&self) -> bool {
        false
    }

    pub fn validate(
        &self,
        _key: &str,
        _route: Option<&RouteConfig>,
        _config: &Config,
        _findings: &mut Findings,
    ) {
    }
}
