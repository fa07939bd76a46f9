//! Decisions on Redis, with no HTTP.

use std::{slice, time::Duration};

use anyhow::{Context, Result, ensure};
use chaos::{Cluster, Redis};
use futures_util::future::try_join_all;
use tokio::process::Command;

use crate::{
    callers::{Run, admitted, measure},
    contender::{Algorithm, Case, PLAIN_WINDOW, Work},
    figures::{Figure, Who},
    report::Samples,
    tools::{NODE_KEYS, OUR_KEYS, PEERS, counted, empty, info, last_line},
};

const CALLERS: usize = 256;
const KEYS: u64 = 100_000;
const LIMIT: u32 = 1000;

#[derive(Clone, Copy)]
enum Contender {
    Rust(Work),
    Node { auto_pipelining: bool, insurance: bool },
}

const OURS: Contender = Contender::Rust(PLAIN_WINDOW);
const PLAIN_NODE: Contender = Contender::Node { auto_pipelining: false, insurance: false };

/// What a run cost Redis.
struct Cost {
    bytes: f64,
    cpu_us_a_decision: f64,
}

pub async fn beside_peers(
    redis: &mut Redis,
    length: Duration,
    samples: &mut Samples,
) -> Result<()> {
    let [per_second, _] = bare_incr(redis, ["-c", "2", "-P", "128", "-n", "1500000"]).await?;
    samples.add(Figure::Ceiling, Who::Peer, per_second);
    let ours = crowd(redis, OURS, KEYS, length).await?;
    let peer = best_of_node(redis, false, length).await?;
    for (who, (run, cost)) in [(Who::Ours, ours), (Who::Peer, peer)] {
        samples.add(Figure::Decisions, who, run.per_second);
        samples.add(Figure::DecisionP99, who, run.p99_us);
        samples.add(Figure::RedisCpu, who, cost.cpu_us_a_decision);
        samples.add(Figure::BytesPerKey, who, cost.bytes / KEYS as f64);
    }
    for (figure, work, keys) in
        [(Figure::MillionKeys, PLAIN_WINDOW, 10 * KEYS), (Figure::Stacked, Work::Stacked, KEYS)]
    {
        let (run, _) = crowd(redis, Contender::Rust(work), keys, length).await?;
        samples.add(figure, Who::Ours, run.per_second);
    }
    for (figure, works) in [
        (Figure::Limitador, [1, 2].map(|threads| Work::Limitador { threads })),
        (Figure::CachedLimitador, [1, 2].map(|threads| Work::CachedLimitador { threads })),
    ] {
        let mut best = 0.0;
        for work in works {
            best = crowd(redis, Contender::Rust(work), KEYS, length).await?.0.per_second.max(best);
        }
        samples.add(figure, Who::Peer, best);
    }
    Ok(())
}

/// Every kind of call, beside the baseline of its algorithm.
pub async fn cases(redis: &mut Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    let (insured, _) = best_of_node(redis, true, length).await?;
    samples.add(Figure::Insured, Who::Peer, insured.per_second);
    for (speed, cpu, work) in [
        (Figure::Guard, Figure::GuardCpu, Work::Guard),
        (Figure::InFlight, Figure::InFlightCpu, Work::InFlight),
        (Figure::Calendar, Figure::CalendarCpu, Work::Calendar),
    ] {
        let (run, cost) = crowd(redis, Contender::Rust(work), KEYS, length).await?;
        samples.add(speed, Who::Ours, run.per_second);
        samples.add(cpu, Who::Ours, cost.cpu_us_a_decision);
    }
    for algorithm in [Algorithm::Window, Algorithm::Smooth] {
        for case in [Case::Plain].into_iter().chain(Case::BEYOND_PLAIN) {
            let work = Contender::Rust(Work::Quota(algorithm, case));
            let (run, cost) = crowd(redis, work, KEYS, length).await?;
            samples.add(Figure::Calls(algorithm, case), Who::Ours, run.per_second);
            samples.add(Figure::CallsCpu(algorithm, case), Who::Ours, cost.cpu_us_a_decision);
        }
    }
    Ok(())
}

/// Whether pipelining suits the peer depends on the machine, so it gets the better of the two.
async fn best_of_node(redis: &mut Redis, insurance: bool, length: Duration) -> Result<(Run, Cost)> {
    let node = |auto_pipelining| Contender::Node { auto_pipelining, insurance };
    let plain = crowd(redis, node(false), KEYS, length).await?;
    let pipelined = crowd(redis, node(true), KEYS, length).await?;
    Ok(if plain.0.per_second > pipelined.0.per_second { plain } else { pipelined })
}

async fn crowd(
    redis: &mut Redis,
    who: Contender,
    keys: u64,
    length: Duration,
) -> Result<(Run, Cost)> {
    fresh_run(redis, who, CALLERS, keys, length).await
}

