use std::{num::NonZeroU32, sync::Arc, time::Duration};

use tokio::runtime::Handle;
use tokio_util::sync::DropGuard;

use crate::{
    Policy, Store,
    background::Background,
    clock::Clock,
    lock_log::LockLog,
    redis::Redis,
    report::Reporter,
    rules::{Answer, Rules},
    store::{OnReply, Records, SharedStore},
    write_back::WriteBacks,
};

/// What all the policies of one limiter have in common. Its background work ends with it.
#[derive(Debug)]
pub(crate) struct Shared {
    pub redis: Option<(Arc<Redis>, Backend)>,
    pub database: Option<Backend>,
    /// There is one if there is a database.
    pub lock_log: Option<Arc<LockLog>>,
    pub background: Background,
    /// The clock of the policies that count in memory.
    pub own_clock: Arc<Clock>,
    pub reporter: Arc<Reporter>,
    pub max_local_keys: usize,
    pub instances: Option<NonZeroU32>,
    /// How long the hold of work in flight lasts in the store, unless it is renewed.
    pub hold_jobs_for: Duration,
    /// Its token ends the background work.
    pub stop: DropGuard,
}

impl Shared {
    /// `None` for memory, and for a store that the limiter was not given.
    pub fn backend(&self, store: Store) -> Option<&Backend> {
        match store {
            Store::Redis => self.redis.as_ref().map(|(_, backend)| backend),
            Store::Database => self.database.as_ref(),
            Store::Memory => None,
        }
    }

    pub fn backends(&self) -> impl Iterator<Item = &Backend> {
        Store::ALL.into_iter().filter_map(|store| self.backend(store))
    }

    pub fn has(&self, store: Store) -> bool {
        store == Store::Memory || self.backend(store).is_some()
    }

    /// The policy's records in its store. Whatever older keys Redis has of that policy are moved to them.
    pub fn open(
        &self,
        backend: &Backend,
        policy: &Policy,
        rules: &Rules,
        on_reply: OnReply,
    ) -> Box<dyn Records> {
        let open = |on_reply| Arc::clone(&backend.store).open(policy, rules, on_reply);
        let Some((redis, _)) = &self.redis else { return open(on_reply) };
        // The migration's calls are not this process's own, so their replies must not reach its copies.
        let ignore_the_reply: OnReply = Box::new(|_, _, reply| Answer::allowed(0, reply.now));
        redis.with_a_migration(policy, rules, open(on_reply), open(ignore_the_reply))
    }
}

/// A shared store, and the work that runs for it.
#[derive(Debug)]
pub(crate) struct Backend {
    pub store: Arc<dyn SharedStore>,
    pub clock: Arc<Clock>,
    pub write_backs: Arc<WriteBacks>,
    /// The limiter's own thread for this store.
    pub thread: Handle,
}

impl Backend {
    pub fn start(
        store: Arc<dyn SharedStore>,
        clock: Arc<Clock>,
        thread: Handle,
        reporter: &Arc<Reporter>,
    ) -> Self {
        let write_backs = Arc::new(WriteBacks::new(Arc::clone(&store), Arc::clone(reporter)));
        thread.spawn(Arc::clone(&write_backs).run());
        Self { store, clock, write_backs, thread }
    }

    pub fn is_down(&self) -> bool {
        self.store.shards().iter().any(|shard| shard.breaker.is_open())
    }
}
