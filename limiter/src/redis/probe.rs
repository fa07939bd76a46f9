//! Finds out whether a shard can make decisions. `PING` would not do: a full or read-only Redis
//! answers it, and so does one whose ACL lacks a command. The probe also notices when the shard has
//! lost its data behind a connection that stayed open, as after `FLUSHALL`.

use std::{ptr, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::Bytes;
use fred::util::redis_keyslot;
use futures_util::future::try_join;
use tokio::time::{MissedTickBehavior, interval};

use super::{
    Redis, ServerInfo, Shard,
    errors::{self, CallError},
    link::Link,
    script::Script,
};
use crate::{Event, StoreError};

const LUA: &str = include_str!("probe.lua");
const PERIOD: Duration = Duration::from_millis(250);
const FAILURES_TO_OPEN: u32 = 3;
const SUCCESSES_TO_CLOSE: u32 = 2;

/// How many names to try for the probe's key. One of them then falls on any shard, even one with a single slot.
const KEY_NAMES: u32 = 1 << 18;

/// Probes the shard for ever, and moves its breaker.
pub(super) async fn watch(redis: &Redis, shard: &Shard) {
    let mut probe = Probe::new(redis, shard);
    let mut ticks = interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut failures = 0_u32;
    let mut successes = 0_u32;
    loop {
        ticks.tick().await;
        let needs_load = successes == 0;
        match probe.run(&shard.probe_link, needs_load).await {
            Ok(server) => {
                failures = 0;
                successes = successes.saturating_add(1);
                if let Some(policy) = server.evicts {
                    redis
                        .warn_of_eviction
                        .call_once(|| redis.reporter.emit(&Event::StoreEvicts { policy }));
                }
                shard.signs_of_life.fetch_add(1, Relaxed);
                if shard.breaker.is_open() && successes >= SUCCESSES_TO_CLOSE {
                    // Nothing has used that connection during the outage; it may be dead.
                    shard.link.renew();
                    shard.breaker.close();
                }
            }
            Err(cause) => {
                failures = failures.saturating_add(1);
                successes = 0;
                redis.reporter.store_failed(cause.clone());
                if !shard.breaker.is_open() && failures >= FAILURES_TO_OPEN {
                    shard.breaker.open(cause.clone());
                    let name = shard.name.lock().clone();
                    shard.outage_report.begin(&redis.reporter, name, cause);
                }
            }
        }
    }
}

/// The name of the probe's key. It is not just `probe`, since older releases keep deleting a key of that name.
fn key(redis: &Redis, number: u32) -> Bytes {
    let name = format!("{}:probe-marker", redis.keys.namespace);
    if number == 0 { name.into() } else { format!("{name}:{number}").into() }
}

pub(super) struct Probe<'a> {
    redis: &'a Redis,
    shard: &'a Shard,
    script: Script,
    key_number: u32,
    /// The value that the key had last time. It changes only if the shard loses its data.
    marker: Option<Bytes>,
}

impl<'a> Probe<'a> {
    pub fn new(redis: &'a Redis, shard: &'a Shard) -> Self {
        Self { redis, shard, script: Script::new(LUA, &()), key_number: 0, marker: None }
    }

    /// Writes to the shard, and returns what its server says of itself. With `load`, it also tries the
    /// command that loads a script.
    pub async fn run(&mut self, link: &Link, load: bool) -> Result<ServerInfo, StoreError> {
        // With no slots, the shard has no keys to put into their outage mode.
        let Some((key, slot)) = self.key_on_the_shard() else { return Ok(ServerInfo::default()) };
        let Self { redis, script, .. } = &*self;
        let probe = link.call(async |connection| {
            let keys = [(&key, &())];
            let load = async { if load { script.load(connection, &keys).await } else { Ok(()) } };
            let ((), mut replies) =
                try_join(load, script.run(redis, connection, slot, false, &keys)).await?;
            let marker = match replies.remove(0) {
                Ok(reply) => Ok(reply.stored.value),
                Err(CallError::Redirect(redirect)) => Err(redirect),
                // The key is the probe's own, so a fault of the key is one of the server.
                Err(CallError::Failed(StoreError::BadKey(why))) => {
                    return Err(errors::from_reply(&why));
                }
                Err(CallError::Failed(error)) => return Err(error),
            };
            Ok((marker, connection.server.clone()))
        });
        let (marker, server) = probe.await?;

        match marker {
            Ok(marker) => {
                if self.marker.replace(marker.clone()).is_some_and(|last| last != marker) {
                    self.shard.link.begin_an_epoch();
                }
            }
            // A redirect is no fault, since decisions follow it. The next probe tries another slot.
            Err(redirect) => {
                self.redis.shards.learn_from(&redirect);
                self.take_the_next_key();
            }
        }
        Ok(server)
    }

    fn key_on_the_shard(&mut self) -> Option<(Bytes, u16)> {
        for _ in (0..KEY_NAMES).take_while(|_| self.shard.has_slots()) {
            let key = key(self.redis, self.key_number);
            let slot = self.redis.shards.slot(|| redis_keyslot(&key));
            if ptr::eq(&*self.redis.shards.of_slot(slot), self.shard) {
                return Some((key, slot));
            }
            self.take_the_next_key();
        }
        None
    }

    fn take_the_next_key(&mut self) {
        self.key_number = (self.key_number + 1) % KEY_NAMES;
        self.marker = None;
    }
}
