//! Moves a policy's Redis keys to where its records belong today. Those are the keys in the formats of
//! earlier releases. If the policy counts in the database, they are also its keys in today's format.
//!
//! When a policy is first used, each shard is scanned for such *old keys*. Each is added to the policy's
//! record, and then deleted. If the record already has one of the old key's windows, the key is not added
//! again. So the work can be cut off at any point, and several processes can do it at once.
//!
//! For a policy in Redis, a key on each shard then says that the shard is done. For one in the database,
//! every process scans, since a process that has not been restarted yet may still count in Redis.

mod mover;
mod old_formats;
mod records;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use fred::prelude::Value;
use futures_util::future::join_all;
use tokio::time::sleep;

use self::mover::{Mover, OldKeys};
pub(super) use self::records::MigratingRecords;
use super::{PerShard, Redis, Shard, records::FORMAT};
use crate::{
    Event, Policy, Store, StoreError, StoreErrorKind,
    background::run_on,
    rules::Rules,
    store::{Records, within},
};

const KEYS_IN_A_SCAN: &str = "1000";
const LOOK_EVERY: Duration = Duration::from_millis(5);
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// After this many failures in a row, calls stop waiting for a scan, and use their outage mode. The scan
/// is still tried.
const MOST_FAILURES_TO_WAIT_FOR: u32 = 60;
/// The pause before another pass, if some keys could not be moved. It doubles each time, up to an hour.
const RETRY_THE_REST_AFTER: Duration = Duration::from_secs(5);
/// A year, in seconds. After that the shard is scanned once more, and nothing is found.
const REMEMBER_FOR: &str = "31536000";

/// The migration of one policy.
pub(super) struct Migration {
    redis: Arc<Redis>,
    policy: Policy,
    mover: Mover,
    /// A shard's scan starts when the shard is first looked up here.
    scans: PerShard<Arc<Scan>>,
    all_are_scanned: AtomicBool,
}

#[derive(Default)]
struct Scan {
    /// Whether its first pass is over, so that calls need not wait. Later passes retry the keys that it left.
    is_finished: AtomicBool,
    /// How often in a row it has failed, while the shard was not down.
    failures: AtomicU32,
}

impl Migration {
    pub fn new(
        redis: &Arc<Redis>,
        policy: &Policy,
        rules: &Rules,
        destination: Box<dyn Records>,
    ) -> Arc<Self> {
        Arc::new(Self {
            redis: Arc::clone(redis),
            policy: policy.clone(),
            mover: Mover::new(redis, policy, rules, destination),
            scans: PerShard::new(),
            all_are_scanned: AtomicBool::new(false),
        })
    }

    pub fn is_finished(&self) -> bool {
        self.all_are_scanned.load(Relaxed)
    }

    /// Waits until the key's shard has been scanned, for no longer than a call may take. Until then a
    /// call would start a new count beside the old one.
    pub async fn wait_for(self: &Arc<Self>, id: &str) -> Result<(), StoreError> {
        let shards = &self.redis.shards;
        if self.is_finished()
            || (shards.has_a_layout.initialized() && self.is_scanned(&self.shard_of(id)))
        {
            return Ok(());
        }
        let (this, id) = (Arc::clone(self), id.to_owned());
        let wait = async move {
            let shards = &this.redis.shards;
            shards.wait_for_a_layout().await?;
            this.start_on_every_shard();
            within(shards.timeout, this.wait_for_the_scan_of(&this.shard_of(&id))).await
        };
        run_on(&self.redis.thread, wait).await
    }

    /// Waits until every shard has been scanned, or is down.
    pub async fn wait_for_all(self: &Arc<Self>) {
        let this = Arc::clone(self);
        let wait = async move {
            this.redis.shards.has_a_layout.wait().await;
            let shards = this.redis.shards.with_slots();
            join_all(shards.iter().map(|shard| this.wait_for_the_scan_of(shard))).await;
            Ok(())
        };
        let _ = run_on(&self.redis.thread, wait).await;
    }

    /// The shard that has, or would have, this id's key in today's format.
    fn shard_of(&self, id: &str) -> Arc<Shard> {
        self.redis.shard_of(&format!("{FORMAT}:{}", self.policy.name()), id)
    }

