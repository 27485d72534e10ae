//! One server of a backend: its addresses and its idle connections.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::header::{HOST, UPGRADE};
use http::{HeaderValue, Request, Response};
use parking_lot::Mutex;
use thread_local::ThreadLocal;
use tokio::time::{Instant, sleep, timeout};
use url::Host;

use super::connection::{Connection, Unanswered};
use super::health::Health;
use super::{Body, Failure, Upstream};
use crate::config::upstream::Origin;

/// Per worker.
const MAX_IDLE: usize = 1024;
const IDLE_FOR: Duration = Duration::from_secs(30);
/// A request that cannot be repeated must not race the server closing an idle connection,
/// which gunicorn, for one, does after two seconds.
const IDLE_FOR_UNSAFE: Duration = Duration::from_secs(1);
const UPKEEP_EVERY: Duration = Duration::from_secs(2);

/// The most recently used is at the back.
type Pool = Arc<Mutex<VecDeque<Connection>>>;

pub struct Server {
    pub origin: Origin,
    pub health: Health,
    /// The last good answer for its name.
    addresses: Mutex<Vec<SocketAddr>>,
    /// A connection is driven by the runtime that opened it, so each thread keeps its own.
    pools: ThreadLocal<Pool>,
}

impl Server {
    pub fn start(upstream: &str, origin: Origin) -> Arc<Self> {
        let health = Health::new(format!("{upstream} {origin}"));
        let server =
            Arc::new(Self { origin, health, addresses: Mutex::default(), pools: ThreadLocal::new() });
        tokio::spawn(upkeep(Arc::downgrade(&server)));
        server
    }

    pub async fn send(
        &self,
        upstream: &Upstream,
        mut request: Request<Body>,
        fresh: bool,
        now: Instant,
    ) -> Result<Response<Body>, Unanswered> {
        if let http::header::Entry::Vacant(host) = request.headers_mut().entry(HOST)
            && let Ok(own) = HeaderValue::try_from(format!("{}:{}", self.origin.host, self.origin.port))
        {
            host.insert(own);
        }
        let pool = self.pools.get_or_default();
        // WebSockets need HTTP/1.1 and take the connection with them.
        let upgrades = request.headers().contains_key(UPGRADE);
        let alone = upgrades && upstream.config.http2;
        let max_idle = if request.method().is_safe() { IDLE_FOR } else { IDLE_FOR_UNSAFE };
        let mut pooled = if fresh || alone { None } else { take(pool, now, max_idle) };
        loop {
            let reused = pooled.is_some();
            let mut connection = match pooled.take() {
                Some(connection) => connection,
                None => match Box::pin(self.connect(upstream, upstream.config.http2 && !upgrades)).await {
                    Ok(connection) => connection,
                    Err(cause) => return Err(Unanswered::Unsent(Box::new(request), cause)),
                },
            };
            if let Some(shared) = connection.share() {
                put(pool, shared);
            }
            match connection.exchange(request, &self.origin, upstream.config.timeout.0, now).await {
                Ok(response) if alone || connection.is_shared() => return Ok(response),
                Ok(response) => return Ok(release(connection, pool, response)),
                Err(Unanswered::Unsent(unsent, _)) if reused => request = *unsent,
                Err(Unanswered::Failed(Failure::Broken(cause))) if reused => {
                    return Err(Unanswered::Failed(Failure::Stale(cause)));
                }
                Err(unanswered) => return Err(unanswered),
            }
        }
    }

    async fn connect(&self, upstream: &Upstream, http2: bool) -> Result<Connection, String> {
        let patience = upstream.config.connect_timeout.0;
        if self.addresses.lock().is_empty() {
            let _ = timeout(patience, self.resolve()).await;
        }
        let mut addresses = self.addresses.lock().clone();
        fastrand::shuffle(&mut addresses);
        // Of `localhost`, say, most servers listen only on the IPv4 address.
        addresses.sort_by_key(SocketAddr::is_ipv6);
        let tls = upstream.tls.as_ref().filter(|_| self.origin.tls);
        let mut cause = "its name does not resolve".to_owned();
        for address in addresses.into_iter().take(4) {
            match timeout(patience, Connection::open(address, &self.origin.host, tls, http2)).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => cause = format!("{address}: {error}"),
                Err(_) => cause = format!("{address}: no connection within connect_timeout"),
            }
        }
        Err(cause)
    }

    async fn resolve(&self) {
        let port = self.origin.port;
        let found: Vec<SocketAddr> = match &self.origin.host {
            Host::Ipv4(address) => vec![(*address, port).into()],
            Host::Ipv6(address) => vec![(*address, port).into()],
            Host::Domain(name) => {
                tokio::net::lookup_host((name.as_str(), port)).await.into_iter().flatten().collect()
            }
        };
        if !found.is_empty() {
            *self.addresses.lock() = found;
        }
    }
}

async fn upkeep(server: Weak<Server>) {
    while let Some(server) = server.upgrade() {
        server.resolve().await;
        let addresses = server.addresses.lock().clone();
        for pool in &server.pools {
            pool.lock().retain(|connection| {
                let keep = connection.is_open() && connection.used.elapsed() < IDLE_FOR;
                keep && addresses.contains(&connection.address)
            });
        }
        drop(server);
        sleep(UPKEEP_EVERY).await;
    }
}

fn take(pool: &Pool, now: Instant, max_idle: Duration) -> Option<Connection> {
    let mut idle = pool.lock();
    std::iter::from_fn(|| idle.pop_back())
        .find(Connection::is_ready)
        .filter(|connection| now.saturating_duration_since(connection.used) < max_idle)
}

fn put(pool: &Pool, connection: Connection) {
    if connection.is_open() && !connection.is_old() {
        let mut idle = pool.lock();
        if idle.len() >= MAX_IDLE {
            idle.pop_front();
        }
        idle.push_back(connection);
    }
}

/// Pools the connection as soon as the whole response has left it.
fn release(connection: Connection, pool: &Pool, mut response: Response<Body>) -> Response<Body> {
    struct Return(Option<Connection>, Pool);
    impl Drop for Return {
        fn drop(&mut self) {
            self.0.take().into_iter().for_each(|connection| put(&self.1, connection));
        }
    }
    if connection.is_ready() {
        put(pool, connection);
    } else {
        response.body_mut().hold(Return(Some(connection), pool.clone()));
    }
    response
}
