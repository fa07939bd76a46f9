//! The way to Redis. No type of the client library leaves this module.
//!
//! A call goes through a [`Queue`], which shares one script call between those waiting; then a
//! `Link`, which keeps a connection alive; then the `Connection`, which is the client itself.
//! Beside them, a `probe` on a thread of its own moves the [`Breaker`].

mod breaker;
mod connection;
mod link;
mod probe;
mod queue;
mod script;
mod sentinel;
mod target;

use std::{sync::Arc, time::Duration};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

#[cfg(test)]
pub(crate) use self::script::tests::TimeMachine;
pub(crate) use self::{
    breaker::Breaker,
    queue::Queue,
    script::{Payload, Reply},
};
use self::{link::Link, target::Target};
use crate::{ConfigError, StoreError, clock::Clock, report::Reporter};

/// One Redis deployment, as one limiter sees it.
#[derive(Debug)]
pub(crate) struct Redis {
    pub breaker: Breaker,
    link: Link,
    namespace: String,
    timeout: Duration,
    clock: Arc<Clock>,
    reporter: Arc<Reporter>,
    runtime: Handle,
}

impl Redis {
    /// Starts connecting, and returns at once. All background work ends with `stop`.
    pub fn start(
        url: &str,
        namespace: String,
        timeout: Duration,
        clock: Arc<Clock>,
        reporter: Arc<Reporter>,
        stop: &CancellationToken,
    ) -> Result<Arc<Self>, ConfigError> {
        let (target, sentinels) = Target::parse(url, timeout)?;
        let redis = Arc::new(Self {
            breaker: Breaker::default(),
            link: Link::new(timeout),
            namespace,
            timeout,
            clock,
            reporter,
            runtime: Handle::current(),
        });
        probe::spawn(Arc::clone(&redis), target.clone(), sentinels, stop.clone())
            .map_err(|error| ConfigError::Runtime(error.to_string()))?;

        let keeper = Arc::clone(&redis);
        let keep = async move { keeper.link.keep(target).await };
        tokio::spawn(stop.clone().run_until_cancelled_owned(keep));
        Ok(redis)
    }

    /// A number that changes with each new connection, behind which may be an empty Redis.
    pub async fn connection_number(&self) -> Result<u64, StoreError> {
        let connection = within(self.timeout, self.link.connection()).await?;
        Ok(connection.number())
    }
}

async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let result = tokio::time::timeout(timeout, work).await;
    result.unwrap_or(Err(StoreError::Timeout(timeout)))
}
