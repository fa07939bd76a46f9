//! Decisions on Redis, with no HTTP.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use chaos::Redis;
use limiter::{Key, Limiter, Outage, Policy, Quota, Source};
use serde::Deserialize;
use tokio::{process::Command, task::JoinSet};

use crate::{
    report::{Figure, Samples, Who},
    tools::{
        NO_LIMIT, OUR_KEYS, PEER_KEYS, PEERS, address, counted, empty, last_line, used_memory,
    },
};

const CALLERS: usize = 256;
const KEYS: u64 = 100_000;

/// One decision in this many is timed, so that the clock is not what is measured.
const TIME_EVERY: u64 = 16;

/// What `peers/decisions.js` prints too.
#[derive(Deserialize)]
struct Run {
    /// With the warm-up, which is one pass over the keys.
    decisions: u64,
    per_second: f64,
    median_us: f64,
    p99_us: f64,
}

#[derive(Clone, Copy)]
enum Contender {
    Ours,
    Peer { auto_pipelining: bool },
}

const PLAIN_PEER: Contender = Contender::Peer { auto_pipelining: false };

pub async fn many_callers(
    redis: &mut Redis,
    length: Duration,
    samples: &mut Samples,
) -> Result<()> {
    let mut run = async |contender, keys| checked(redis, contender, CALLERS, keys, length).await;
    let ours = run(Contender::Ours, KEYS).await?;
    let million = run(Contender::Ours, 10 * KEYS).await?;
    // Which suits the peer depends on the machine, so it gets the better of the two.
    let peers =
        (run(PLAIN_PEER, KEYS).await?, run(Contender::Peer { auto_pipelining: true }, KEYS).await?);
    let peer = if peers.0.0.per_second > peers.1.0.per_second { peers.0 } else { peers.1 };
    for (who, (run, bytes)) in [(Who::Ours, ours), (Who::Peer, peer)] {
        samples.add(Figure::Decisions, who, run.per_second);
        samples.add(Figure::DecisionP99, who, run.p99_us);
        samples.add(Figure::BytesPerKey, who, bytes / KEYS as f64);
    }
    samples.add(Figure::MillionKeys, Who::Ours, million.0.per_second);
    let [per_second, _] = bare_incr(redis, ["-c", "2", "-P", "128", "-n", "3000000"]).await?;
    samples.add(Figure::Ceiling, Who::Peer, per_second);
    Ok(())
}

pub async fn one_caller(redis: &mut Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    for (who, contender) in [(Who::Ours, Contender::Ours), (Who::Peer, PLAIN_PEER)] {
        let (run, _) = checked(redis, contender, 1, KEYS / 10, length).await?;
        samples.add(Figure::OneCaller, who, run.median_us);
    }
    let [_, median_ms] = bare_incr(redis, ["-c", "1", "-P", "1", "-n", "20000"]).await?;
    samples.add(Figure::RoundTrip, Who::Peer, median_ms * 1000.0);
    Ok(())
}

/// Also returns how many bytes Redis grew by.
async fn checked(
    redis: &mut Redis,
    who: Contender,
    callers: usize,
    keys: u64,
    length: Duration,
) -> Result<(Run, f64)> {
    // A flush would leave the garbage of earlier scripts, which Redis counts as used memory.
    redis.restart_empty().await?;
    let before = used_memory(redis).await?;
    let (run, prefix) = match who {
        Contender::Ours => (ours(redis.url(), callers, keys, length).await?, OUR_KEYS),
        Contender::Peer { auto_pipelining } => {
            let mut node = Command::new("node");
            node.current_dir(PEERS).arg("decisions.js").arg(redis.url());
            node.args(
                [callers as u64, keys, length.as_secs(), auto_pipelining.into()]
                    .map(|number| number.to_string()),
            );
            (serde_json::from_str(&last_line(&mut node).await?)?, PEER_KEYS)
        }
    };
    let grown = used_memory(redis).await? - before;
    let counted = counted(redis, prefix).await?;
    ensure!(counted == run.decisions, "{} decisions, but Redis counted {counted}", run.decisions);
    Ok((run, grown))
}

/// On one thread, like its peer, which leaves Redis a core.
async fn ours(url: String, callers: usize, keys: u64, length: Duration) -> Result<Run> {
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

/// What no limiter can beat: the rate of a bare `INCR`, and its median in milliseconds.
async fn bare_incr(redis: &Redis, load: [&str; 6]) -> Result<[f64; 2]> {
    empty(redis).await?;
    let mut benchmark = Command::new("redis-benchmark");
    benchmark.args(["-p", &redis.address().port().to_string(), "-r", &KEYS.to_string()]);
    let line = last_line(benchmark.args(["-t", "incr", "--csv"]).args(load)).await?;
    let column = |n| line.split(',').nth(n)?.trim_matches('"').parse().ok();
    column(1).zip(column(4)).map(Into::into).context("redis-benchmark printed no figures")
}
