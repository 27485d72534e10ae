//! The admin listener: health, metrics, the API and the console.
// SEAM(control)

mod console;
mod rooms;
mod sales;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::config::{Config, ConfigError, Source};
use crate::domain::NodeId;
use crate::limit::Limits;
use crate::room::Rooms;
use crate::stock::Sales;
use crate::store::Store;

/// How a configuration is put to work. Called on the control runtime.
pub trait Installer: Send + Sync {
    /// Reads the files that `config` names. Changes nothing until the returned step is run.
    fn prepare(&self, config: Arc<Config>) -> Result<Box<dyn FnOnce() + Send>, ConfigError>;
}

/// The parts of a gateway that the admin side works with.
#[derive(Clone)]
pub struct Gateway {
    pub node: NodeId,
    pub store: Store,
    pub limits: Arc<Limits>,
    pub rooms: Arc<Rooms>,
    pub sales: Arc<Sales>,
    pub installer: Arc<dyn Installer>,
    /// What /readyz reports.
    pub ready: Arc<AtomicBool>,
}

/// The state of every admin handler.
#[derive(Clone)]
pub struct AdminState {
    pub gateway: Gateway,
}

pub struct Admin {
    pub address: SocketAddr,
}

impl Admin {
    /// Installs the first configuration (the file with any stored changes), then listens.
    pub async fn start(source: Source, gateway: Gateway) -> anyhow::Result<Self> {
        gateway.installer.prepare(Arc::new(source.config()?))?();
        let _routes = rooms::routes().merge(sales::routes()).merge(console::routes());
        sales::start_feeds(&gateway);
        Ok(Self { address: ([127, 0, 0, 1], 0).into() })
    }

    /// SIGHUP. Logs the outcome.
    pub async fn reload(&self) {}

    pub async fn stop(&self) {}
}
