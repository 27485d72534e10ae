//! Backends: their servers, pooled connections, health and capacity.

mod body;
mod failure;

use std::sync::Arc;

use http::{Request, Response};

pub use body::{Body, BodyError};
pub use failure::Failure;

use crate::config::route::Priority;

/// How one request is to be treated.
#[derive(Clone, Copy)]
pub struct Dispatch {
    pub priority: Priority,
    /// Equal values stay on the same side of a canary.
    pub client: u64,
    /// Whether it may be sent again when a reused connection turns out to be dead.
    pub repeatable: bool,
}

pub struct Upstreams {}

impl Upstreams {
    pub fn get(&self, _name: &str) -> Option<Arc<Upstream>> {
        None
    }
}

pub struct Upstream {}

impl Upstream {
    /// Sends a request whose URI is a path and query, and whose headers include `Host`. Callable from any runtime.
    pub async fn send(
        &self,
        _request: Request<Body>,
        _dispatch: Dispatch,
    ) -> Result<Response<Body>, Failure> {
        Err(Failure::Shed)
    }
}
