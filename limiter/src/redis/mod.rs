//! The way to Redis. No type of the client library leaves this module.
//!
//! A decision goes through a [`Queue`], which gathers a batch; then a [`Keyspace`], which runs a
//! [`Script`] on that batch; then a `Link`, which keeps a `Connection` alive. Beside them, a `probe`
//! with a link of its own moves the [`Breaker`].
//!
//! Everything past the queue runs on the limiter's own thread. However busy or blocked the
//! application's threads are, a call then times out only if Redis is slow.

mod address;
mod breaker;
mod connection;
mod deadline;
mod errors;
mod key_names;
mod keyspace;
mod link;
mod probe;
mod queue;
mod redis_url;
mod script;
mod seeds;
mod sentinel;
mod server_info;
mod swap;
mod target;
#[cfg(feature = "tls")]
mod tls;

/// Without the feature, no URL has TLS.
#[cfg(not(feature = "tls"))]
mod tls {
    use fred::prelude::Config;

    pub fn trust(_: &mut Config, _: &std::path::Path) -> Result<(), &'static str> {
        Err("TLS needs the crate's `tls` feature")
    }

    pub fn verify_addresses_as(_: &mut Config, _: &str) {}
}

use std::{
    path::Path,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use futures_util::{TryFutureExt, future::OptionFuture};
use tokio::{runtime::Handle, task::JoinError};
use tokio_util::sync::CancellationToken;

pub use self::server_info::ServerInfo;
pub(crate) use self::{
    breaker::Breaker,
    key_names::KeyNames,
    keyspace::Keyspace,
    queue::Queue,
    redis_url::RedisUrl,
    script::{Arguments, Script},
    swap::Swap,
};
use self::{link::Link, sentinel::Sentinels, target::Target};
use crate::{ConfigError, StoreError, background, clock::Clock, report::Reporter};

/// One Redis deployment, as one limiter sees it.
#[derive(Debug)]
pub(crate) struct Redis {
    pub breaker: Breaker,
    /// The limiter's own thread.
    pub thread: Handle,
    /// Goes up whenever every shard has answered.
    pub signs_of_life: AtomicU64,
    pub reporter: Arc<Reporter>,
    pub link: Link,
    keys: KeyNames,
    clock: Arc<Clock>,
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
        let (target, sentinels) = Target::parse(url, ca_file, timeout)?;
        let redis = Arc::new(Self {
            breaker: Breaker::default(),
            thread: background::start_thread("limiter-redis", stop)?,
            link: Link::new(timeout),
            keys,
            signs_of_life: AtomicU64::new(0),
            clock,
            reporter,
        });
        // Boxed, since the client's futures are large enough to overflow a stack in a debug build.
        redis.thread.spawn(Box::pin(Arc::clone(&redis).run(target, sentinels)));
        Ok(redis)
    }

    async fn run(self: Arc<Self>, target: Target, sentinels: Option<Sentinels>) {
        let sentinels = OptionFuture::from(sentinels.map(Sentinels::follow));
        tokio::join!(self.link.keep(target.clone()), probe::run(&self, target), sentinels);
    }

    pub fn on_own_thread<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> impl Future<Output = Result<T, StoreError>> {
        let thread_ended = |error: JoinError| Err(StoreError::Unreachable(error.to_string()));
        self.thread.spawn(work).unwrap_or_else(thread_ended)
    }

    /// Runs one probe now, on the connection that decisions use.
    pub async fn check(self: &Arc<Self>) -> Result<ServerInfo, StoreError> {
        let redis = Arc::clone(self);
        self.on_own_thread(async move { probe::once(&redis).await }).await
    }
}
