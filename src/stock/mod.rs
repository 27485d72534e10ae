//! Sales and their ledgers.
// SEAM(ledger)

use std::sync::Arc;

use crate::config::Config;
use crate::domain::{NodeId, StockLevels, StockSource};
use crate::store::Store;

/// Every sale, kept by name across changes of configuration.
pub struct Sales {}

impl Sales {
    pub fn start(_store: &Store, _node: NodeId) -> Arc<Self> {
        Arc::new(Self {})
    }

    /// Runs on the control runtime, so it may spawn.
    pub fn apply(&self, _config: &Config) {}

    /// Awaited once after the first `apply`, before the listeners open.
    pub async fn warm_up(&self) {}

    /// Awaited after the last request has finished: sends what is still to be settled.
    pub async fn stop(&self) {}
}

impl StockSource for Sales {
    fn levels(&self, _sale: &str) -> Option<Arc<StockLevels>> {
        None
    }
}
