//! The Rust libraries that make decisions on Redis, each set up at its best.

use std::{
    collections::HashMap,
    net::Ipv4Addr,
    num::{NonZeroU8, NonZeroU32},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use limitador::{
    AsyncRateLimiter,
    limit::{Context, Limit, Namespace},
    storage::{
        AsyncCounterStorage,
        redis::{AsyncRedisStorage, CachedRedisStorageBuilder},
    },
};
use limiter::{Claim, Decision, Guard, Key, Limiter, Outage, Policy, Quota, Rate, Source};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Algorithm {
    #[strum(to_string = "Fixed window")]
    Window,
    #[strum(to_string = "Smooth rate")]
    Smooth,
}

/// What the callers of a quota do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Case {
    /// An allowed spend of one point, under `allow`.
    #[strum(to_string = "plain")]
    Plain,
    #[strum(to_string = "`limit_locally`")]
    LimitLocally,
    #[strum(to_string = "`share`")]
    Share,
    #[strum(to_string = "a cost of 7")]
    CostOf7,
    /// Another limit and another window than the policy's.
    #[strum(to_string = "a rate with the call")]
    OwnRate,
    #[strum(to_string = "a refusal that is not cached")]
    Refusal,
    #[strum(to_string = "a peek")]
    Peek,
}

impl Case {
    pub const BEYOND_PLAIN: [Self; 6] =
        [Self::LimitLocally, Self::Share, Self::CostOf7, Self::OwnRate, Self::Refusal, Self::Peek];
}

pub const PLAIN_WINDOW: Work = Work::Quota(Algorithm::Window, Case::Plain);

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Quota(Algorithm, Case),
    /// A fixed window, with `cluster_buckets`.
    Buckets(u8),
    /// The baseline, on a calendar month in a time zone.
    Calendar,
    /// Takes a place for work in flight, and waits until it is freed again.
    InFlight,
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
    /// The rate is for [`Case::OwnRate`].
    Quota(Quota, Case, Rate),
    InFlight(Quota),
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

    /// How many points each decision adds to Redis's counts.
    pub fn points(self) -> u64 {
        match self {
            Self::Quota(_, Case::CostOf7) => 7,
            Self::Quota(_, Case::Refusal | Case::Peek) | Self::InFlight => 0,
            _ => 1,
        }
    }

    /// What must have been done to every key before this can be measured.
    pub fn preparation(self) -> Option<Self> {
        match self {
            Self::Quota(_, Case::Refusal) => Some(self),
            Self::Quota(algorithm, Case::Peek) => Some(Self::Quota(algorithm, Case::Plain)),
            _ => None,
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
        let limiter = limiter.instances(NonZeroU32::try_from(2)?).start()?;
        let (algorithm, case) = match self {
            Self::Quota(algorithm, case) => (algorithm, case),
            Self::Guard => (Algorithm::Window, Case::LimitLocally),
            _ => (Algorithm::Window, Case::Plain),
        };
        let limit = if case == Case::Refusal { 2 } else { limit };
        let [rate, own_rate] = [1, 2].map(|hours| match algorithm {
            Algorithm::Window => format!("{}/{hours}h", limit * hours).parse::<Rate>(),
            // Slow, so that no point comes back before the counts are checked.
            Algorithm::Smooth => format!("50/{hours}h burst {}", limit.min(1_000_000)).parse(),
        });
        let own_rate = own_rate?;
        let rate = match self {
            Self::Calendar => format!("{limit}/calendar month America/Sao_Paulo").parse()?,
            Self::InFlight => "10 in flight".parse()?,
            _ => rate?,
        };
        let outage = match case {
            Case::LimitLocally => Outage::LimitLocally,
            Case::Share => Outage::Share,
            _ => Outage::Allow,
        };
        let policy = |name| Policy::new(name, rate, outage);
        if self == Self::Guard {
            let guard = limiter.guard(policy("api"), "30m".parse()?)?;
            return Ok((0..callers).map(|_| Caller::Guard(guard.clone())).collect());
        }
        let (first, second) = (limiter.quota(policy("api"))?, limiter.quota(policy("more"))?);
        let caller = |_| match self {
            Self::InFlight => Caller::InFlight(first.clone()),
            Self::Stacked => Caller::Stacked(first.clone(), second.clone()),
            _ => Caller::Quota(first.clone(), case, own_rate),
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
    /// Whether the call went as its case expects, which for all but a refusal is that it was allowed. Fails if the decision fell back.
    pub async fn decide(&mut self, address: Ipv4Addr) -> Result<bool> {
        let key = || Key::ip(address.into());
        let (allowed, source) = match self {
            Self::Quota(quota, case, own_rate) => {
                let decision = match case {
                    Case::CostOf7 => spend(quota.claim(&key()).cost(7)).await?,
                    Case::OwnRate => spend(quota.claim(&key()).rate(*own_rate)).await?,
                    Case::Refusal => refusal_from_redis(quota, &key()).await?,
                    Case::Peek => quota.peek(&key()).await,
                    _ => quota.consume(&key()).await,
                };
                (decision.is_allowed() != (*case == Case::Refusal), decision.source())
            }
            Self::InFlight(quota) => {
                let charge = quota.claim(&key()).spend().await?;
                let (_, decision) = charge.decisions().next().context("a claim with no limit")?;
                charge.refund().await;
                (true, decision.source())
            }
            Self::Stacked(first, second) => {
                let key = key();
                return Ok(first.claim(&key).and(second.claim(&key)).spend().await.is_ok());
            }
            Self::Guard(guard) => match guard.attempt(&key()).await {
                Ok(attempt) => (true, attempt.fail().await.source()),
                Err(denial) => bail!("{denial:?}"),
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
        ensure!(
            matches!(source, Source::Redis | Source::Database | Source::Cache),
            "a decision fell back"
        );
        Ok(allowed)
    }
}

async fn spend(claim: Claim) -> Result<Decision> {
    let first = match claim.spend().await {
        Ok(charge) => charge.decisions().next(),
        Err(refusal) => refusal.decisions().next(),
    };
    first.map(|(_, decision)| decision).ok_or_else(|| anyhow!("a claim with no limit"))
}

/// Spends whatever the key has left first, which is nothing once it has been prepared.
async fn refusal_from_redis(quota: &Quota, key: &Key) -> Result<Decision> {
    loop {
        let decision = quota.consume(key).await;
        if decision.source() == Source::Cache {
            // The cache repeats a refusal only for the same cost.
            return spend(quota.claim(key).cost(2)).await;
        } else if !decision.is_allowed() {
            return Ok(decision);
        }
    }
}
