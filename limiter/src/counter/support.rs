//! Support's operations. They never use the outage mode, since whoever runs them must know when
//! they have not reached the shared store.

use std::{sync::Arc, time::Duration};

use super::{Counter, Remote};
use crate::{
    Key, LockRecord, Rate, StoreError,
    background::run_on,
    duration::LONGEST,
    rules::{Answer, Call, LockChange, Op, millis},
};

impl Counter {
    /// This only reads the record. A peek would also correct a window that seems to begin in the future.
    /// That is how a running window looks to support's settings, if those have a shorter one than the servers'.
    pub async fn show(&self, key: &Key, rate: Rate) -> Result<Answer, StoreError> {
        if rate == Rate::NOT_INCLUDED {
            return Ok(self.not_included());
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

    /// Makes the change, and reports it.
    pub async fn change_locks(
        self: &Arc<Self>,
        key: &Key,
        change: LockChange,
    ) -> Result<(), StoreError> {
        let counter = Arc::clone(self);
        let key = key.clone();
        let work = async move {
            let result = match &counter.remote {
                Some(remote) => change_in_the_store(remote, &key, change.clone()).await,
                None => counter.change_in_memory(&key, &change),
            };
            // A block that missed the store is made in memory, and written back later. An unlock is not,
            // since it would also cancel other instances' locks, which support has not seen.
            let holds_here = || counter.change_in_memory(&key, &change).is_ok();
            match change {
                LockChange::Block(length) if result.is_ok() || holds_here() => {
                    counter.report.locked(&key, 0, counter.clock.now().millis() + length);
                }
                LockChange::Unlock if result.is_ok() => counter.report.unlocked(&key),
                _ => {}
            }
            counter.refusals.forget(key.id());
            result
        };
        self.background().finish(work).await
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
