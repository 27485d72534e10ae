//! The only user of the redis crate: connections, batching, keys and typed scripts.
// SEAM(store)

pub mod control;
pub mod limit;
pub mod room;
pub mod stock;

use std::future::Future;

use crate::config::Config;

/// A Lua script made of files under lua/, in order.
pub struct Script {
    pub(crate) source: &'static str,
}

/// `static JOIN: Script = script!("lib/clock.lua", "room/join.lua");`
macro_rules! script {
    ($($file:literal),+ $(,)?) => {
        $crate::store::Script {
            source: concat!($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/", $file)), "\n"),+),
        }
    };
}
pub(crate) use script;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct StoreError {
    cause: String,
}

impl StoreError {
    /// False only when the script certainly did not run.
    pub fn may_have_run(&self) -> bool {
        true
    }
}

#[derive(Clone)]
pub struct Store {}

impl Store {
    /// Connects, or starts the private Redis. With no `[redis]` and no `config.needs_store()` it is absent.
    pub async fn open(_config: &Config) -> anyhow::Result<Self> {
        Ok(Self {})
    }

    pub fn is_present(&self) -> bool {
        false
    }

    /// True only for a private Redis whose data this process created.
    pub fn is_new_private(&self) -> bool {
        false
    }

    pub fn keys(&self, _kind: &str, _name: &str) -> Keys {
        Keys {}
    }

    /// `args` may be a tuple or a `Vec` of anything that the redis crate can write.
    pub async fn run<T: redis::FromRedisValue>(
        &self,
        _script: &'static Script,
        _keys: &[String],
        _args: impl redis::ToRedisArgs + Send + Sync,
    ) -> Result<T, StoreError> {
        Err(StoreError { cause: "no Redis".into() })
    }

    /// As `run`, and then waits for `redis.wait_replicas`.
    pub async fn run_replicated<T: redis::FromRedisValue>(
        &self,
        script: &'static Script,
        keys: &[String],
        args: impl redis::ToRedisArgs + Send + Sync,
    ) -> Result<T, StoreError> {
        self.run(script, keys, args).await
    }

    pub async fn close(&self) {}
}

/// The keys of one room, sale or limit, under one hash tag.
#[derive(Clone)]
pub struct Keys {}

impl Keys {
    pub fn key(&self, _part: &str) -> String {
        String::new()
    }
}

/// One script call for many requests.
pub trait Batch: Send + Sync + 'static {
    type Item: Send + 'static;
    type Outcome: Send + 'static;

    /// One outcome per item, in order.
    fn run(
        &self,
        items: Vec<Self::Item>,
    ) -> impl Future<Output = Result<Vec<Self::Outcome>, StoreError>> + Send;
}

/// Group commit: what arrives while a call is in flight goes together in the next.
pub struct Batcher<B: Batch>(B);

impl<B: Batch> Batcher<B> {
    pub fn new(batch: B, _max_batch: usize) -> Self {
        Self(batch)
    }

    pub async fn submit(&self, item: B::Item) -> Result<B::Outcome, StoreError> {
        self.0.run(vec![item]).await?.pop().ok_or(StoreError { cause: "no outcome".into() })
    }
}
