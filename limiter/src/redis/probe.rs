//! Finds out whether Redis can make decisions. `PING` would not do: a full or read-only Redis
//! answers it, and so does one whose ACL lacks a command. The probe also notices when Redis has lost
//! its data behind a connection that stayed open, as after `FLUSHALL`.

use std::{collections::HashMap, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::Bytes;
use futures_util::future::{try_join, try_join_all};
use tokio::time::{MissedTickBehavior, interval};

use super::{Redis, ServerInfo, deadline::within, link::Link, script::Script, target::Target};
use crate::{Event, StoreError};

const PERIOD: Duration = Duration::from_millis(250);
const FAILURES_TO_OPEN: u32 = 3;
const SUCCESSES_TO_CLOSE: u32 = 2;

/// The probe's key on each shard, and its value, which changes only when that shard loses its data.
type Markers = HashMap<Bytes, Bytes>;

/// The probe has a connection to itself, so it never waits behind decisions.
pub(super) async fn run(redis: &Redis, target: Target) {
    let link = Link::new(redis.timeout);
    tokio::join!(link.keep(target), watch(redis, &link));
}

async fn watch(redis: &Redis, link: &Link) {
    let script = script();
    let mut ticks = interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut failures = 0_u32;
    let mut successes = 0_u32;
    let mut checked_eviction = false;
    let mut last_markers = Markers::new();
    loop {
        ticks.tick().await;
        let needs_load = successes == 0;
        match probe(redis, link, &script, needs_load).await {
            Ok(markers) => {
                failures = 0;
                successes = successes.saturating_add(1);
                if !last_markers.is_empty() && markers != last_markers {
                    redis.times_emptied.fetch_add(1, Relaxed);
                }
                last_markers = markers;
                redis.note_sign_of_life();
                if redis.breaker.is_open() && successes >= SUCCESSES_TO_CLOSE {
                    // Nothing has used that connection during the outage; it may be dead.
                    redis.link.renew();
                    redis.breaker.close();
                }
                if !std::mem::replace(&mut checked_eviction, true) {
                    warn_if_evicting(redis, link).await;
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
    probe(redis, &redis.link, &script(), true).await?;
    describe(redis, &redis.link).await
}

fn script() -> Script {
    Script::new(include_str!("probe.lua"), &())
}

/// Writes to every shard.
async fn probe(
    redis: &Redis,
    link: &Link,
    script: &Script,
    load: bool,
) -> Result<Markers, StoreError> {
    let replies = link.call(async |connection| {
        // Older instances delete the key named `probe`, so this one has another name.
        let keys = connection.key_on_each_shard(&format!("{}:probe-marker", redis.keys.namespace));
        let writes = keys.into_iter().map(async |key| {
            let replies = script.run(connection, &[(key.clone(), &())], redis.epoch()).await?;
            Ok((key, replies))
        });
        let load = async { if load { script.load(connection).await } else { Ok(()) } };
        try_join(load, try_join_all(writes)).await
    });
    let mut markers = Markers::new();
    for (key, replies) in replies.await?.1 {
        for reply in replies {
            // The key is the probe's own, so the fault is the server's.
            let reply = reply.map_err(|error| match error {
                StoreError::BadKey(why) => StoreError::Refused(why),
                error => error,
            })?;
            redis.clock.set(reply.now);
            markers.insert(key.clone(), reply.stored.value);
        }
    }
    Ok(markers)
}

async fn describe(redis: &Redis, link: &Link) -> Result<ServerInfo, StoreError> {
    within(redis.timeout, async { Ok(link.connection().await?.server.clone()) }).await
}

async fn warn_if_evicting(redis: &Redis, link: &Link) {
    if let Ok(ServerInfo { evicts: Some(policy), .. }) = describe(redis, link).await {
        redis.reporter.emit(&Event::StoreEvicts { policy });
    }
}
