//! Real gateways, Redis servers and backends for tests.
// SEAM(kit)

pub mod redis;
