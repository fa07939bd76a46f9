//! The way to Redis. No type of the client library leaves this module.
//!
//! Redis is one or more [`Shard`]s, which fail apart. `discovery` finds them, and [`Shards`] says which
//! one holds a slot. Each has its own `Link`s, which keep a `Connection` alive, and its own `probe`,
//! which moves its `Breaker`.
//!
//! A decision goes through a [`Router`], which picks the shard; then a `Queue`, which gathers a batch
//! for that shard; then a [`Keyspace`], which runs a [`Script`] on the batch.
//!
//! Everything past the queue runs on the limiter's own thread. However busy or blocked the
//! application's threads are, a call then times out only if Redis is slow.

mod address;
mod batching;
mod check;
mod connection;
mod dialer;
mod discovery;
mod errors;
mod key_names;
mod keyspace;
mod layout;
mod link;
mod probe;
mod queue;
mod redis_url;
mod router;
mod script;
mod sentinels;
mod server_info;
mod shard;
mod shards;
mod swap;
#[cfg(test)]
mod tests;
#[cfg(feature = "tls")]
mod tls;

/// Without the feature, no URL has TLS.
#[cfg(not(feature = "tls"))]
mod tls {
    use fred::{prelude::Config, types::config::Server};

    pub fn trust(_: &mut Config, _: &std::path::Path) -> Result<(), crate::ConfigError> {
        Err(crate::ConfigError::CaFile("TLS needs the crate's `tls` feature".into()))
    }

    pub fn verify_as(_: &mut Server, _: &str) {}
}

use std::{
    path::Path,
    sync::{Arc, Once},
    time::Duration,
};

use futures_util::TryFutureExt;
use tokio::{runtime::Handle, sync::watch, task::JoinError};
use tokio_util::sync::CancellationToken;

pub use self::server_info::ServerInfo;
use self::{address::Address, dialer::Dialer, redis_url::Deployment, shards::Shards};
pub(crate) use self::{
    key_names::KeyNames,
    keyspace::Keyspace,
    redis_url::RedisUrl,
    router::{Route, Router},
    script::{Arguments, Script},
    shard::{PerShard, Shard},
    swap::Swap,
};
use crate::{ConfigError, StoreError, background, clock::Clock, report::Reporter};

/// One Redis deployment, as one limiter sees it.
#[derive(Debug)]
pub(crate) struct Redis {
    pub shards: Shards,
    /// The limiter's own thread.
    pub thread: Handle,
    pub reporter: Arc<Reporter>,
    /// Signals each time that a shard is in use again after it may have lost data.
    pub new_epochs: watch::Sender<()>,
    keys: KeyNames,
    clock: Arc<Clock>,
    /// The timeout for work that takes several round trips.
    connect_timeout: Duration,
    warn_of_eviction: Once,
}

impl Redis {
    /// Starts connecting, and returns at once. All background work ends with `stop`.
    pub fn start(
        url: &str,
        ca_file: Option<&Path>,
        keys: KeyNames,
        timeout: Duration,
        clock: Arc<Clock>,
        reporter: Arc<Reporter>,
        stop: CancellationToken,
    ) -> Result<Arc<Self>, ConfigError> {
        let RedisUrl { deployment, hosts, mut config } = RedisUrl::parse(url)?;
        if let Some(file) = ca_file {
            tls::trust(&mut config, file)?;
        }
        let dialer = Dialer::new(config, &hosts[0].host, timeout);
        let redis = Arc::new(Self {
            shards: Shards::new(&hosts[0], timeout),
            thread: background::start_thread("limiter-redis", stop)?,
            reporter,
            new_epochs: watch::Sender::new(()),
            keys,
            clock,
            connect_timeout: dialer.timeout,
            warn_of_eviction: Once::new(),
        });
        // Boxed, since the client's futures are large enough to overflow a stack in a debug build.
        redis.thread.spawn(Box::pin(Arc::clone(&redis).run(deployment, hosts, dialer)));
        Ok(redis)
    }

    async fn run(self: Arc<Self>, deployment: Deployment, hosts: Vec<Address>, dialer: Dialer) {
        let serve = |shard| Arc::clone(&self).serve(shard, dialer.clone());
        tokio::join!(
            discovery::run(deployment, hosts, &dialer, &self.shards),
            self.shards.spawn_for_each(serve)
        );
    }

    async fn serve(self: Arc<Self>, shard: Arc<Shard>, dialer: Dialer) {
        tokio::join!(
            shard.link.keep(&dialer, &shard.primary, Some(&self.keys)),
            shard.probe_link.keep(&dialer, &shard.primary, None),
            probe::watch(&self, &shard),
        );
    }

    pub fn on_own_thread<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> impl Future<Output = Result<T, StoreError>> {
        let thread_ended = |error: JoinError| Err(StoreError::unreachable(&error.to_string()));
        self.thread.spawn(work).unwrap_or_else(thread_ended)
    }

    pub async fn check(self: &Arc<Self>) -> Result<ServerInfo, StoreError> {
        let redis = Arc::clone(self);
        self.on_own_thread(async move { check::run(&redis).await }).await
    }
}
