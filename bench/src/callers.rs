//! Many callers of a Rust library: the twin of `peers/callers.js`.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde::Deserialize;
use tokio::{runtime::Builder, task::JoinSet};

use crate::{
    contender::{Caller, Work},
    tools::{NO_LIMIT, address},
};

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

pub async fn measure(
    work: Work,
    url: String,
    callers: usize,
    keys: u64,
    length: Duration,
) -> Result<Run> {
    on_own_runtime(work, async move {
        measure_these(work.start(&url, NO_LIMIT, callers).await?, keys, length).await
    })
    .await
}

pub async fn measure_these(mut callers: Vec<Caller>, keys: u64, length: Duration) -> Result<Run> {
    let (warm_up, _) = call(&mut callers, keys, move |n| n >= keys).await?;

    let start = Instant::now();
    let (decisions, mut times) =
        call(&mut callers, keys, move |_| start.elapsed() >= length).await?;
    let per_second = decisions as f64 / start.elapsed().as_secs_f64();
    times.sort_unstable();
    let percentile = |percent: usize| times[times.len() * percent / 100].as_secs_f64() * 1e6;
    Ok(Run {
        decisions: warm_up + decisions,
        per_second,
        median_us: percentile(50),
        p99_us: percentile(99),
    })
}

/// Callers on two instances ask for one key until each is refused. Returns how many got in.
pub async fn admitted(work: Work, url: String, callers: usize, limit: u32) -> Result<u32> {
    on_own_runtime(work, async move {
        let start = async || work.start(&url, limit, callers / 2).await;
        let (first, second, mut tasks) = (start().await?, start().await?, JoinSet::new());
        for mut caller in first.into_iter().zip(second).flat_map(<[_; 2]>::from) {
            tasks.spawn(async move {
                let mut admitted = 0;
                while caller.decide(address(0, 1)).await? {
                    admitted += 1;
                }
                anyhow::Ok(admitted)
            });
        }
        tasks.join_all().await.into_iter().sum()
    })
    .await
}

/// Whatever the library has spawned ends with it.
pub async fn on_own_runtime<T: Send + 'static>(
    work: Work,
    run: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let runtime = match work.threads() {
        1 => Builder::new_current_thread().enable_all().build()?,
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build()?,
    };
    tokio::task::spawn_blocking(move || runtime.block_on(run)).await?
}

/// Returns how many decisions were made, and the times of some.
async fn call(
    callers: &mut Vec<Caller>,
    keys: u64,
    is_over: impl Fn(u64) -> bool + Copy + Send + 'static,
) -> Result<(u64, Vec<Duration>)> {
    let (next, mut tasks) = (Arc::new(AtomicU64::new(0)), JoinSet::new());
    for mut caller in callers.drain(..) {
        let next = Arc::clone(&next);
        tasks.spawn(async move {
            let mut times = Vec::new();
            while !is_over(next.load(Relaxed)) {
                for turn in 0..TIME_EVERY {
                    let address = address(next.fetch_add(1, Relaxed), keys);
                    let start = (turn == TIME_EVERY / 2).then(Instant::now);
                    ensure!(caller.decide(address).await?, "a call had the wrong outcome");
                    times.extend(start.map(|start| start.elapsed()));
                }
            }
            Ok((caller, times))
        });
    }
    let mut times = Vec::new();
    for finished in tasks.join_all().await {
        let (caller, its_times) = finished?;
        callers.push(caller);
        times.extend(its_times);
    }
    Ok((next.load(Relaxed), times))
}
