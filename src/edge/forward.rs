//! The request that the backend sees, and the answer that comes back.

use std::net::IpAddr;
use std::time::Instant;

use http::header::{CONNECTION, HOST, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Version};
use hyper::body::Body as _;
use ring::digest::{SHA256, digest};

use super::names::{X_FORWARDED_FOR, X_FORWARDED_HOST, X_FORWARDED_PROTO, X_REQUEST_ID};
use super::plan::Route;
use super::{Response, Visit, intake};
use crate::upstream::{Body, Dispatch, Failure, Upstream};

/// The request as it is forwarded, `visit.to_backend` included. A body that was read stays with the visit too.
pub fn request(visit: &mut Visit<'_>) -> Request<Body> {
    let body = visit.body.whole().cloned().map_or_else(|| std::mem::take(&mut visit.body), Body::from);
    let mut headers = visit.head.headers.clone();
    headers.reserve(5 + visit.to_backend.len());
    if body.size_hint().exact().is_none() {
        // Unless told, hyper sends no body of unknown length with a GET.
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    add_origin(&mut headers, visit);
    headers.insert(X_REQUEST_ID, visit.id_header());
    for (name, value) in &visit.to_backend {
        headers.insert(name, value.clone());
    }
    let mut request = Request::new(body);
    *request.method_mut() = visit.head.method.clone();
    *request.uri_mut() = visit.head.uri.clone();
    *request.headers_mut() = headers;
    request
}

/// Any of these that are still on the request came from a trusted proxy.
fn add_origin(headers: &mut HeaderMap, visit: &Visit<'_>) {
    let mut chain = visit.peer.header.clone();
    if visit.proxied {
        let hops = headers.get_all(X_FORWARDED_FOR).into_iter().chain([&chain]);
        let joined = hops.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b", "[..]);
        chain = HeaderValue::from_bytes(&joined).unwrap_or(chain);
    }
    headers.insert(X_FORWARDED_FOR, chain);
    headers.insert(X_FORWARDED_PROTO, HeaderValue::from_static(if visit.secure { "https" } else { "http" }));
    if let Some(host) = visit.head.headers.get(HOST) {
        headers.entry(X_FORWARDED_HOST).or_insert_with(|| host.clone());
    }
}

/// The backend's answer, or the route's own `respond`.
pub async fn send(route: &Route, visit: &mut Visit<'_>) -> Result<Response, Failure> {
    let Some(upstream) = &route.upstream else {
        let mut response = Response::default();
        *response.status_mut() =
            route.config.respond.and_then(|status| status.try_into().ok()).unwrap_or_default();
        return Ok(response);
    };
    let mut dispatch = Dispatch::new(route.config.priority(), canary_key(upstream, visit));
    let repeatable = visit.head.method.is_safe() && route.stock.is_none() && visit.body.whole().is_some();
    let started = Instant::now();
    let answer = loop {
        match upstream.send(request(visit), dispatch).await {
            Err(Failure::Stale(_)) if repeatable && !dispatch.fresh => dispatch.fresh = true,
            answer => break answer.and_then(|response| for_client(response, visit)),
        }
    };
    if let Some(room) = route.room.as_ref().filter(|_| !matches!(answer, Err(Failure::RequestBody(_)))) {
        room.observe(
            started.elapsed(),
            !answer.as_ref().is_ok_and(|response| !response.status().is_server_error()),
        );
    }
    if let Some(failure) = answer.as_ref().err().filter(|failure| !matches!(failure, Failure::Shed)) {
        tracing::warn!(request_id = %visit.id, route = route.config.name, cause = %failure, "not answered");
    }
    answer
}

fn for_client(mut response: Response, visit: &Visit<'_>) -> Result<Response, Failure> {
    intake::drop_hop_by_hop(response.headers_mut());
    // The client's connection is not bound by the backend's version.
    *response.version_mut() = Version::HTTP_11;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let asked = visit
            .head
            .headers
            .get(UPGRADE)
            .ok_or_else(|| Failure::Broken("it switched protocols unasked".into()))?;
        response.headers_mut().insert(UPGRADE, asked.clone());
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
    }
    Ok(response)
}

/// The same on every gateway: by visitor where there is one, else by address.
pub fn canary_key(upstream: &Upstream, visit: &Visit<'_>) -> u64 {
    if !upstream.has_canary() {
        return 0;
    }
    let hash = match (visit.standing.visitor(), visit.client) {
        (Some(visitor), _) => digest(&SHA256, visitor.as_bytes()),
        (None, IpAddr::V4(address)) => digest(&SHA256, &address.octets()),
        (None, IpAddr::V6(address)) => digest(&SHA256, &address.octets()[..8]),
    };
    hash.as_ref().first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}
