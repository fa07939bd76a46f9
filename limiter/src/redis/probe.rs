//! Finds out whether Redis can make decisions. `PING` would not do: a full or read-only Redis
//! answers it, and so does one whose ACL lacks a command.

use std::time::Duration;

use futures_util::future::{try_join, try_join_all};
use tokio::time::{MissedTickBehavior, interval};

use super::{Redis, ServerInfo, deadline::within, link::Link, script::Script, target::Target};
use crate::{Event, StoreError};

const PERIOD: Duration = Duration::from_millis(250);
const FAILURES_TO_OPEN: u32 = 3;
const SUCCESSES_TO_CLOSE: u32 = 2;

/// The probe has a connection to itself, so it never waits behind decisions.
pub(super) async fn run(redis: &Redis, target: Target) {
    let link = Link::new(redis.timeout);
    tokio::join!(link.keep(target), watch(redis, &link));
}

async fn watch(redis: &Redis, link: &Link) {
    let script = script();
    let mut ticks = interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut failures, mut successes) = (0_u32, 0_u32);
    let mut checked_eviction = false;
    loop {
        ticks.tick().await;
        let needs_load = successes == 0;
        match probe(redis, link, &script, needs_load).await {
            Ok(()) => {
                (failures, successes) = (0, successes.saturating_add(1));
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
                (failures, successes) = (failures.saturating_add(1), 0);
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
    Script::new(include_str!("probe.lua"), "{}".into())
}

/// Writes to every shard.
async fn probe(redis: &Redis, link: &Link, script: &Script, load: bool) -> Result<(), StoreError> {
    let replies = link.call(async |connection| {
        let keys = connection.key_on_each_shard(&format!("{}:probe", redis.keys.namespace));
        let writes = keys.into_iter().map(|key| script.run(connection, vec![key], Vec::new()));
        let load = async { if load { script.load(connection).await } else { Ok(()) } };
        try_join(load, try_join_all(writes)).await
    });
    for reply in replies.await?.1.into_iter().flatten() {
        // The key is the probe's own, so the fault is the server's.
        let reply = reply.map_err(|error| match error {
            StoreError::BadKey(why) => StoreError::Refused(why),
            error => error,
        });
        redis.clock.set(reply?.now);
    }
    Ok(())
}

async fn describe(redis: &Redis, link: &Link) -> Result<ServerInfo, StoreError> {
    within(redis.timeout, async { Ok(link.connection().await?.server.clone()) }).await
}

async fn warn_if_evicting(redis: &Redis, link: &Link) {
    if let Ok(ServerInfo { evicts: Some(policy), .. }) = describe(redis, link).await {
        redis.reporter.emit(&Event::StoreEvicts { policy });
    }
}
