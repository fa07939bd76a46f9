//! Support's operations. They never use the outage mode, since whoever runs them must know when
//! they have not reached the shared store.

use std::time::Duration;

use super::Counter;
use crate::{
    Event, Key, LockRecord, Source, StoreError,
    answer::Answer,
    clock::{millis, system_time},
    rate::LONGEST,
    rules::{Locks, Op},
    store::Store,
};

impl Counter {
    pub async fn show(&self, key: &Key) -> Result<Answer, StoreError> {
        self.insist(self.store(self.terms), key, Op::Show).await
    }

    pub async fn unlock(&self, key: &Key) -> Result<(), StoreError> {
        for store in &self.stores {
            self.insist(store, key, Op::Unlock).await?;
        }
        let (policy, subject) = (self.policy.name().into(), key.to_string());
        self.shared.reporter.emit(&Event::Unlocked { policy, subject });
        Ok(())
    }

    pub async fn block(&self, key: &Key, length: Duration) -> Result<(), StoreError> {
        let length = millis(length.min(LONGEST)).max(1);
        for store in &self.stores {
            self.insist(store, key, Op::Block(length)).await?;
        }
        self.report.locked(key, 0, system_time(self.shared.clock.now().millis() + length));
        Ok(())
    }

    pub fn export(&self, key: &Key) -> Option<LockRecord> {
        let (rules, now) = (&self.store(self.terms).rules, self.shared.clock.now().millis());
        let mut locks = Locks::default();
        for store in &self.stores {
            locks.merge(&store.memory.export(key.id()), rules, now);
        }
        let expires = locks.expires(rules);
        (!locks.is_empty()).then(|| LockRecord::new(self.policy.name(), key, locks, expires))
    }

    pub fn import(&self, record: &LockRecord) -> Result<(), StoreError> {
        let (key, now) = (record.key(), self.shared.clock.now());
        for store in &self.stores {
            store.memory.import(key.id(), record.locks(), now)?;
        }
        self.refusals.forget(key.id());
        Ok(())
    }

    async fn insist(&self, store: &Store, key: &Key, op: Op) -> Result<Answer, StoreError> {
        let (id, call) = (key.id(), self.call(op));
        let (reading, source) = match &store.queue {
            Some(queue) if queue.redis.breaker.is_open() => {
                return Err(queue.redis.breaker.last_cause());
            }
            Some(queue) => (store.ask(queue, id, call).await?, Source::Redis),
            None => (store.memory.step(id, call, self.shared.clock.now())?, Source::Local),
        };
        self.refusals.forget(id);
        Ok(self.answer(reading, source))
    }
}
