//! One sale.
// SEAM(ledger)
#![allow(unused_variables)]

use std::sync::Arc;
use std::time::Duration;

use super::{Delivery, HoldId, Order, OrderStatus, Reservation, Settled, Settlement, Target};
use crate::config::units::Rate;
use crate::domain::{Code, Refusal, StockLevels};

pub struct Sale {
    name: String,
}

fn pending<T>() -> Result<T, Refusal> {
    Err(Refusal::new(Code::Unavailable, "the ledger is not written yet"))
}

impl Sale {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn template(&self) -> Option<&str> {
        None
    }

    pub async fn reserve(&self, order: Order<'_>) -> Result<Reservation, Refusal> {
        pending()
    }

    pub async fn settle(&self, settlement: Settlement<'_>) -> Result<Settled, Refusal> {
        pending()
    }

    pub async fn require_held(&self, target: Target<'_>, patience: Duration) -> Result<(), Refusal> {
        pending()
    }

    pub async fn order_status(&self, hold: HoldId) -> Result<Option<OrderStatus>, Refusal> {
        pending()
    }

    pub async fn levels(&self) -> Result<Arc<StockLevels>, Refusal> {
        pending()
    }

    pub async fn taken_seats(&self) -> Result<Option<Arc<[String]>>, Refusal> {
        pending()
    }

    pub async fn claim(
        &self,
        most: usize,
        rate: Option<Rate>,
        lease: Duration,
    ) -> Result<Vec<Delivery>, Refusal> {
        pending()
    }

    pub async fn retry_later(&self, hold: HoldId, after: Duration, reason: &str) -> Result<(), Refusal> {
        pending()
    }

    pub async fn park(&self, hold: HoldId, reason: &str) -> Result<(), Refusal> {
        pending()
    }
}
