//! Three gateways and a crowd, in simulated time. The rules are the product's own src/room/line, and every
//! decision to admit is made by the product's own Lua in a real Redis; only the clock and HTTP are replaced.

#[path = "../../../src/room/line/mod.rs"]
pub mod line;

mod audit;
mod crowd;
mod gateway;
mod redis;
mod world;

pub use audit::Findings;
pub use crowd::Scenario;
pub use world::World;
