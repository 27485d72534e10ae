//! Reading the values that selectors name.
// SEAM(orders)

use std::borrow::Cow;

use super::Visit;
use crate::config::selector::{Conditions, Selector};
use crate::config::{Config, ConfigError};
use crate::domain::Refusal;

/// What has been parsed of a request so far.
#[derive(Default)]
pub struct Parsed {}

/// Reads and parses the body, once. Call it before using a selector or conditions that `reads_body()`.
pub async fn prepare(_visit: &mut Visit<'_>) -> Result<(), Refusal> {
    Ok(())
}

/// `None` when absent (or in a JWT that does not verify); refused when it can be read in two ways.
pub fn value<'v>(_selector: &Selector, _visit: &'v Visit<'_>) -> Result<Option<Cow<'v, str>>, Refusal> {
    Ok(None)
}

pub fn holds(_conditions: &Conditions, _visit: &Visit<'_>) -> Result<bool, Refusal> {
    Ok(false)
}

pub struct Jwt {}

impl Jwt {
    /// Reads files only: `check` calls it, with no runtime.
    pub fn load(_config: &Config) -> Result<Option<Self>, ConfigError> {
        Ok(None)
    }

    /// On the control runtime, as the plan goes live: starts any refreshing, which ends when `self` is dropped.
    pub fn start(&self, _previous: Option<&Self>) {}

    /// Awaited once, before the listeners open.
    pub async fn warm_up(&self) {}
}
