//! Stock over HTTP: reserve before forwarding, settle after.
// SEAM(orders)

use super::{Response, Services, Stop, Visit};
use crate::config::Config;
use crate::config::route::RouteConfig;
use crate::upstream::Failure;

pub struct StockGate {}

impl StockGate {
    /// `None` for a route without `stock`.
    pub fn new(_route: &RouteConfig, _config: &Config, _services: &Services) -> Option<Self> {
        None
    }

    /// Reserves, or verifies and finds. Calls `visit.commit()` before it changes anything.
    pub async fn reserve(&self, _visit: &mut Visit<'_>) -> Result<Claim<'_>, Stop> {
        Ok(Claim(self))
    }
}

/// What is to be settled once the backend has answered.
pub struct Claim<'g>(&'g StockGate);

impl Claim<'_> {
    /// `answer` then goes to the client, unless this returns a `Stop`.
    pub async fn settle(
        self,
        _visit: &mut Visit<'_>,
        _answer: &mut Result<Response, Failure>,
    ) -> Result<(), Stop> {
        Ok(())
    }
}

pub struct StockApi {}

impl StockApi {
    pub fn new(_config: &Config, _services: &Services) -> Self {
        Self {}
    }

    pub async fn sale(&self, _sale: &str, _visit: &mut Visit<'_>) -> Result<Response, Stop> {
        Ok(Response::default())
    }

    pub async fn order(&self, _id: &str, _visit: &mut Visit<'_>) -> Result<Response, Stop> {
        Ok(Response::default())
    }
}

/// The consumers of queued orders. They outlive a change of configuration.
pub struct Deliveries {}

impl Deliveries {
    pub fn start(_services: &Services) -> Self {
        Self {}
    }

    /// On the control runtime, after each service's `apply`.
    pub fn apply(&self, _config: &Config) {}

    /// Takes no more orders, and finishes those in flight.
    pub async fn stop(&self) {}
}
