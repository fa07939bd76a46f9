use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::{
    ConfigError, Guard, Key, Ladder, LockRecord, Policy, Quota, ServerInfo, Store, StoreError,
    counter::Counter,
    rules::LockChange,
    shared::{Backend, Shared},
};

/// The stores, shared by any number of policies. Cheap to clone.
///
/// Its background work ends when it and all its quotas and guards are dropped.
#[derive(Clone)]
pub struct Limiter {
    pub(crate) shared: Arc<Shared>,
    pub(crate) counters: Arc<Mutex<HashMap<String, Weak<Counter>>>>,
}

/// The state of a limiter's stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// There is no such shared store, by choice.
    Memory,
    /// Decisions go to their store.
    Up,
    /// A breaker is open: that store's policies are in their outage mode, on Cluster for the keys of one shard.
    Down,
}

impl Limiter {
    /// A limit on how often something is done. Fails if the policy's name is bad, or is that of a
    /// quota or guard which has not been dropped, or if the limiter lacks the store that it names.
    pub fn quota(&self, policy: Policy) -> Result<Quota, ConfigError> {
        self.add(policy, None).map(Quota)
    }

    /// A limit on how often something fails. Fails as [`quota`](Self::quota) does, and for a rate
    /// that is neither a fixed window nor on the calendar.
    pub fn guard(&self, policy: Policy, ladder: Ladder) -> Result<Guard, ConfigError> {
        let counter = self.add(policy, Some(&ladder))?;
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

    /// Waits until Redis can decide for every quota and guard that has been made, or is found to be down.
    /// Call it before serving.
    ///
    /// It is quick, except on the first start after an upgrade from `a818d07` or earlier, when the stored
    /// counts are moved to today's format. Without this wait, that starts with a policy's first call, and
    /// calls use their outage mode if it takes longer than the timeout.
    pub async fn ready(&self) {
        let counters: Vec<_> = self.counters.lock().values().filter_map(Weak::upgrade).collect();
        join_all(counters.iter().map(|counter| counter.ready())).await;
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

    /// What this process knows of the key's locks under the policy of that name, if anything. It
    /// asks nobody. Call it after a new lock, a block or an unlock, and store the record.
    pub fn export(&self, policy: &str, key: &Key) -> Option<LockRecord> {
        self.counter(policy)?.export(key)
    }

    /// Takes in a record that any process exported. It holds here at once, in every outage mode,
    /// and is passed on to Redis as soon as that is up. A record of a policy that this limiter does
    /// not have is ignored.
    ///
    /// Fails only if memory is full: beside its [other keys](crate::Builder::max_local_keys), a
    /// policy has room for ten times as many with locks.
    pub fn import(&self, record: &LockRecord) -> Result<(), StoreError> {
        let Some(counter) = self.counter(record.policy()) else { return Ok(()) };
        counter.change_in_memory(&record.key(), &LockChange::Import(record.locks.clone()))
    }

    /// Waits up to `longest` for the settlements, releases and write-backs that are under way, and then
    /// [flushes the events](Self::flush_events). Call it when the process has stopped taking requests.
    ///
    /// It fails if the time runs out, or if a store is down, which it does not wait out. That store may then
    /// lack something that this process has counted. A charge that is still held is not waited for.
    pub async fn flush(&self, longest: Duration) -> Result<(), StoreError> {
        let wait = async {
            self.shared.background.wait_until_idle().await;
            let write_backs = self.shared.backends().map(|backend| backend.write_backs.wait());
            join_all(write_backs).await.into_iter().collect()
        };
        let result = timeout(longest, wait).await;
        self.flush_events();
        result.unwrap_or(Err(StoreError::Timeout(longest)))
    }

    /// Reports now the events that are being held back to be coalesced.
    pub fn flush_events(&self) {
        self.shared.reporter.flush();
    }

    fn counter(&self, policy: &str) -> Option<Arc<Counter>> {
        self.counters.lock().get(policy)?.upgrade()
    }

    fn add(&self, policy: Policy, ladder: Option<&Ladder>) -> Result<Arc<Counter>, ConfigError> {
        let mut counters = self.counters.lock();
        counters.retain(|_, counter| counter.strong_count() > 0);
        if counters.contains_key(policy.name()) {
            return Err(ConfigError::DuplicatePolicy(policy.name().into()));
        }
        let counter = Arc::new(Counter::new(policy, ladder, Arc::clone(&self.shared))?);
        counters.insert(counter.policy.name().into(), Arc::downgrade(&counter));
        Ok(counter)
    }
}

fn health<'a>(backends: impl Iterator<Item = &'a Backend>) -> Health {
    match backends.map(Backend::is_down).max() {
        None => Health::Memory,
        Some(false) => Health::Up,
        Some(true) => Health::Down,
    }
}

/// A derived `Debug` would put every key in memory into the log of whoever prints a limiter.
impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("health", &self.health()).finish_non_exhaustive()
    }
}
