//! Sales and their ledgers.
// SEAM(ledger)

mod order;
mod sale;

use std::sync::Arc;

pub use order::{
    Action, Delivery, Idempotency, Order, OrderLine, OrderStatus, Reservation, Settled, Settlement, Target,
};
pub use sale::Sale;

pub use crate::store::stock::{Hold, HoldId, HoldState, Line, Touched};

use crate::config::Config;
use crate::domain::{Code, NodeId, Refusal, StockLevels, StockSource};
use crate::store::Store;

/// Every sale, kept by name across changes of configuration.
pub struct Sales {}

impl Sales {
    pub fn start(_store: &Store, _node: NodeId) -> Arc<Self> {
        Arc::new(Self {})
    }

    /// Runs on the control runtime, so it may spawn.
    pub fn apply(&self, _config: &Config) {}

    pub fn get(&self, _name: &str) -> Option<Arc<Sale>> {
        None
    }

    pub async fn find(&self, _name: &str) -> Result<Arc<Sale>, Refusal> {
        Err(Refusal::new(Code::NoRoute, "no such sale"))
    }

    pub async fn made_from(&self, _template: &str, id: &str) -> Result<Arc<Sale>, Refusal> {
        self.find(id).await
    }

    pub fn with_queued_orders(&self) -> Vec<Arc<Sale>> {
        Vec::new()
    }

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