pub async fn beyond_the_limit(redis: &Redis, samples: &mut Samples) -> Result<()> {
    for (figure, who, work) in [
        (Figure::Beyond, Who::Ours, PLAIN_WINDOW),
        (Figure::Beyond, Who::Peer, Work::Limitador { threads: 2 }),
        (Figure::BeyondCached, Who::Peer, Work::CachedLimitador { threads: 2 }),
    ] {
        empty(redis).await?;
        let admitted = admitted(work, redis.url(), CALLERS, LIMIT).await?;
        samples.add(figure, who, f64::from(admitted) - f64::from(LIMIT));
    }
    Ok(())
}

/// The shards share the same cores, so this shows what Cluster costs, and not what it adds.
pub async fn on_cluster(length: Duration, samples: &mut Samples) -> Result<()> {
    let cluster = Cluster::start().await?;
    for (rate, cpu, work) in [
        (Figure::ThreeBuckets, Figure::ThreeBucketsCpu, Work::Buckets(3)),
        (Figure::TwelveBuckets, Figure::TwelveBucketsCpu, Work::Buckets(12)),
        (Figure::Cluster, Figure::ClusterCpu, PLAIN_WINDOW),
    ] {
        try_join_all(cluster.shards.iter().map(empty)).await?;
        let run = measure(work, cluster.url(), CALLERS, KEYS, length);
        let (run, cost) = checked(&cluster.shards, Some((OUR_KEYS, 1)), run).await?;
        samples.add(rate, Who::Ours, run.per_second);
        samples.add(cpu, Who::Ours, cost.cpu_us_a_decision);
    }
    Ok(())
}

pub async fn one_caller(redis: &mut Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    for (who, contender) in [(Who::Ours, OURS), (Who::Peer, PLAIN_NODE)] {
        let (run, _) = fresh_run(redis, contender, 1, KEYS / 50, length).await?;
        samples.add(Figure::OneCaller, who, run.median_us);
    }
    let [_, median_ms] = bare_incr(redis, ["-c", "1", "-P", "1", "-n", "10000"]).await?;
    samples.add(Figure::RoundTrip, Who::Peer, median_ms * 1000.0);
    Ok(())
}

async fn fresh_run(
    redis: &mut Redis,
    who: Contender,
    callers: usize,
    keys: u64,
    length: Duration,
) -> Result<(Run, Cost)> {
    // A flush would leave the garbage of earlier scripts, which Redis counts as used memory.
    redis.restart_empty().await?;
    let (url, servers) = (redis.url(), slice::from_ref(redis));
    match who {
        Contender::Rust(work) => {
            let counters = match work {
                // It is allowed to leave counts unwritten.
                Work::CachedLimitador { .. } => None,
                Work::Limitador { .. } => Some(("*", 1)),
                _ => Some((OUR_KEYS, work.points())),
            };
            if let Some(preparation) = work.preparation() {
                measure(preparation, url.clone(), callers, keys, Duration::from_millis(10)).await?;
            }
            checked(servers, counters, measure(work, url, callers, keys, length)).await
        }
        Contender::Node { auto_pipelining, insurance } => {
            let numbers =
                [callers as u64, keys, length.as_secs(), auto_pipelining.into(), insurance.into()];
            let mut node = Command::new("node");
            node.current_dir(PEERS).arg("decisions.js").arg(url);
            node.args(numbers.map(|number| number.to_string()));
            checked(servers, Some((NODE_KEYS, 1)), run_of(node)).await
        }
    }
}

async fn run_of(mut program: Command) -> Result<Run> {
    Ok(serde_json::from_str(&last_line(&mut program).await?)?)
}

/// Fails unless `servers` counted every decision of the run. `counters` is a pattern for the keys that
/// hold the counts, and the points that each decision adds.
async fn checked(
    servers: &[Redis],
    counters: Option<(&str, u64)>,
    run: impl Future<Output = Result<Run>>,
) -> Result<(Run, Cost)> {
    let total = async || {
        let Some((pattern, _)) = counters else { return anyhow::Ok(0) };
        let counts = try_join_all(servers.iter().map(|redis| counted(redis, pattern))).await?;
        Ok(counts.into_iter().sum::<u64>())
    };
    let total_before = total().await?;
    let (bytes_before, cpu_before) = usage(servers).await?;
    let run = run.await?;
    let (bytes, cpu) = usage(servers).await?;
    let counted = total().await? - total_before;
    let spent = counters.map_or(0, |(_, points)| points * run.decisions);
    ensure!(counted == spent, "{spent} points were spent, but Redis counted {counted}");
    let cpu_us_a_decision = (cpu - cpu_before) * 1e6 / run.decisions as f64;
    Ok((run, Cost { bytes: bytes - bytes_before, cpu_us_a_decision }))
}

/// The bytes that `servers` hold, and the seconds of CPU that they have used.
async fn usage(servers: &[Redis]) -> Result<(f64, f64)> {
    let (mut bytes, mut cpu) = (0.0, 0.0);
    for redis in servers {
        bytes += info(redis, "used_memory").await?;
        cpu += info(redis, "used_cpu_user").await? + info(redis, "used_cpu_sys").await?;
    }
    Ok((bytes, cpu))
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
