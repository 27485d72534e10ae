//! Words that every part shares. No I/O.

pub mod clock;
mod ids;
mod levels;
mod refusal;

pub use ids::{HoldFate, HoldNews, NodeId, PassRef, RequestId};
pub use levels::{PoolLevel, SalePhase, StockLevels, StockSource};
pub use refusal::{Code, Refusal};
