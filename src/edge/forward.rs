//! The request that the backend sees.

use http::Request;

use super::plan::Route;
use super::{Response, Visit};
use crate::upstream::{Body, Failure};

/// The request as it is forwarded, `visit.to_backend` included. A body that was read stays with the visit too.
pub fn request(_visit: &mut Visit<'_>) -> Request<Body> {
    Request::default()
}

/// The backend's answer, or the route's own `respond`.
pub async fn send(_route: &Route, _visit: &mut Visit<'_>) -> Result<Response, Failure> {
    Err(Failure::Shed)
}
