//! The waiting room over HTTP.
// SEAM(room)

use std::time::Duration;

use super::{Response, Services, Stop, Visit};
use crate::config::Config;
use crate::config::route::RouteConfig;
use crate::domain::PassRef;

/// What a request's token says, and what must be sent back.
#[derive(Default)]
pub struct Standing {}

impl Standing {
    /// The id in a valid token, once `identify` has run.
    pub fn visitor(&self) -> Option<&str> {
        None
    }

    /// The slot of an admitted fan.
    pub fn pass(&self) -> Option<PassRef> {
        None
    }
}

pub struct RoomGate {}

impl RoomGate {
    /// `None` for a route without a room.
    pub fn new(_route: &RouteConfig, _config: &Config, _services: &Services) -> Option<Self> {
        None
    }

    /// Before limits: reads the token. A fan in line is only polling, so stops here and draws on no limit.
    pub async fn identify(&self, _visit: &mut Visit<'_>) -> Result<(), Stop> {
        Ok(())
    }

    /// After limits: a newcomer joins. Whoever goes on gets `Anteroom-Visitor` in `visit.to_backend`.
    pub async fn admit(&self, _visit: &mut Visit<'_>) -> Result<(), Stop> {
        Ok(())
    }

    /// How the backend did for an admitted request, for `adaptive`.
    pub fn observe(&self, _latency: Duration, _failed: bool) {}
}

/// Called on every answer of every route: sets the token, obeys and removes `Anteroom-Command`.
pub fn finish(_visit: &mut Visit<'_>, _response: &mut Response) {}

/// The id in the request's valid token for `room`, whatever its state. For paths that have no route.
pub fn visitor_in(_room: &str, _visit: &Visit<'_>) -> Option<String> {
    None
}

pub struct RoomApi {}

impl RoomApi {
    pub fn new(_config: &Config, _services: &Services) -> Self {
        Self {}
    }

    /// `rest` follows `/_anteroom/rooms/`.
    pub async fn answer(&self, _rest: &str, _visit: &mut Visit<'_>) -> Result<Response, Stop> {
        Ok(Response::default())
    }
}