    async fn wait_for_the_scan_of(self: &Arc<Self>, shard: &Arc<Shard>) -> Result<(), StoreError> {
        while !self.is_scanned(shard) {
            shard.status.breaker.check()?;
            shard.link.connection().await?;
            if self.scan_of(shard).failures.load(Relaxed) > MOST_FAILURES_TO_WAIT_FOR {
                return Err(StoreErrorKind::NotReady.error("old Redis keys keep failing to move"));
            }
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    /// Starts the scan of each shard that has none yet, and notes whether all are finished. A shard that is
    /// added after that needs no scan, since its keys come from the others.
    fn start_on_every_shard(self: &Arc<Self>) {
        let shards = self.redis.shards.with_slots();
        let scans: Vec<_> = shards.iter().map(|shard| self.scan_of(shard)).collect();
        let all_are_finished = scans.iter().all(|scan| scan.is_finished.load(Relaxed));
        self.all_are_scanned.fetch_or(all_are_finished, Relaxed);
    }

    fn is_scanned(self: &Arc<Self>, shard: &Arc<Shard>) -> bool {
        self.scan_of(shard).is_finished.load(Relaxed)
    }

    /// Starts the shard's scan, if this is the first time that anybody asks.
    fn scan_of(self: &Arc<Self>, shard: &Arc<Shard>) -> Arc<Scan> {
        let start = || {
            let scan = Arc::default();
            let work = Box::pin(Arc::clone(self).run(Arc::clone(shard), Arc::clone(&scan)));
            self.redis.thread.spawn(shard.retired.clone().run_until_cancelled_owned(work));
            scan
        };
        Arc::clone(&self.scans.get_or_insert(shard, start))
    }

    async fn run(self: Arc<Self>, shard: Arc<Shard>, scan: Arc<Scan>) {
        let mut pause = RETRY_THE_REST_AFTER;
        loop {
            let is_done = match self.pass(&shard).await {
                Ok(is_done) => is_done,
                // Redis has no `SCAN`, or the ACL forbids it. Limits go on, without the old counts.
                Err(cause @ StoreError::Refused(_)) if is_permanent(&cause) => {
                    let event = Event::MigrationFailed { cause };
                    self.redis.warn_of_no_scan.call_once(|| self.redis.reporter.emit(&event));
                    true
                }
                Err(_) => {
                    let failures = scan.failures.load(Relaxed).saturating_add(1);
                    let is_down = shard.status.breaker.is_open();
                    scan.failures.store(if is_down { 0 } else { failures }, Relaxed);
                    sleep(RETRY_AFTER).await;
                    continue;
                }
            };
            scan.is_finished.store(true, Relaxed);
            self.start_on_every_shard();
            if is_done {
                return;
            }
            sleep(pause).await;
            pause = Duration::from_hours(1).min(2 * pause);
        }
    }

    /// Scans the shard once, unless it is done. Returns whether no old key is left on it.
    async fn pass(&self, shard: &Arc<Shard>) -> Result<bool, StoreError> {
        shard.status.breaker.check()?;
        let (namespace, policy) = (&self.redis.keys.namespace, self.policy.name());
        // A process with other buckets looks for other keys, so its work is no use to this one.
        let buckets =
            self.redis.keys.prefixes().iter().filter(|prefix| prefix.contains('{')).count();
        let name = |number| format!("{namespace}:migrated:{policy}:{buckets}:{number}");
        let Some(done_key) = self.redis.shards.find_a_key_on(shard, 0, name).map(name) else {
            return Ok(true);
        };
        let send = async |command, arguments: &[&str]| {
            shard
                .link
                .call(async |connection| connection.send::<Value>(command, arguments).await)
                .await
        };
        let needs_one_scan = !is_in_the_database(&self.policy);
        if needs_one_scan && send("GET", &[&done_key]).await.is_ok_and(|value| !value.is_null()) {
            return Ok(true);
        }

        // This matches the name of every old format, such as `w1`, and if need be `r2`.
        let formats = if needs_one_scan { "[rwgpf]1" } else { "[rwgpf][12]" };
        let pattern = format!("{namespace}:*{formats}:{policy}:*");
        let (mut cursor, mut is_done) = (String::from("0"), true);
        let mut moved = 0;
        loop {
            let page = send("SCAN", &[&cursor, "MATCH", &pattern, "COUNT", KEYS_IN_A_SCAN]).await?;
            let names: Vec<String>;
            (cursor, names) = page.convert().map_err(|_| StoreErrorKind::Protocol.error(""))?;
            let keys = names.iter().filter_map(|name| self.mover.format_and_id(name));
            for result in join_all(keys.map(|(keys, id)| self.try_to_move(keys, id, shard))).await {
                let is_moved = result?;
                is_done &= is_moved;
                moved += usize::from(is_moved);
            }
            if cursor == "0" {
                break;
            }
        }
        if moved > 0 {
            tracing::info!(policy, moved, "old Redis keys were moved");
        }
        if is_done && needs_one_scan {
            // If this fails, the next process to start only scans again.
            let _ = send("SET", &[&done_key, "1", "EX", REMEMBER_FOR]).await;
        }
        Ok(is_done)
    }

    /// Returns whether the key is dealt with. Fails only on a passing fault of the `scanned` shard or of
    /// the database, so that neither one bad key nor another shard holds up the shard's other keys.
    async fn try_to_move(
        &self,
        keys: &OldKeys,
        id: &str,
        scanned: &Arc<Shard>,
    ) -> Result<bool, StoreError> {
        match self.mover.move_key(keys, id).await {
            // A value that no release wrote is left where it is.
            Ok(()) | Err(StoreError::BadKey(_)) => Ok(true),
            Err(error) if is_permanent(&error) || !Arc::ptr_eq(&self.shard_of(id), scanned) => {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }
}

fn is_in_the_database(policy: &Policy) -> bool {
    policy.store() == Some(Store::Database)
}

fn is_permanent(error: &StoreError) -> bool {
    matches!(error.kind(), StoreErrorKind::Permission | StoreErrorKind::Other)
}
