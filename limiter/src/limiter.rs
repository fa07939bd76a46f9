use std::{
    collections::BTreeMap,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::future::{OptionFuture, join, join_all};
use tokio::time::timeout;

use crate::{
    ConfigError, Guard, Key, Ladder, LockRecord, Policy, Quota, ServerInfo, Store, StoreError,
    counter::Counters,
    shared::{Backend, Shared},
};

/// The stores, shared by any number of policies. Cheap to clone.
///
/// Its background work ends when it and all its quotas and guards are dropped.
#[derive(Clone)]
pub struct Limiter {
    pub(crate) shared: Arc<Shared>,
    pub(crate) counters: Counters,
}

/// The state of a limiter's stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// The limiter has no Redis or database to report on.
    Memory,
    /// Decisions go to their store.
    Up,
    /// A breaker is open: that store's policies are in their outage mode. On Cluster, that holds only for
    /// the keys of the shard that is down.
    Down,
}

impl Limiter {
    /// A limit on how often something is done. Fails if the policy's name is bad, or is that of a
    /// quota or guard which has not been dropped, or if the limiter lacks the store that it names.
    pub fn quota(&self, policy: Policy) -> Result<Quota, ConfigError> {
        self.counters.add(policy, None, &self.shared).map(Quota::new)
    }

    /// A limit on how often something fails. Fails as [`quota`](Self::quota) does, and for a rate
    /// that is neither a fixed window nor on the calendar.
    pub fn guard(&self, policy: Policy, ladder: Ladder) -> Result<Guard, ConfigError> {
        let counter = self.counters.add(policy, Some(&ladder), &self.shared)?;
        Ok(Guard { counter, ladder })
    }

    /// The state of all stores together, as of the last probe. It is `Down` if any of them is.
    pub fn health(&self) -> Health {
        health(self.shared.backends())
    }

    /// The state of one store. The database is probed only if a policy counts in it.
    pub fn health_of(&self, store: Store) -> Health {
        health(self.shared.backend(store).into_iter())
    }

    /// Prepares every quota and guard that has been made. Call it before serving.
    ///
    /// It loads the locks that the database has recorded, and fails if they cannot be read. It also moves
    /// any counts that Redis holds in an earlier release's format, or for a policy that now counts in the
    /// database. A Redis that is down is no failure.
    ///
    /// Without this, the same work starts with a policy's first call, which waits for it up to the timeout.
    pub async fn ready(&self) -> Result<(), StoreError> {
        let counters = self.counters.all();
        let locks = self.shared.lock_log.as_ref().map(|log| log.sync_without_a_deadline());
        let counts = join_all(counters.iter().map(|counter| counter.ready()));
        let (loaded, _) = join(OptionFuture::from(locks), counts).await;
        // Without a database there are no locks to load.
        loaded.unwrap_or(Ok(()))
    }

    /// Whether a tenth or more of one store's decisions have used their outage mode for 3 seconds, for any
    /// cause. That can be so while [`health`](Self::health) is `Up`, since a probe tries only a key of its
    /// own. It ends within 3 seconds of the last such decision.
    pub fn is_degraded(&self) -> bool {
        Store::ALL.into_iter().any(|store| self.is_degraded_on(store))
    }

    /// As [`is_degraded`](Self::is_degraded), for this store alone. Memory is never degraded.
    pub fn is_degraded_on(&self, store: Store) -> bool {
        self.shared.reporter.of(store).fallback_rate.is_degraded()
    }

    /// Tries now every command that a decision needs, on every shard, and tells what the server is.
    /// `None` if there is no Redis. It waits for the connection, and then gives Redis the usual timeout.
    pub async fn check(&self) -> Result<Option<ServerInfo>, StoreError> {
        match &self.shared.redis {
            Some((redis, _)) => redis.check().await.map(Some),
            None => Ok(None),
        }
    }

    /// The record of each key that the database has a running lock or block for, under this limiter's
    /// policies. It reads the whole table of locks. Without a database there are none.
    pub async fn locks(&self) -> Result<Vec<LockRecord>, StoreError> {
        self.recorded_locks(None).await
    }

