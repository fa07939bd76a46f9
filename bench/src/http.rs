//! Whole servers under wrk.

use std::{thread::available_parallelism, time::Duration};

use anyhow::{Result, ensure};
use chaos::Redis;
use serde::Deserialize;
use tokio::process::Command;

use crate::{
    report::{Figure, Samples, Who},
    servers::Server,
    tools::{NO_LIMIT, OUR_KEYS, PEER_KEYS, counted, empty, last_line},
};

const CONNECTIONS: u64 = 64;
const ADDRESSES: u64 = 100_000;
const POLICIES: &str = "/api/v1/policies";

/// What `load.lua` prints.
#[derive(Deserialize)]
struct Load {
    requests: u64,
    refused: u64,
    per_second: f64,
    p99_ms: f64,
}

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
    let bare = load(&server, "/healthz", ADDRESSES, "", length).await?;
    samples.add(Figure::Unlimited, Who::Ours, bare.per_second);
    ensure!(!server.has_logged("store_d"), "some decisions fell back");

    // Twice each, to show that it is flat.
    for figure in
        [Figure::MemoryUp, Figure::MemoryUpLater, Figure::MemoryDead, Figure::MemoryDeadLater]
    {
        if figure == Figure::MemoryDead {
            redis.kill();
        }
        ensure!(load(&server, POLICIES, ADDRESSES, "", length).await?.refused == 0, "calls failed");
        samples.add(figure, Who::Ours, server.megabytes().await?);
    }
    drop(server);
    redis.restart_empty().await?;

    with_passwords(redis, length, samples).await?;
    flood(redis, length, samples).await
}

async fn with_passwords(redis: &Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    let server = Server::catraca(redis, NO_LIMIT).await?;
    let token = server.new_token().await?;
    let calls =
        counted_load(redis, OUR_KEYS, load(&server, "/api/v1/me", ADDRESSES, &token, length))
            .await?;
    samples.add(Figure::WithToken, Who::Ours, calls.per_second);
    samples.add(Figure::WithTokenP99, Who::Ours, calls.p99_ms);

    let calls = counted_load(redis, OUR_KEYS, load(&server, POLICIES, ADDRESSES, "", length));
    let (calls, guesses) = tokio::try_join!(calls, load(&server, "/login", ADDRESSES, "", length))?;
    ensure!(guesses.requests > 0 && !server.has_logged("store_d"), "no guesses, or some fell back");
    samples.add(Figure::DuringSignIns, Who::Ours, calls.per_second);
    samples.add(Figure::DuringSignInsP99, Who::Ours, calls.p99_ms);
    Ok(())
}

async fn flood(redis: &Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    let server = Server::catraca(redis, "100/1h").await?;
    empty(redis).await?;
    let flood = load(&server, POLICIES, 1, "", length).await?;
    ensure!(flood.requests - flood.refused == 100, "the flood was not limited exactly");
    // By keys and not by script calls, so that sharing a call does not flatter the cache.
    let reached_redis = counted(redis, OUR_KEYS).await?.max(redis.script_calls().await?);
    samples.add(Figure::Flood, Who::Ours, flood.requests as f64 / reached_redis as f64);
    Ok(())
}

async fn warmed_up(redis: &Redis, server: &Server, prefix: &str, length: Duration) -> Result<Load> {
    load(server, POLICIES, ADDRESSES, "", length).await?;
    counted_load(redis, prefix, load(server, POLICIES, ADDRESSES, "", length)).await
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
    let is_exact = (load.requests..=load.requests + 2 * CONNECTIONS).contains(&counted);
    ensure!(
        load.refused == 0 && is_exact,
        "{} requests, {} refused, {counted} counted",
        load.requests,
        load.refused
    );
    Ok(load)
}

async fn load(
    server: &Server,
    path: &str,
    addresses: u64,
    token: &str,
    length: Duration,
) -> Result<Load> {
    let mut wrk = Command::new("wrk");
    wrk.args(["--threads", "1", "--timeout", "30s", "--connections", &CONNECTIONS.to_string()]);
    wrk.args(["--duration", &length.as_secs().to_string()]);
    wrk.args(["--script", concat!(env!("CARGO_MANIFEST_DIR"), "/src/load.lua"), &server.url(path)]);
    Ok(serde_json::from_str(&last_line(wrk.args(["--", &addresses.to_string(), token])).await?)?)
}
