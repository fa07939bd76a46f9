//! Finds out whether Redis can make decisions. `PING` would not do: a full or read-only Redis
//! answers it, and so does one whose ACL lacks a command. The probe also notices when Redis has lost
//! its data behind a connection that stayed open, as after `FLUSHALL`.

use std::{collections::HashMap, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::Bytes;
use futures_util::future::{try_join, try_join_all};
use tokio::time::{MissedTickBehavior, interval};

use super::{Redis, ServerInfo, errors, link::Link, script::Script, target::Target};
use crate::{Event, StoreError};

const LUA: &str = include_str!("probe.lua");
const PERIOD: Duration = Duration::from_millis(250);
const FAILURES_TO_OPEN: u32 = 3;
const SUCCESSES_TO_CLOSE: u32 = 2;

/// What a probe that passes has found.
struct Findings {
    /// The probe's key on each shard, and its value, which changes only if that shard loses its data.
    markers: HashMap<Bytes, Bytes>,
    server: ServerInfo,
}

/// The probe has a connection to itself, so it never waits behind decisions.
pub(super) async fn run(redis: &Redis, target: Target) {
    let link = Link::new(redis.link.timeout);
    tokio::join!(link.keep(target), watch(redis, &link));
}

async fn watch(redis: &Redis, link: &Link) {
    let script = Script::new(LUA, &());
    let mut ticks = interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut failures = 0_u32;
    let mut successes = 0_u32;
    let mut last_markers = None;
    loop {
        ticks.tick().await;
        let needs_load = successes == 0;
        match probe(redis, link, &script, needs_load).await {
            Ok(Findings { markers, server }) => {
                failures = 0;
                successes = successes.saturating_add(1);
                if let (None, Some(policy)) = (&last_markers, server.evicts) {
                    redis.reporter.emit(&Event::StoreEvicts { policy });
                }
                if last_markers.replace(markers.clone()).is_some_and(|last| last != markers) {
                    redis.link.begin_an_epoch();
                }
                redis.signs_of_life.fetch_add(1, Relaxed);
                if redis.breaker.is_open() && successes >= SUCCESSES_TO_CLOSE {
                    // Nothing has used that connection during the outage; it may be dead.
                    redis.link.renew();
                    redis.breaker.close();
                }
            }
            Err(cause) => {
                failures = failures.saturating_add(1);
                successes = 0;
                redis.reporter.store_failed(cause.clone());
                if !redis.breaker.is_open() && failures >= FAILURES_TO_OPEN {
                    redis.breaker.open(cause);
                }
            }
        }
    }
}

/// One probe, and what the server says of itself.
pub(super) async fn once(redis: &Redis) -> Result<ServerInfo, StoreError> {
    Ok(probe(redis, &redis.link, &Script::new(LUA, &()), true).await?.server)
}

/// Writes to every shard.
async fn probe(
    redis: &Redis,
    link: &Link,
    script: &Script,
    load: bool,
) -> Result<Findings, StoreError> {
    let findings = link.call(async |connection| {
        // Older instances delete the key named `probe`, so this one has another name.
        let keys = connection.key_on_each_shard(&format!("{}:probe-marker", redis.keys.namespace));
        let writes = keys.into_iter().map(async |key| {
            let reply = script.run(redis, connection, &[(&key, &())]).await?.pop().transpose()?;
            Ok((key, reply.map(|reply| reply.stored.value).unwrap_or_default()))
        });
        let load = async { if load { script.load(connection).await } else { Ok(()) } };
        let ((), markers) = try_join(load, try_join_all(writes)).await?;
        Ok(Findings { markers: markers.into_iter().collect(), server: connection.server.clone() })
    });
    // The key is the probe's own, so a fault of the key is one of the server.
    findings.await.map_err(|error| match error {
        StoreError::BadKey(why) => errors::from_reply(&why),
        error => error,
    })
}
