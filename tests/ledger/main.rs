//! The stock ledger, through real gateways and a real Redis.

mod holds;
mod shop;
