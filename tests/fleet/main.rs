//! Gateways and Redis together, on bad days.

mod deploy;
mod drill;
mod failover;
mod lost_state;
mod outage;
mod private;
mod shop;
mod startup;
mod trouble;
