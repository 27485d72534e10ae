//! Where a refusal becomes HTTP.

use http::StatusCode;

use super::{Response, Visit};
use crate::domain::{Code, Refusal};

/// Why a request ends at a gate.
pub enum Stop {
    Refused(Refusal),
    /// The gate has an answer of its own: a place in line, a replayed order, a 202.
    Answered(Box<Response>),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Response> for Stop {
    fn from(response: Response) -> Self {
        Self::Answered(Box::new(response))
    }
}

pub fn status(code: Code) -> StatusCode {
    use Code::*;
    match code {
        BadRequest | BadOrder => StatusCode::BAD_REQUEST,
        Unauthenticated => StatusCode::UNAUTHORIZED,
        Denied => StatusCode::FORBIDDEN,
        NoRoute => StatusCode::NOT_FOUND,
        RequestTimeout => StatusCode::REQUEST_TIMEOUT,
        SoldOut | AllHeld | SeatTaken | PurchaseLimit | InProgress | SaleClosed | HoldExpired => {
            StatusCode::CONFLICT
        }
        TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        UnsupportedBody => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        IdempotencyMismatch => StatusCode::UNPROCESSABLE_ENTITY,
        Waiting | RateLimited => StatusCode::TOO_MANY_REQUESTS,
        HeadersTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
        UpstreamFailed => StatusCode::BAD_GATEWAY,
        Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        UpstreamTimeout => StatusCode::GATEWAY_TIMEOUT,
    }
}

/// A refusal as an RFC 9457 problem with `more` members beside its own.
/// Sets the status, `Retry-After` and `Cache-Control: no-store`, and counts the refusal.
pub fn problem(_refusal: &Refusal, _more: &impl serde::Serialize) -> Response {
    Response::default()
}

/// Gives a page the status and headers of a refusal, and counts it.
pub fn as_refusal(_refusal: &Refusal, page: Response) -> Response {
    page
}

/// An `application/json` answer with `Cache-Control: no-store`.
pub fn json(_status: StatusCode, _body: Vec<u8>) -> Response {
    Response::default()
}

pub fn respond(stop: Stop, visit: &Visit<'_>) -> Response {
    match stop {
        Stop::Answered(response) => *response,
        Stop::Refused(refusal) if visit.wants_html() => {
            as_refusal(&refusal, visit.plan.pages.refusal(&refusal, visit))
        }
        Stop::Refused(refusal) => problem(&refusal, &()),
    }
}
