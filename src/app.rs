//! Wires a gateway together. `serve` and `demo` both start here.

use std::net::SocketAddr;

use crate::config::Source;

/// A running gateway. Start it on a current-thread runtime, which becomes its control runtime.
pub struct App {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
}

impl App {
    pub async fn start(_source: Source) -> anyhow::Result<Self> {
        anyhow::bail!("not wired yet")
    }

    /// Reads the file again.
    pub async fn reload(&self) {}

    /// Fails readiness, finishes what is in flight, and stops.
    pub async fn drain(self) {}
}
