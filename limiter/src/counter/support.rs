//! Support's operations, and the recording of locks. These never use the outage mode, since whoever runs
//! them must know when other processes will not hear of them.

use std::{sync::Arc, time::Duration};

use super::{Counter, Remote};
use crate::{
    Key, LockRecord, Rate, StoreError,
    background::run_on,
    duration::LONGEST,
    rules::{Answer, Call, LockChange, Op, millis},
};

impl Counter {
    /// This reads the record and never writes it. A peek can write: if support's policy has a shorter window
    /// than the servers', their running window can seem to begin in the future, and a peek would redate it.
    pub async fn show(&self, key: &Key, rate: Rate) -> Result<Answer, StoreError> {
        if rate == Rate::NOT_INCLUDED {
            return Ok(self.not_included());
        }
        if let Some(wait) = self.wait_for_the_recorded_locks() {
            wait.await;
        }
        if let Some(mark) = key.mark {
            return Ok(self.answer_by_the_mark(key, mark));
        }
        let peek = Call::new(Op::Peek(1), rate);
        let Some(remote) = &self.remote else {
            return Ok(self.decide_without_the_store(key, &peek, false));
        };
        remote.catch_up(key).await?;
        let reply = remote.records.in_store.read(key.id()).await?;
        self.refusals.forget(key.id());
        Ok(self.copies.apply_reply(key.id(), &peek.at(|| reply.now), reply))
    }

    pub async fn block(self: &Arc<Self>, key: &Key, length: Duration) -> Result<(), StoreError> {
        self.change_locks(key, LockChange::Block(millis(length.min(LONGEST)).max(1))).await
    }

    /// Makes the change, reports it and records it. It is finished even if its future is dropped.
    pub async fn change_locks(
        self: &Arc<Self>,
        key: &Key,
        change: LockChange,
    ) -> Result<(), StoreError> {
        let (counter, key) = (Arc::clone(self), key.clone());
        self.background().finish(async move { counter.make_a_change(&key, &change).await }).await
    }

    async fn make_a_change(&self, key: &Key, change: &LockChange) -> Result<(), StoreError> {
        // A change that misses the store is made in memory, and written back later. An unlock cancels
        // every earlier lock on every process. So it is made that way only if the lock log has just told
        // this process of those locks, and can tell the others of the unlock.
        let log = self.shared.lock_log.as_ref();
        if let (LockChange::Reset, Some(log)) = (change, log) {
            // A reset keeps only the blocks that this process knows of. So it fails if it cannot read them all.
            log.sync().await?;
        }
        let can_do_without_the_store = match (change, log) {
            (LockChange::Unlock, Some(log)) => log.sync().await.is_ok(),
            (LockChange::Unlock | LockChange::Reset, None) => false,
            _ => true,
        };
        let in_the_store = match &self.remote {
            Some(remote) => change_in_the_store(remote, key, change.clone()).await,
            None => self.change_in_memory(key, change),
        };
        let is_made = in_the_store.is_ok()
            || (can_do_without_the_store && self.change_in_memory(key, change).is_ok());
        self.refusals.forget(key.id());
        if !is_made {
            return in_the_store;
        }

        match change {
            LockChange::Block(length) => {
                self.report.locked(key, 0, self.clock.now().millis() + length)
            }
            LockChange::Reset => self.report.reset(key),
            _ => self.report.unlocked(key),
        }
        // Once it is recorded, every process learns of it, and gives it to the store.
        if log.is_some() { self.record_locks(key, None).await } else { in_the_store }
    }

    /// Appends the key's locks to the lock log, if there is one.
    pub async fn record_locks(&self, key: &Key, target: Option<&Key>) -> Result<(), StoreError> {
        let Some(log) = &self.shared.lock_log else { return Ok(()) };
        match self.export(key) {
            Some(record) => log.append(&record, target).await,
            None => Ok(()),
        }
    }

    pub fn change_in_memory(&self, key: &Key, change: &LockChange) -> Result<(), StoreError> {
        self.copies.change_locks(key.id(), change, self.clock.now())?;
        self.refusals.forget(key.id());
        Ok(())
    }

    pub fn export(&self, key: &Key) -> Option<LockRecord> {
        let mut locks = self.copies.locks(key.id());
        locks.drop_expired(self.rules(), self.clock.now().millis());
        let expires = locks.expires(self.rules());
        (!locks.is_empty()).then(|| LockRecord::new(self.policy.name(), key, locks, expires))
    }
}

async fn change_in_the_store(
    Remote { records, thread }: &Remote,
    key: &Key,
    change: LockChange,
) -> Result<(), StoreError> {
    let (records, id) = (Arc::clone(records), key.id.clone());
    run_on(thread, async move { records.restore(&id, Some(&change)).await.map(drop) }).await
}
