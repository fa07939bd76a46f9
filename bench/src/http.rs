//! Whole servers under wrk.

use std::{thread::available_parallelism, time::Duration};

use anyhow::{Context, Result, ensure};
use chaos::Redis;

use crate::{
    report::{Figure, Samples, Who},
    servers::Server,
    tools::{NO_LIMIT, OUR_KEYS, PEER_KEYS, counted, empty},
    wrk::{Load, Wrk},
};

pub async fn round(redis: &mut Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    let server = Server::catraca(redis, NO_LIMIT).await?;
    let ours = warmed_up(redis, &server, OUR_KEYS, length).await?;
    let (body, cores) = (server.policies().await?, available_parallelism()?.get());
    let peer =
        warmed_up(redis, &Server::express(redis, &body, cores).await?, PEER_KEYS, length).await?;
    for (who, load) in [(Who::Ours, ours), (Who::Peer, peer)] {
        samples.add(Figure::Http, who, load.per_second);
        samples.add(Figure::HttpP99, who, load.p99_ms);
    }
    let lone =
        warmed_up(redis, &Server::express(redis, &body, 1).await?, PEER_KEYS, length).await?;
    samples.add(Figure::LoneExpress, Who::Peer, lone.per_second);
    let bare = Wrk { path: "/healthz", ..Wrk::CALLS }.run(&server, length).await?;
    samples.add(Figure::Unlimited, Who::Ours, bare.per_second);
    ensure!(!server.has_logged("store_d"), "some decisions fell back");

    // Twice each, to show that it is flat.
    for figure in
        [Figure::MemoryUp, Figure::MemoryUpLater, Figure::MemoryDead, Figure::MemoryDeadLater]
    {
        if figure == Figure::MemoryDead {
            redis.kill();
        }
        ensure!(Wrk::CALLS.run(&server, length).await?.refused == 0, "calls failed");
        samples.add(figure, Who::Ours, server.megabytes().await?);
    }
    drop(server);
    redis.restart_empty().await?;

    with_passwords(redis, length, samples).await?;
    flood(redis, length, samples).await
}

async fn with_passwords(redis: &Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    let server = Server::catraca(redis, NO_LIMIT).await?;
    let bearer = format!("Authorization: Bearer {}", server.new_token().await?);
    let with_token = Wrk { path: "/api/v1/me", header: Some(&bearer), ..Wrk::CALLS };
    let calls = counted_load(redis, OUR_KEYS, with_token.run(&server, length)).await?;
    samples.add(Figure::WithToken, Who::Ours, calls.per_second);
    samples.add(Figure::WithTokenP99, Who::Ours, calls.p99_ms);

    let calls = counted_load(redis, OUR_KEYS, Wrk::CALLS.run(&server, length));
    let (calls, guesses) = tokio::try_join!(calls, Wrk::GUESSES.run(&server, length))?;
    ensure!(guesses.requests > 0 && !server.has_logged("store_d"), "no guesses, or some fell back");
    samples.add(Figure::DuringSignIns, Who::Ours, calls.per_second);
    samples.add(Figure::DuringSignInsP99, Who::Ours, calls.p99_ms);
    Ok(())
}

async fn flood(redis: &Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    let server = Server::catraca(redis, "100/1h").await?;
    empty(redis).await?;
    let flood = Wrk { addresses: 1, ..Wrk::CALLS }.run(&server, length).await?;
    ensure!(flood.requests - flood.refused == 100, "the flood was not limited exactly");
    // By keys and not by script calls, so that sharing a call does not flatter the cache. Each
    // key is one `INCR`.
    let stats = redis.cli(&["INFO", "commandstats"]).await?;
    let calls = stats.split_once("cmdstat_incr:calls=").and_then(|(_, rest)| rest.split_once(','));
    let reached_redis: u64 = calls.context("Redis ran no INCR")?.0.parse()?;
    samples.add(Figure::Flood, Who::Ours, flood.requests as f64 / reached_redis as f64);
    Ok(())
}

async fn warmed_up(redis: &Redis, server: &Server, prefix: &str, length: Duration) -> Result<Load> {
    Wrk::CALLS.run(server, length).await?;
    counted_load(redis, prefix, Wrk::CALLS.run(server, length)).await
}

async fn counted_load(
    redis: &Redis,
    prefix: &str,
    load: impl Future<Output = Result<Load>>,
) -> Result<Load> {
    empty(redis).await?;
    let load = load.await?;
    let counted = counted(redis, prefix).await?;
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
