//! The way to Redis. No type of the client library leaves this module.
//!
//! A call goes through a [`Queue`], which shares one script call between those waiting; then a
//! `Link`, which keeps a connection alive; then the `Connection`, which is the client itself.
//! Beside them, a `probe` with a link of its own moves the [`Breaker`].
//!
//! Everything past the queue runs on the limiter's own thread. However busy or blocked the
//! application's threads are, a call then times out only if Redis is slow.

mod batch;
mod breaker;
mod connection;
mod deadline;
mod key_names;
mod link;
mod probe;
mod queue;
mod script;
mod seeds;
mod sentinel;
mod server_info;
mod target;
#[cfg(feature = "tls")]
mod tls;

/// Without the feature, no URL has TLS.
#[cfg(not(feature = "tls"))]
mod tls {
    use fred::prelude::Config;

    use crate::ConfigError;

    pub fn trust(_: &mut Config, _: &std::path::Path) -> Result<(), ConfigError> {
        Err(ConfigError::CaFile("TLS needs the crate's `tls` feature".into()))
    }

    pub fn verify_addresses_as(_: &mut Config, _: &str) {}
}

use std::{
    io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use futures_util::future::OptionFuture;
use tokio::runtime::{self, Handle};
use tokio_util::sync::CancellationToken;

#[cfg(test)]
pub(crate) use self::script::tests::TimeMachine;
pub use self::server_info::ServerInfo;
pub(crate) use self::{breaker::Breaker, key_names::KeyNames, queue::Queue, script::Reply};
use self::{link::Link, sentinel::Sentinels, target::Target};
use crate::{ConfigError, StoreError, clock::Clock, report::Reporter};

/// One Redis deployment, as one limiter sees it.
#[derive(Debug)]
pub(crate) struct Redis {
    pub breaker: Breaker,
    link: Link,
    keys: KeyNames,
    timeout: Duration,
    /// How often the whole deployment has been seen to work.
    signs_of_life: AtomicU64,
    clock: Arc<Clock>,
    reporter: Arc<Reporter>,
    application: Handle,
    own_thread: Handle,
}

/// Changes whenever a Redis is seen to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SignOfLife {
    /// Tells one limiter's from another's.
    pub redis: usize,
    number: u64,
}

impl Redis {
    /// Starts connecting, and returns at once. All background work ends with `stop`.
    pub fn start(
        (url, ca_file): (&str, Option<&Path>),
        keys: KeyNames,
        timeout: Duration,
        clock: Arc<Clock>,
        reporter: Arc<Reporter>,
        stop: &CancellationToken,
    ) -> Result<Arc<Self>, ConfigError> {
        let no_thread = |error: io::Error| ConfigError::Runtime(error.to_string());
        let (target, sentinels) = Target::parse(url, ca_file, timeout)?;
        let runtime =
            runtime::Builder::new_current_thread().enable_all().build().map_err(no_thread)?;
        let redis = Arc::new(Self {
            breaker: Breaker::default(),
            link: Link::new(timeout),
            keys,
            timeout,
            signs_of_life: AtomicU64::new(0),
            clock,
            reporter,
            application: Handle::current(),
            own_thread: runtime.handle().clone(),
        });
        // Boxed, since the client's futures are large enough to overflow a stack in a debug build.
        let work = Box::pin(Arc::clone(&redis).run(target, sentinels));
        let work = stop.clone().run_until_cancelled_owned(work);
        let thread = thread::Builder::new().name("limiter-redis".into());
        thread.spawn(move || runtime.block_on(work)).map_err(no_thread)?;
        Ok(redis)
    }

    async fn run(self: Arc<Self>, target: Target, sentinels: Option<Sentinels>) {
        let sentinels = OptionFuture::from(sentinels.map(Sentinels::follow));
        tokio::join!(self.link.keep(target.clone()), probe::run(&self, target), sentinels);
    }

    pub async fn check(self: &Arc<Self>) -> Result<ServerInfo, StoreError> {
        let redis = Arc::clone(self);
        let checked = self.own_thread.spawn(async move { probe::once(&redis).await }).await;
        checked.map_err(|error| StoreError::Unreachable(error.to_string()))?
    }

    pub fn is_connected(&self) -> bool {
        self.link.is_connected()
    }

    /// Changes whenever a connection is lost, since behind the next may be an empty Redis.
    pub fn connection_number(&self) -> u32 {
        self.link.number()
    }

    pub fn last_sign_of_life(&self) -> SignOfLife {
        let redis = std::ptr::from_ref(self).addr();
        SignOfLife { redis, number: self.signs_of_life.load(Relaxed) }
    }

    fn note_sign_of_life(&self) {
        self.signs_of_life.fetch_add(1, Relaxed);
    }
}
