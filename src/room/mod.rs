//! Waiting rooms.
// SEAM(room)

use std::sync::Arc;

use crate::config::Config;
use crate::domain::{NodeId, PassRef, StockSource};
use crate::store::Store;

/// Every room, kept by name across changes of configuration.
pub struct Rooms {}

impl Rooms {
    pub fn start(_store: &Store, _node: NodeId, _stock: Arc<dyn StockSource>) -> Arc<Self> {
        Arc::new(Self {})
    }

    /// Runs on the control runtime, so it may spawn.
    pub fn apply(&self, _config: &Config) {}

    /// Awaited once after the first `apply`, before the listeners open.
    pub async fn warm_up(&self) {}

    /// The fan holds tickets for this much longer, and must not be sent back to the line. Does not wait.
    pub fn extend_stay(&self, _pass: &PassRef, _by: std::time::Duration) {}

    /// The fan's purchase is finished. Does not wait.
    pub fn finish(&self, _pass: &PassRef) {}

    pub async fn stop(&self) {}
}
