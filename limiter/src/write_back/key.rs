//! The write-back of one key, in three steps:
//!
//! 1. Read the key's record, and compare it with this process's copy.
//! 2. If the store lacks a lock, or has lost a count, give it those with a swap.
//! 3. Send the calls that the store missed.
//!
//! Each step can be repeated, so a write-back can fail at any point, and two can run at once.
//!
//! Suppose that the count was 3 when the store went down. This process then admitted 4 more, and another admitted 2
//! through the store. Step 3 adds the 4, and the count is 9.
//!
//! If the store has lost data, step 2 first restores the 3. A window keeps two totals, of the points spent and the
//! points refunded, and both only grow. So a total that is lower in the store than in the copy shows a loss, and an
//! old copy cannot bring back an estimate that the store has settled.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use futures_util::future::join_all;

use crate::{
    Source, StoreError, StoreErrorKind,
    clock::Clock,
    memory::Copies,
    rules::{Call, LockChange, Record},
    store::{Failure, Records, Reply},
};

/// A swap has to be tried again only if the key's locks have changed since they were read.
const MOST_SWAPS: usize = 8;

/// The missed calls of a key are sent in up to this many turns.
const TURNS: usize = 3;

/// One policy's records in the store, and this process's copies of them.
pub(crate) struct SharedRecords {
    pub in_store: Box<dyn Records>,
    pub copies: Arc<Copies>,
    pub clock: Arc<Clock>,
    /// Set when the policy's quota or guard is dropped.
    pub is_dropped: AtomicBool,
}

impl SharedRecords {
    /// Returns whether the store had to be told anything. What fails is tried again later.
    pub async fn write_back(&self, id: &str) -> Result<bool, StoreError> {
        let result =
            async { Ok(self.restore(id, None).await? | self.send_missed_calls(id).await?) };
        match result.await {
            // A key that holds something foreign cannot be written, and must not hold up the others.
            Err(StoreError::BadKey(_)) => {
                self.copies.give_up(id);
                Ok(false)
            }
            // What the key has unsent is kept. The database asks for it when it has room again.
            Err(StoreError::DatabaseFull) => Ok(false),
            result => {
                if result.is_err() || self.copies.needs_a_write_back(id) {
                    self.copies.retry_later(id);
                }
                result
            }
        }
    }

    /// Gives the store the locks and counts that it lacks, with any `change` on top. Returns whether that
    /// changed its record.
    pub async fn restore(
        &self,
        id: &str,
        mut change: Option<&LockChange>,
    ) -> Result<bool, StoreError> {
        let mut reply = match self.in_store.read(id).await {
            // An unlock or a reset replaces a value that is no record.
            Err(Failure { error: StoreError::BadKey(_), .. })
                if change.is_some_and(LockChange::clears_the_counts) =>
            {
                Reply { found: Record::default(), now: self.clock.now(), source: Source::Local }
            }
            reply => reply?,
        };
        for swaps in 0..MOST_SWAPS {
            let Some(swap) = self.copies.plan_swap(id, &reply, change) else {
                return Ok(swaps > 0);
            };
            reply = self.in_store.swap(id, swap.clone()).await?;
            // This makes the record that was found into the one that the store has now.
            if reply.found.swap(&swap, reply.now) {
                change = None;
            }
        }
        Err(StoreErrorKind::Other.error("the locks of a key keep changing"))
    }

    /// Returns whether there were any.
    async fn send_missed_calls(&self, id: &str) -> Result<bool, StoreError> {
        let send = async |call: &Call| {
            let result = self.in_store.call(id, call).await;
            if result.as_ref().is_err_and(|failure| !failure.may_have_run) {
                self.copies.close_a_try(id, call);
            }
            result
        };
        for turn in 0..TURNS {
            let calls = self.copies.open_the_next_tries(id, self.clock.now());
            if calls.is_empty() {
                return Ok(turn > 0);
            }
            join_all(calls.iter().map(send))
                .await
                .into_iter()
                .try_for_each(|result| result.map(drop))?;
        }
        Ok(true)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_dropped.load(Relaxed) && !self.copies.any_needs_a_write_back()
    }
}

/// A derived `Debug` would print every key.
impl fmt::Debug for SharedRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedRecords").finish_non_exhaustive()
    }
}
