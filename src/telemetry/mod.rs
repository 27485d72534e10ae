//! Logs, and what every part's metrics share.

pub mod log;
pub mod metrics;
