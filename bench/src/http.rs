//! Whole servers under wrk.

use std::{thread::available_parallelism, time::Duration};

use anyhow::{Context, Result, ensure};
use chaos::Redis;

use crate::{
    figures::{Figure, Who},
    report::Samples,
    servers::{SQLITE, Server},
    tools::{NODE_KEYS, OUR_KEYS, counted, empty, no_limit},
    wrk::{Load, Wrk},
};

/// What is compared with the plain calls runs just before or after them, since a shared machine's
/// speed drifts.
pub async fn round(
    redis: &mut Redis,
    postgres: &str,
    length: Duration,
    samples: &mut Samples,
) -> Result<()> {
    let server = Server::catraca(redis, &no_limit(), postgres).await?;
    let on_postgres = with_tokens(redis, &server, length).await?;
    samples.add(Figure::WithTokenOnPostgres, Who::Ours, on_postgres.per_second);
    drop(server);

    let server = Server::catraca(redis, &no_limit(), SQLITE).await?;
    samples.add(
        Figure::WithToken,
        Who::Ours,
        with_tokens(redis, &server, length).await?.per_second,
    );
    let ours = counted_load(redis, OUR_KEYS, Wrk::CALLS, &server, length).await?;

    let (body, cores) = (server.policies().await?, available_parallelism()?.get());
    let lone = express(redis, &body, 1, length).await?;
    for (who, load) in [(Who::Ours, ours), (Who::Peer, lone)] {
        samples.add(Figure::Http, who, load.per_second);
        samples.add(Figure::HttpP99, who, load.p99_ms);
    }

    let calls = counted_load(redis, OUR_KEYS, Wrk::CALLS, &server, length);
    let (calls, guesses) = tokio::try_join!(calls, Wrk::GUESSES.run(server.address(), length))?;
    ensure!(guesses.requests > 0 && !server.has_logged("store_d"), "no guesses, or some fell back");
    samples.add(Figure::DuringSignIns, Who::Ours, calls.per_second);
    samples.add(Figure::SignIns, Who::Ours, guesses.per_second);
    drop(server);

    let on_every_core = express(redis, &body, cores, length).await?;
    samples.add(Figure::ExpressOnEveryCore, Who::Peer, on_every_core.per_second);
    memory(redis, length, samples).await?;
    flood(redis, length, samples).await
}

async fn with_tokens(redis: &Redis, server: &Server, length: Duration) -> Result<Load> {
    let tokens = server.new_tokens(Wrk::CALLS.connections).await?;
    let calls = Wrk { path: "/api/v1/me", tokens: &tokens, ..Wrk::CALLS };
    calls.warm_up(server.address()).await?;
    counted_load(redis, OUR_KEYS, calls, server, length).await
}

async fn express(redis: &Redis, body: &str, processes: usize, length: Duration) -> Result<Load> {
    let server = Server::express(redis, body, processes).await?;
    // Its compiler needs longer than our warm-up.
    Wrk::CALLS.run(server.address(), length.max(Duration::from_secs(3))).await?;
    counted_load(redis, NODE_KEYS, Wrk::CALLS, &server, length).await
}

async fn memory(redis: &mut Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    let server = Server::catraca(redis, &no_limit(), SQLITE).await?;
    let bare = Wrk { path: "/healthz", ..Wrk::CALLS }.run(server.address(), length).await?;
    samples.add(Figure::Unlimited, Who::Ours, bare.per_second);
    // Twice each, to show that it is flat.
    for figure in
        [Figure::MemoryUp, Figure::MemoryUpLater, Figure::MemoryDead, Figure::MemoryDeadLater]
    {
        if figure == Figure::MemoryDead {
            redis.kill();
        }
        ensure!(Wrk::CALLS.run(server.address(), length).await?.refused == 0, "calls failed");
        samples.add(figure, Who::Ours, server.megabytes().await?);
    }
    Ok(redis.restart_empty().await?)
}

async fn flood(redis: &Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    let server = Server::catraca(redis, "100/1h", SQLITE).await?;
    empty(redis).await?;
    let flood = Wrk { addresses: 1, ..Wrk::CALLS }.run(server.address(), length).await?;
    ensure!(flood.requests - flood.refused == 100, "the flood was not limited exactly");
    // By keys and not by script calls, so that sharing a call does not flatter the cache. Each
    // key is one `INCR`.
    let stats = redis.cli(&["INFO", "commandstats"]).await?;
    let calls = stats.split_once("cmdstat_incr:calls=").and_then(|(_, rest)| rest.split_once(','));
    let reached_redis: u64 = calls.context("Redis ran no INCR")?.0.parse()?;
    samples.add(Figure::Flood, Who::Ours, flood.requests as f64 / reached_redis as f64);
    Ok(())
}

pub async fn counted_load(
    redis: &Redis,
    counters: &str,
    wrk: Wrk<'_>,
    server: &Server,
    length: Duration,
) -> Result<Load> {
    empty(redis).await?;
    let load = wrk.run(server.address(), length).await?;
    let counted = counted(redis, counters).await?;
    // wrk leaves out those that were under way when it stopped, in this run and the one before.
    let is_exact = (load.requests..=load.requests + 2 * Wrk::CALLS.connections).contains(&counted);
    ensure!(
        load.refused == 0 && is_exact,
        "{} requests, {} refused, {counted} counted",
        load.requests,
        load.refused
    );
    Ok(load)
}
