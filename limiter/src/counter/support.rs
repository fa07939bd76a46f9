//! Support's operations. They never use the outage mode, since whoever runs them must know when
//! they have not reached the shared store.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::Counter;
use crate::{
    Key, LockRecord, Rate, StoreError,
    duration::LONGEST,
    redis::Redis,
    rules::{Answer, Call, LockChange, Locks, Op, millis},
    write_back::write_back,
};

impl Counter {
    pub async fn show(&self, key: &Key, rate: Rate) -> Result<Answer, StoreError> {
        if rate == Rate::NOT_INCLUDED {
            return Ok(self.not_included());
        }
        let call = Call { op: Op::Show, rate };
        let store = self.store(call.rate);
        let Some(remote) = &store.remote else {
            let answer = store.memory.decide(key.id(), call, self.shared.clock.now());
            return answer.ok_or(StoreError::MemoryFull);
        };
        let mut route = remote.decisions.route(key.id());
        let answer = self.ask_redis(remote, &mut route, key, call).await?;
        self.refusals.forget(key.id());
        Ok(answer)
    }

    pub async fn block(self: &Arc<Self>, key: &Key, length: Duration) -> Result<(), StoreError> {
        self.change_locks(key, LockChange::Block(millis(length.min(LONGEST)).max(1))).await
    }

    /// Makes the change for every algorithm, so that it holds at any rate, and reports it.
    pub async fn change_locks(
        self: &Arc<Self>,
        key: &Key,
        change: LockChange,
    ) -> Result<(), StoreError> {
        let counter = Arc::clone(self);
        let key = key.clone();
        let work = async move {
            let result = match &counter.shared.redis {
                Some(redis) => counter.change_in_redis(redis, &key, change.clone()).await,
                None => counter.change_in_memory(&key, &change),
            };
            // A block that missed Redis is made in memory, and written back later. An unlock is not,
            // since it would also cancel other instances' locks, which support has not seen.
            let holds_here = || counter.change_in_memory(&key, &change).is_ok();
            match change {
                LockChange::Block(length) if result.is_ok() || holds_here() => {
                    counter.report.locked(&key, 0, counter.shared.clock.now().millis() + length);
                }
                LockChange::Unlock if result.is_ok() => counter.report.unlocked(&key),
                _ => {}
            }
            counter.refusals.forget(key.id());
            result
        };
        self.background().finish(work).await
    }

    async fn change_in_redis(
        &self,
        redis: &Redis,
        key: &Key,
        change: LockChange,
    ) -> Result<(), StoreError> {
        let stores = self.stores.clone();
        let id = key.id.clone();
        let work = async move {
            // The stores' keys can be on different shards, and one that is down must not stop the other.
            let changes = stores.iter().map(|store| write_back(store, &id, Some(&change)));
            join_all(changes).await.into_iter().collect::<Result<(), _>>()?;
            // What the caller spends next must be dated after an unlock, and dates are in milliseconds.
            sleep(Duration::from_millis(1)).await;
            Ok(())
        };
        redis.on_own_thread(work).await
    }

    pub fn change_in_memory(&self, key: &Key, change: &LockChange) -> Result<(), StoreError> {
        for store in &self.stores {
            store.memory.change_locks(key.id(), change, self.shared.clock.now())?;
        }
        self.refusals.forget(key.id());
        Ok(())
    }

    pub fn export(&self, key: &Key) -> Option<LockRecord> {
        let now = self.shared.clock.now().millis();
        let mut locks = Locks::default();
        for store in &self.stores {
            locks.merge(&store.memory.locks(key.id()), &self.rules, now);
        }
        let expires = locks.expires(&self.rules);
        (!locks.is_empty()).then(|| LockRecord::new(self.policy.name(), key, locks, expires))
    }
}
