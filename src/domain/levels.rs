//! What a waiting room may know about a sale.

use std::sync::Arc;

/// A sale as this gateway last saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StockLevels {
    pub phase: SalePhase,
    pub pools: Vec<PoolLevel>,
    pub per_buyer: Option<u32>,
    /// Whether fans may be shown the counts.
    pub published: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SalePhase {
    BeforeOpen,
    Open,
    Closed,
    Halted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolLevel {
    pub name: String,
    pub total: u64,
    pub available: u64,
    pub held: u64,
    pub sold: u64,
}

/// Answers from a local snapshot, without I/O.
pub trait StockSource: Send + Sync {
    fn levels(&self, sale: &str) -> Option<Arc<StockLevels>>;
}
