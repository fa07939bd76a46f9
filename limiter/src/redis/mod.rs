//! The way to Redis. No type of the client library leaves this module.
//!
//! Redis is one or more [`Shard`]s, which fail apart. `discovery` finds them, and [`Shards`] says which
//! one holds a slot. Each has its own `Link`s, which keep a `Connection` alive, and its own `probe`.
//!
//! A decision goes through a [`Router`], which picks the shard; then a queue, which gathers a batch
//! for that shard; then a [`Keyspace`], which runs a [`Script`] on the batch. The scripts are in `lua/`.
//!
//! Everything past the queue runs on the limiter's own thread. However busy or blocked the
//! application's threads are, a call then times out only if Redis is slow.

mod address;
mod arguments;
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
mod migration;
mod probe;
mod records;
mod redis_url;
mod router;
mod script;
mod sentinels;
mod server_info;
mod shard;
mod shards;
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

use tokio::runtime::Handle;

pub use self::server_info::ServerInfo;
use self::{
    address::Address,
    arguments::Arguments,
    dialer::Dialer,
    keyspace::Keyspace,
    migration::{MigratingRecords, Migration},
    probe::RedisProbe,
    records::RedisRecords,
    redis_url::Deployment,
    router::Router,
    script::Script,
    shard::{PerShard, Shard},
    shards::Shards,
};
pub(crate) use self::{key_names::KeyNames, redis_url::RedisUrl};
use crate::{
    ConfigError, Policy, StoreError,
    background::run_on,
    clock::Clock,
    report::Reporter,
    rules::Rules,
    store::{self, OnReply, Records, ShardStatus, SharedStore},
};

/// One Redis deployment, as one limiter sees it.
#[derive(Debug)]
pub(crate) struct Redis {
    shards: Shards,
    /// The limiter's own thread.
    thread: Handle,
    reporter: Arc<Reporter>,
    keys: KeyNames,
    clock: Arc<Clock>,
    /// The timeout for work that takes several round trips.
    connect_timeout: Duration,
    warn_of_eviction: Once,
    warn_of_no_scan: Once,
}

impl Redis {
    /// Starts connecting, and returns at once. All its work runs on `thread`.
    pub fn start(
        url: &str,
        ca_file: Option<&Path>,
        keys: KeyNames,
        timeout: Duration,
        clock: Arc<Clock>,
        reporter: Arc<Reporter>,
        thread: Handle,
    ) -> Result<Arc<Self>, ConfigError> {
        let RedisUrl { deployment, hosts, mut config } = RedisUrl::parse(url)?;
        if let Some(file) = ca_file {
            tls::trust(&mut config, file)?;
        }
        let dialer = Dialer::new(config, &hosts[0].host, timeout);
        let redis = Arc::new(Self {
            shards: Shards::new(&hosts[0], timeout),
            thread,
            reporter,
            keys,
            clock,
            connect_timeout: dialer.timeout,
            warn_of_eviction: Once::new(),
            warn_of_no_scan: Once::new(),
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
            store::watch(RedisProbe::new(&self, &shard), &shard.status, &self.reporter),
        );
    }

    /// Returns `records` with a migration in front, which moves the policy's old Redis keys into
    /// `destination`. Both lead to the same records, in Redis or in the database.
    pub fn with_a_migration(
        self: &Arc<Self>,
        policy: &Policy,
        rules: &Rules,
        records: Box<dyn Records>,
        destination: Box<dyn Records>,
    ) -> Box<dyn Records> {
        let migration = Migration::new(self, policy, rules, destination);
        Box::new(MigratingRecords { records, migration })
    }

    /// `keyspace` is a format and a policy, as in `r2:api`.
    fn shard_of(&self, keyspace: &str, id: &str) -> Arc<Shard> {
        self.shards.of_slot(self.shards.slot(|| self.keys.slot(keyspace, id)))
    }

    pub async fn check(self: &Arc<Self>) -> Result<ServerInfo, StoreError> {
        let redis = Arc::clone(self);
        run_on(&self.thread, async move { check::run(&redis).await }).await
    }
}

impl SharedStore for Redis {
    fn open(
        self: Arc<Self>,
        policy: &Policy,
        rules: &Rules,
        on_reply: OnReply,
    ) -> Box<dyn Records> {
        Box::new(RedisRecords::new(self, policy, rules, on_reply))
    }

    fn shards(&self) -> Vec<Arc<ShardStatus>> {
        self.shards.statuses()
    }
}
