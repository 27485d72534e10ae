//! The pages that fans see.
// SEAM(web)

use super::{Response, Visit};
use crate::config::{Config, ConfigError};
use crate::domain::Refusal;

pub struct Pages {}

impl Pages {
    /// Reads files only: `check` calls it, with no runtime.
    pub fn load(_config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {})
    }

    /// The waiting page for a status that serialises as the fan API's. The caller sets the HTTP status,
    /// `Retry-After`, `Cache-Control` and the cookie.
    pub fn waiting(&self, _room: &str, _status: &impl serde::Serialize, _visit: &Visit<'_>) -> Response {
        Response::default()
    }

    /// Any other refusal, in the look of the route's room. The caller sets the same as above.
    pub fn refusal(&self, _refusal: &Refusal, _visit: &Visit<'_>) -> Response {
        Response::default()
    }

    /// `name` follows `/_anteroom/`.
    pub fn asset(&self, _name: &str, _visit: &Visit<'_>) -> Option<Response> {
        None
    }
}
