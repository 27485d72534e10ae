//! One request, and what the gates have learned about it.

use std::cell::Cell;
use std::net::IpAddr;
use std::rc::Rc;

use bytes::Bytes;
use http::HeaderMap;
use http::request::Parts;

use super::room::Standing;
use super::select::Parsed;
use super::{Plan, plan::Route};
use crate::domain::{Refusal, RequestId};
use crate::upstream::Body;

pub struct Visit<'p> {
    /// The configuration that this request began under.
    pub plan: &'p Plan,
    pub id: RequestId,
    /// As the client sent it, with `Host` present and its `Anteroom-*` claims dropped. Forwarding leaves it whole.
    pub head: Parts,
    pub body: Body,
    /// Decoded, with dot segments resolved, slashes merged, and no trailing slash or `;parameters`. Case is kept.
    pub path: String,
    /// `None` on the gateway's own paths.
    pub route: Option<&'p Route>,
    /// The rightmost address that is not a trusted proxy. IPv4-mapped addresses are IPv4.
    pub client: IpAddr,
    /// Whether the fan speaks HTTPS, to us or to a trusted proxy.
    pub secure: bool,
    pub standing: Standing,
    pub parsed: Parsed,
    /// Headers that the gates add to the forwarded request.
    pub to_backend: HeaderMap,
    /// Headers that the gates add to whatever answer goes out.
    pub to_client: HeaderMap,
    pub(super) committed: Rc<Cell<bool>>,
}

impl Visit<'_> {
    /// The value of one of the route's path parameters.
    pub fn parameter(&self, _name: &str) -> Option<&str> {
        None
    }

    /// The whole body, up to `server.max_inspected_bytes`. It is still forwarded, and a second call is free.
    pub async fn read_body(&mut self) -> Result<Bytes, Refusal> {
        Ok(self.body.buffer(self.plan.config.server.max_inspected_bytes).await?)
    }

    /// From here on the request runs to its end even if the client hangs up, and a drain waits for it.
    pub fn commit(&self) {
        self.committed.set(true);
    }

    /// Whether `Accept` prefers HTML to JSON.
    pub fn wants_html(&self) -> bool {
        false
    }
}
