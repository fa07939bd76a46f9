//! The Rust libraries that make decisions on Redis, each set up at its best.

use std::{collections::HashMap, net::Ipv4Addr, num::NonZeroU8, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use limitador::{
    AsyncRateLimiter,
    limit::{Context, Limit, Namespace},
    storage::{
        AsyncCounterStorage,
        redis::{AsyncRedisStorage, CachedRedisStorageBuilder},
    },
};
use limiter::{Guard, Key, Limiter, Outage, Policy, Quota, Reserve, Source};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Window,
    /// A fixed window, with `cluster_buckets`.
    Buckets(u8),
    Gcra,
    LimitLocally,
    /// One claim on two fixed windows.
    Stacked,
    /// Reserves, and settles as a failure.
    Guard,
    Limitador {
        threads: usize,
    },
    CachedLimitador {
        threads: usize,
    },
}

pub enum Caller {
    Quota(Quota),
    Stacked(Quota, Quota),
    Guard(Guard),
    /// It keeps its context, which is slow to make.
    Limitador(Arc<AsyncRateLimiter>, Namespace, Box<Context<'static>>),
}

impl Work {
    /// Ours has a second thread of its own.
    pub fn threads(self) -> usize {
        match self {
            Self::Limitador { threads } | Self::CachedLimitador { threads } => threads,
            _ => 1,
        }
    }

    /// Starts one instance that allows `limit` calls an hour, and returns `callers` for it.
    pub async fn start(self, url: &str, limit: u32, callers: usize) -> Result<Vec<Caller>> {
        match self {
            Self::Limitador { .. } => limitador(AsyncRedisStorage::new(url).await?, limit, callers),
            Self::CachedLimitador { .. } => {
                let storage = CachedRedisStorageBuilder::new(url).max_cached_counters(1_000_000);
                let storage = storage.batch_size(1000).response_timeout(PATIENCE).build().await?;
                limitador(storage, limit, callers)
            }
            _ => self.ours(url, limit, callers),
        }
    }

    fn ours(self, url: &str, limit: u32, callers: usize) -> Result<Vec<Caller>> {
        let builder = Limiter::builder().redis(url).namespace("catraca").timeout(PATIENCE);
        let limiter = match self {
            Self::Buckets(buckets) => builder.cluster_buckets(NonZeroU8::try_from(buckets)?),
            _ => builder,
        };
        let limiter = limiter.start()?;
        let rate = match self {
            // Slow, so that no point comes back before the counts are checked.
            Self::Gcra => "50/1h burst 1000000".parse()?,
            _ => format!("{limit}/1h").parse()?,
        };
        let counts_locally = matches!(self, Self::LimitLocally | Self::Guard);
        let outage = if counts_locally { Outage::LimitLocally } else { Outage::Allow };
        let policy = |name| Policy::new(name, rate, outage);
        if self == Self::Guard {
            let guard = limiter.guard(policy("api"), "30m".parse()?)?;
            return Ok((0..callers).map(|_| Caller::Guard(guard.clone())).collect());
        }
        let (first, second) = (limiter.quota(policy("api"))?, limiter.quota(policy("more"))?);
        let caller = |_| match self {
            Self::Stacked => Caller::Stacked(first.clone(), second.clone()),
            _ => Caller::Quota(first.clone()),
        };
        Ok((0..callers).map(caller).collect())
    }
}

fn limitador(
    storage: impl AsyncCounterStorage + 'static,
    limit: u32,
    callers: usize,
) -> Result<Vec<Caller>> {
    let limiter = Arc::new(AsyncRateLimiter::new_with_storage(Box::new(storage)));
    // With an id, its keys are short and binary.
    limiter.add_limit(Limit::with_id(
        "api",
        "api",
        limit.into(),
        3600,
        [],
        ["d[0].ip".try_into()?],
    ));
    let caller = |_| Caller::Limitador(Arc::clone(&limiter), "api".into(), Box::default());
    Ok((0..callers).map(caller).collect())
}

impl Caller {
    /// Whether the call is allowed. Fails if the decision fell back.
    pub async fn decide(&mut self, address: Ipv4Addr) -> Result<bool> {
        let key = || Key::ip(address.into());
        let (allowed, source) = match self {
            Self::Quota(quota) => {
                let decision = quota.consume(&key()).await;
                (decision.is_allowed(), decision.source())
            }
            Self::Stacked(first, second) => {
                let key = key();
                return Ok(first.claim(&key).and(second.claim(&key)).spend().await.is_ok());
            }
            Self::Guard(guard) => match guard.reserve(&key()).await {
                Reserve::Granted(attempt) => (true, attempt.fail().await.source()),
                refused => bail!("{refused:?}"),
            },
            Self::Limitador(limiter, namespace, context) => {
                context.list_binding(
                    "d".into(),
                    vec![HashMap::from([("ip".into(), address.to_string())])],
                );
                let result = limiter
                    .check_rate_limited_and_update(namespace, context, 1)
                    .await
                    .map_err(|error| anyhow!("{error}"))?;
                // The cached store would starve its task that writes to Redis. It also deadlocks if
                // it runs out of Tokio's budget, since it then waits while it holds a lock.
                tokio::task::yield_now().await;
                return Ok(!result.limited);
            }
        };
        ensure!(matches!(source, Source::Redis | Source::Cache), "a decision fell back");
        Ok(allowed)
    }
}
