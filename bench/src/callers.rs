//! Our side of the decisions benchmark, and the twin of `peers/decisions.js`.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use limiter::{Key, Limiter, Outage, Policy, Quota, Source};
use serde::Deserialize;
use tokio::task::JoinSet;

use crate::tools::{NO_LIMIT, address};

/// One decision in this many is timed, so that the clock is not what is measured.
const TIME_EVERY: u64 = 16;

/// What the peer prints too.
#[derive(Deserialize)]
pub struct Run {
    /// With the warm-up, which is one pass over the keys.
    pub decisions: u64,
    pub per_second: f64,
    pub median_us: f64,
    pub p99_us: f64,
}

/// On one thread, like its peer, which leaves Redis a core.
pub async fn ours(url: String, callers: usize, keys: u64, length: Duration) -> Result<Run> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let run = async move {
        let limiter = Limiter::builder()
            .redis(url)
            .namespace("catraca")
            .timeout(Duration::from_secs(5))
            .start()?;
        let quota = limiter.quota(Policy::new("api", NO_LIMIT.parse()?, Outage::Allow))?;
        let (warm_up, _) = call(&quota, callers, keys, move |n| n >= keys).await?;

        let start = Instant::now();
        let is_over = move |_| start.elapsed() >= length;
        let (decisions, mut times) = call(&quota, callers, keys, is_over).await?;
        let per_second = decisions as f64 / start.elapsed().as_secs_f64();
        times.sort_unstable();
        let percentile = |percent: usize| times[times.len() * percent / 100].as_secs_f64() * 1e6;
        Ok(Run {
            decisions: warm_up + decisions,
            per_second,
            median_us: percentile(50),
            p99_us: percentile(99),
        })
    };
    tokio::task::spawn_blocking(move || runtime.block_on(run)).await?
}

/// Returns how many decisions were made, and the times of some.
async fn call(
    quota: &Quota,
    callers: usize,
    keys: u64,
    is_over: impl Fn(u64) -> bool + Copy + Send + 'static,
) -> Result<(u64, Vec<Duration>)> {
    let (next, mut tasks) = (Arc::new(AtomicU64::new(0)), JoinSet::new());
    for _ in 0..callers {
        let (quota, next) = (quota.clone(), Arc::clone(&next));
        tasks.spawn(async move {
            let mut times = Vec::new();
            while !is_over(next.load(Relaxed)) {
                for turn in 0..TIME_EVERY {
                    let key = Key::ip(address(next.fetch_add(1, Relaxed), keys).into());
                    let start = (turn == TIME_EVERY / 2).then(Instant::now);
                    let decision = quota.consume(&key).await;
                    times.extend(start.map(|start| start.elapsed()));
                    ensure!(
                        decision.is_allowed() && decision.source() == Source::Redis,
                        "a decision fell back"
                    );
                }
            }
            Ok(times)
        });
    }
    let times = tasks.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    Ok((next.load(Relaxed), times.concat()))
}
