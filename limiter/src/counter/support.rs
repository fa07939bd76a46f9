//! Support's operations. They never use the outage mode, since whoever runs them must know when
//! they have not reached the shared store.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::Counter;
use crate::{
    Event, Key, LockRecord, StoreError, background,
    rate::LONGEST,
    repair::write_back,
    rules::{Answer, LockChange, Locks, Op, millis, system_time},
    store::Store,
};

impl Counter {
    pub async fn show(&self, key: &Key) -> Result<Answer, StoreError> {
        let call = self.call(Op::Show);
        let store = self.store(call.rate);
        let Some(remote) = &store.remote else {
            let answer = store.memory.decide(key.id(), call, self.shared.clock.now());
            return answer.ok_or(StoreError::MemoryFull);
        };
        remote.redis.breaker.check()?;
        let answer = remote.decisions.call(key.id(), call).await?;
        self.refusals.forget(key.id());
        Ok(answer)
    }

    pub async fn unlock(self: &Arc<Self>, key: &Key) -> Result<(), StoreError> {
        let counter = Arc::clone(self);
        let key = key.clone();
        background::finish(self.thread(), async move {
            counter.change_locks(&key, LockChange::Unlock).await?;
            let policy = counter.policy.name().into();
            counter.shared.reporter.emit(&Event::Unlocked { policy, subject: key.to_string() });
            Ok(())
        })
        .await
    }

    pub async fn block(self: &Arc<Self>, key: &Key, length: Duration) -> Result<(), StoreError> {
        let counter = Arc::clone(self);
        let key = key.clone();
        let length = millis(length.min(LONGEST)).max(1);
        background::finish(self.thread(), async move {
            let result = counter.change_locks(&key, LockChange::Block(length)).await;
            // Whatever else went wrong, the block holds in this process if there was room for it.
            let now = counter.shared.clock.now().millis();
            if result.is_ok() || counter.locks_of(&key).running(now).is_some() {
                counter.report.locked(&key, 0, system_time(now + length));
            }
            result
        })
        .await
    }

    /// Makes the change for every algorithm, so that it holds at any rate.
    async fn change_locks(&self, key: &Key, change: LockChange) -> Result<(), StoreError> {
        let changes = self.stores.iter().map(|store| self.change_locks_in(store, key, &change));
        let results = join_all(changes).await;
        self.refusals.forget(key.id());
        results.into_iter().collect()
    }

    async fn change_locks_in(
        &self,
        store: &Arc<Store>,
        key: &Key,
        change: &LockChange,
    ) -> Result<(), StoreError> {
        let change_memory = || store.memory.change_locks(key.id(), change, self.shared.clock.now());
        let Some(redis) = &self.shared.redis else { return change_memory() };
        let change_redis = change_in_redis(Arc::clone(store), key.clone(), change.clone());
        let result = match redis.breaker.check() {
            Ok(()) => redis.on_own_thread(change_redis).await,
            Err(cause) => Err(cause),
        };
        // A block that missed Redis is written back later. An unlock is not: it would also cancel the
        // locks that other instances started before it, which support has not seen.
        if result.is_err() && *change != LockChange::Unlock {
            let _ = change_memory();
        }
        result
    }

    pub fn export(&self, key: &Key) -> Option<LockRecord> {
        let locks = self.locks_of(key);
        let expires = locks.expires(&self.rules);
        (!locks.is_empty()).then(|| LockRecord::new(self.policy.name(), key, locks, expires))
    }

    pub fn import(&self, record: &LockRecord) -> Result<(), StoreError> {
        let key = record.key();
        let change = LockChange::Import(record.locks().clone());
        for store in &self.stores {
            store.memory.change_locks(key.id(), &change, self.shared.clock.now())?;
        }
        self.refusals.forget(key.id());
        Ok(())
    }

    fn locks_of(&self, key: &Key) -> Locks {
        let now = self.shared.clock.now().millis();
        let mut locks = Locks::default();
        for store in &self.stores {
            locks.merge(&store.memory.locks(key.id()), &self.rules, now);
        }
        locks
    }
}

async fn change_in_redis(
    store: Arc<Store>,
    key: Key,
    change: LockChange,
) -> Result<(), StoreError> {
    write_back(&store, key.id(), Some(&change)).await?;
    // What the caller spends next must be dated after an unlock, and dates are in milliseconds.
    sleep(Duration::from_millis(1)).await;
    Ok(())
}
