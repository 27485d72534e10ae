//! Rate and concurrency limits.
// SEAM(control)

use std::sync::Arc;

use crate::config::Config;
use crate::domain::NodeId;
use crate::store::Store;

/// The usage of every limit, kept by name across changes of configuration.
pub struct Limits {}

impl Limits {
    pub fn start(_store: &Store, _node: NodeId) -> Arc<Self> {
        Arc::new(Self {})
    }

    pub fn apply(&self, _config: &Config) {}

    pub async fn stop(&self) {}
}
