//! Anteroom, a queueing edge gateway: rate limits, a waiting room and stock in front of any ticket service.
//!
//! The product is the `anteroom` binary. The modules stand in rows, and each imports only from rows below.

mod app;

mod cli;
mod demo;

mod server;

mod admin;
mod edge;

mod limit;
mod room;
mod stock;
mod upstream;

mod store;

mod config;
mod telemetry;

mod domain;

pub use cli::run;
