//! The database as a store, with PostgreSQL's and SQLite's `fsync` on.

use std::{
    process,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use limiter::{Key, Limiter, Outage, Policy, Quota};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    callers::{Run, measure_these, on_own_runtime},
    contender::{Caller, Case, PLAIN_WINDOW},
    figures::{Figure, Who},
    floods::sign_in,
    report::Samples,
    servers::{Server, client},
    tools::{PEERS, address, last_line, megabytes, no_limit},
    wrk::Wrk,
};

const CALLERS: usize = 256;
const KEYS: u64 = 100_000;
const OWNER: &str = "ana@example.com";

/// Who calls, and on what.
#[derive(Clone, Copy)]
struct Crowd {
    instances: usize,
    callers: usize,
    keys: u64,
}

const USUAL: Crowd = Crowd { instances: 1, callers: CALLERS, keys: KEYS };
const HOT_KEY: Crowd = Crowd { instances: 2, keys: 1, ..USUAL };
const ONE_CALLER: Crowd = Crowd { callers: 1, keys: 100, ..USUAL };
const MILLION_KEYS: Crowd = Crowd { keys: 10 * KEYS, ..USUAL };

pub async fn round(postgres: &str, length: Duration, samples: &mut Samples) -> Result<()> {
    let (alone, _) = ours(postgres, ONE_CALLER, length).await?;
    samples.add(Figure::OneCallerOnPostgres, Who::Ours, alone.median_us);
    let (hot, _) = ours(postgres, HOT_KEY, length).await?;
    samples.add(Figure::HotKeyOnPostgres, Who::Ours, hot.per_second);
    for (figure, crowd) in [(Figure::HotKeyOnPostgres, HOT_KEY), (Figure::OnPostgres, USUAL)] {
        samples.add(figure, Who::Peer, best_of_node(postgres, crowd, length).await?);
    }
    for (speed, memory, crowd) in [
        (Figure::OnPostgres, Figure::MemoryOnPostgres, USUAL),
        (Figure::MillionKeysOnPostgres, Figure::MemoryWithAMillionKeys, MILLION_KEYS),
    ] {
        let (run, megabytes) = ours(postgres, crowd, length).await?;
        samples.add(speed, Who::Ours, run.per_second);
        samples.add(memory, Who::Ours, megabytes);
    }

    let folder = TempDir::new()?;
    let sqlite = format!("sqlite://{}/bench.db", folder.path().display());
    for (figure, crowd) in [(Figure::OnSqlite, USUAL), (Figure::MillionKeysOnSqlite, MILLION_KEYS)]
    {
        samples.add(figure, Who::Ours, ours(&sqlite, crowd, length).await?.0.per_second);
    }
    let (alone, _) = ours(&sqlite, ONE_CALLER, length).await?;
    samples.add(Figure::OneCallerOnSqlite, Who::Ours, alone.median_us);
    api_calls(length, samples).await
}

/// Returns the run, and this process's megabytes at its end. Each run has tables of its own.
async fn ours(url: &str, crowd: Crowd, length: Duration) -> Result<(Run, f64)> {
    let (url, namespace) = (url.to_owned(), format!("bench-{}", fastrand::u32(..)));
    let start = move || {
        let builder = Limiter::builder().database(&url).namespace(&namespace);
        let limiter = builder.database_timeout(Duration::from_secs(5)).start()?;
        anyhow::Ok(limiter.quota(Policy::new("api", no_limit().parse()?, Outage::Allow))?)
    };
    on_own_runtime(PLAIN_WINDOW, async move {
        let quotas: Vec<Quota> = (0..crowd.instances).map(|_| start()).collect::<Result<_>>()?;
        let caller =
            |quota: &Quota| Caller::Quota(quota.clone(), Case::Plain, quota.policy().rate());
        let callers = quotas.iter().cycle().take(crowd.callers).map(caller).collect();
        let run = measure_these(callers, crowd.keys, length).await?;

        // The warm-up and the run each walk the keys from the first. So that key's count is at most two more
        // than its even share, and with one key it is exact.
        let used = quotas[0].show(&Key::ip(address(0, 1).into())).await?.used();
        let (used, share) = (u64::from(used.context("no count")?), run.decisions / crowd.keys);
        let most = if crowd.keys == 1 { share } else { share + 2 };
        ensure!((share..=most).contains(&used), "{used} counted for {} decisions", run.decisions);
        Ok((run, megabytes(process::id()).await?))
    })
    .await
}

/// How many connections suit the peer depends on the machine, so it gets the best of three.
async fn best_of_node(url: &str, crowd: Crowd, length: Duration) -> Result<f64> {
    let mut best = 0.0;
    for connections in [2, 10, 40] {
        let Crowd { instances, callers, keys } = crowd;
        let numbers = [callers as u64, keys, length.as_secs(), instances as u64, connections];
        let mut node = Command::new("node");
        node.arg(format!("{PEERS}/postgres.js")).arg(url).args(numbers.map(|n| n.to_string()));
        best = serde_json::from_str::<Run>(&last_line(&mut node).await?)?.per_second.max(best);
    }
    Ok(best)
}

/// The server with no Redis. All its limits count in SQLite, or all but the API's.
async fn api_calls(length: Duration, samples: &mut Samples) -> Result<()> {
    let calls = Wrk { connections: CALLERS as u64, ..Wrk::CALLS };
    let server = Server::without_redis("memory").await?;
    calls.warm_up(server.address()).await?;
    samples.add(
        Figure::ApiInMemory,
        Who::Ours,
        calls.run(server.address(), length).await?.per_second,
    );
    drop(server);

    let (server, client) = (Server::without_redis("database").await?, client()?);
    server.add_user(OWNER)?;
    let cookies = sign_in(&client, &server, OWNER, "").await?.context("no sign-in")?;
    let warm_up = calls.run(server.address(), Duration::from_secs(10)).await?;
    ensure!(warm_up.requests >= KEYS, "the warm-up did not reach every address");
    let load = calls.run(server.address(), length).await?;
    samples.add(Figure::ApiOnSqlite, Who::Ours, load.per_second);

    let mut slowest = Duration::ZERO;
    let keep_signing_in = async {
        loop {
            let start = Instant::now();
            sign_in(&client, &server, OWNER, &cookies).await?.context("a sign-in got a 503")?;
            slowest = slowest.max(start.elapsed());
        }
    };
    tokio::select! {
        flood = calls.run(server.address(), 3 * length) => ensure!(flood?.refused == 0, "calls failed"),
        failed = keep_signing_in => return failed,
    }
    ensure!(load.refused == 0 && !server.has_logged("store_d"), "calls failed, or fell back");
    samples.add(Figure::SignInOnSqlite, Who::Ours, slowest.as_secs_f64());
    Ok(())
}