    /// Those of the [`locks`](Self::locks) that began with an attempt on this `target`, such as a guess at
    /// one account's password. [`Attempt::fail_against`](crate::Attempt::fail_against) names the target.
    pub async fn locks_against(&self, target: &Key) -> Result<Vec<LockRecord>, StoreError> {
        self.recorded_locks(Some(target)).await
    }

    async fn recorded_locks(&self, target: Option<&Key>) -> Result<Vec<LockRecord>, StoreError> {
        let Some(log) = &self.shared.lock_log else { return Ok(Vec::new()) };
        log.sync_without_a_deadline().await?;
        let mut by_key = BTreeMap::new();
        for recorded in log.records(target).await? {
            // The lock of an older row may have been lifted since, and the key locked again.
            let (policy, key) = (recorded.policy(), recorded.key());
            if let Some(current) = self.export(policy, &key)
                && current.still_runs_the_lock_of(&recorded, SystemTime::now())
            {
                by_key.insert((policy.to_owned(), key.id), current);
            }
        }
        Ok(by_key.into_values().collect())
    }

    /// What this process knows of the key's locks under the policy of that name, if anything. It
    /// asks nobody. To keep locks in a database that the limiter does not support, call it after a new
    /// lock, a block or an unlock, and store the record.
    pub fn export(&self, policy: &str, key: &Key) -> Option<LockRecord> {
        self.counters.get(policy)?.export(key)
    }

    /// Takes in a record that any process exported. It holds here at once, in every outage mode,
    /// and is passed on to the store as soon as that is up. A record that this process knows already
    /// costs the store nothing. A record of a policy that this limiter does not have is ignored.
    ///
    /// Fails only if memory is full: beside its [other keys](crate::Builder::max_local_keys), a
    /// policy has room for ten times as many with locks.
    pub fn import(&self, record: &LockRecord) -> Result<(), StoreError> {
        self.counters.import(record)
    }

    /// Waits up to `longest` for the settlements, releases, write-backs and records of locks that are under way, and then
    /// [flushes the events](Self::flush_events). Call it when the process has stopped taking requests.
    ///
    /// It fails if the time runs out, or if a store is down, which it does not wait out. That store may then
    /// lack something that this process has counted. A charge that is still held is not waited for.
    pub async fn flush(&self, longest: Duration) -> Result<(), StoreError> {
        let wait = async {
            self.shared.background.wait_until_idle().await;
            let write_backs = self.shared.backends().map(|backend| backend.write_backs.wait());
            let locks = OptionFuture::from(self.shared.lock_log.as_ref().map(|log| log.flush()));
            let (write_backs, locks) = join(join_all(write_backs), locks).await;
            write_backs.into_iter().chain(locks).collect()
        };
        let result = timeout(longest, wait).await;
        self.flush_events();
        result.unwrap_or(Err(StoreError::Timeout(longest)))
    }

    /// [Flushes](Self::flush), closes the connections to the database, and ends the background work. Each of
    /// the first two steps gets up to `longest`. A SQLite database is then whole in its one file. Any later
    /// call uses its outage mode.
    pub async fn shut_down(&self, longest: Duration) -> Result<(), StoreError> {
        let flushed = self.flush(longest).await;
        // If this runs out of time, the connections are dropped with the background work.
        let _ =
            timeout(longest, join_all(self.shared.backends().map(|one| one.store.close()))).await;
        self.shared.stop.token().cancel();
        flushed
    }

    /// Reports now the events that are being held back to be coalesced.
    pub fn flush_events(&self) {
        self.shared.reporter.flush();
    }
}

fn health<'a>(backends: impl Iterator<Item = &'a Backend>) -> Health {
    let mut backends = backends.peekable();
    if backends.peek().is_none() {
        Health::Memory
    } else if backends.any(Backend::is_down) {
        Health::Down
    } else {
        Health::Up
    }
}

/// A derived `Debug` would put every key in memory into the log of whoever prints a limiter.
impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("health", &self.health()).finish_non_exhaustive()
    }
}
