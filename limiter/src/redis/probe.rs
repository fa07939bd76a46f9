//! Finds out whether Redis takes writes. `PING` would not do: a full or read-only Redis answers it.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{MissedTickBehavior, interval};

use super::{Redis, deadline::within, link::Link, script::Script, target::Target};
use crate::{Event, StoreError};

const PERIOD: Duration = Duration::from_millis(250);
const FAILURES_TO_OPEN: u32 = 3;
const SUCCESSES_TO_CLOSE: u32 = 2;

const WRITE: &str = "
local function step(key)
  redis.call('SET', key, '1', 'PX', '10000')
  return 0, 0
end";

/// The probe has a connection to itself, so it never waits behind decisions.
pub(super) async fn run(redis: &Redis, target: Target) {
    let link = Link::new(redis.timeout);
    tokio::join!(link.keep(target), watch(redis, &link));
}

async fn watch(redis: &Redis, link: &Link) {
    let script = Script::new(WRITE, "{}".into());
    let mut ticks = interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut failures, mut successes) = (0_u32, 0_u32);
    let mut checked_eviction = false;
    loop {
        ticks.tick().await;
        match probe(redis, link, &script).await {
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

/// Writes to every shard.
async fn probe(redis: &Redis, link: &Link, script: &Script) -> Result<(), StoreError> {
    let replies = link.call(async |connection| {
        let keys = connection.key_on_each_shard(&format!("{}:probe", redis.namespace));
        let writes = keys.into_iter().map(|key| script.run(connection, vec![key], Vec::new()));
        try_join_all(writes).await
    });
    for reply in replies.await?.into_iter().flatten() {
        redis.clock.set(reply?.now);
    }
    Ok(())
}

async fn warn_if_evicting(redis: &Redis, link: &Link) {
    let policy = within(redis.timeout, async { link.connection().await?.eviction_policy().await });
    // A server that keeps its settings to itself works all the same.
    if let Ok(Some(policy)) = policy.await {
        redis.reporter.emit(&Event::StoreEvicts { policy });
    }
}
