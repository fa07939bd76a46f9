//! Records locks, blocks and unlocks in the database, so that every instance learns of them even if
//! Redis fails or a process restarts. Counts are not stored here.
//!
//! The limiter can import records in any order and any number of times. So each instance simply
//! appends its own records and imports everyone's.

pub mod rows;

use std::{collections::VecDeque, time::Duration};

use limiter::{Key, Limiter, Policy};
use parking_lot::Mutex;
use tokio::{
    sync::Mutex as AsyncMutex,
    time::{MissedTickBehavior, interval},
};

use self::rows::{Entry, PAGE, Row};
use crate::db::{Db, LONGEST_WAIT, within};

const FOLLOW_EVERY: Duration = Duration::from_secs(1);

/// Each poll reads this many of the last imported rows again, to detect that a failover or a
/// restore has lost rows. One row is not enough: a write that is retried after a failover can get
/// its old number again, and would then match although earlier rows were lost. Ten rows are very
/// unlikely to all match by accident.
const ROWS_READ_AGAIN: usize = 10;

/// How many failed writes are kept for a retry. Beyond that, the oldest are dropped. Their locks
/// still apply in this process, and in Redis if they reached it.
const MOST_UNWRITTEN: usize = 10_000;

pub struct LockLog {
    db: Db,
    limiter: Limiter,
    /// The last few rows that were imported, oldest first.
    last_read: AsyncMutex<Vec<Row>>,
    unwritten: Mutex<VecDeque<Entry>>,
    /// Lets this process write one row at a time. Two concurrent writes would pick the same row
    /// number, and one would have to retry.
    writing: AsyncMutex<()>,
}

impl LockLog {
    /// Imports all recorded locks into the limiter before it returns.
    pub async fn load(db: Db, limiter: Limiter) -> sqlx::Result<Self> {
        let (last_read, unwritten, writing) = Default::default();
        let log = Self { db, limiter, last_read, unwritten, writing };
        log.catch_up().await?;
        Ok(log)
    }

    /// Stores the limiter's current locks for `key`. `account` is the key of the account that
    /// somebody was trying to sign in to. If the write fails, [`follow`](Self::follow) retries it.
    pub async fn record(&self, policy: &Policy, key: &Key, account: Option<&Key>) {
        if let Some(record) = self.limiter.export(policy.name(), key) {
            self.write(Entry::new(record, account)).await;
        }
    }

    /// Imports new rows and retries failed writes, once a second. It never returns.
    pub async fn follow(&self) {
        let mut ticks = interval(FOLLOW_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut was_following = true;
        loop {
            ticks.tick().await;
            match self.catch_up().await {
                Ok(()) => {
                    was_following = true;
                    self.retry_writes().await;
                }
                Err(error) if std::mem::take(&mut was_following) => {
                    tracing::warn!(%error, "the other instances' locks cannot be read");
                }
                Err(_) => {}
            }
        }
    }

    pub async fn retry_writes(&self) {
        loop {
            let Some(entry) = self.unwritten.lock().pop_front() else { return };
            if !self.write(entry).await {
                return;
            }
        }
    }

    /// Inserts the entry, and returns whether that succeeded. A failed entry is queued for a retry.
    async fn write(&self, entry: Entry) -> bool {
        let insert = async {
            let _one_at_a_time = self.writing.lock().await;
            rows::insert(&self.db, &entry).await
        };
        let Err(error) = within(LONGEST_WAIT, insert).await else { return true };
        tracing::warn!(%error, policy = entry.record.policy(), "a lock is not recorded yet");
        let mut unwritten = self.unwritten.lock();
        if unwritten.len() == MOST_UNWRITTEN {
            unwritten.pop_front();
        }
        unwritten.push_back(entry);
        false
    }

    async fn catch_up(&self) -> sqlx::Result<()> {
        while self.read_a_page().await? {}
        Ok(())
    }

    /// Imports the next page of rows, and returns whether there may be more to read.
    async fn read_a_page(&self) -> sqlx::Result<bool> {
        let mut last_read = self.last_read.lock().await;
        let first_number = last_read.first().map_or(0, |row| row.number);
        let mut page = rows::from_number(&self.db, first_number).await?;
        let Some(new_rows) = page.strip_prefix(last_read.as_slice()) else {
            // Rows that were read before are gone or different. A failover or a restore may have
            // lost them, and new rows may have taken their numbers, so the table is read again from
            // the start. The hourly clean-up can also cause this, which is harmless.
            last_read.clear();
            return Ok(true);
        };
        rows::import(&self.limiter, new_rows);
        let has_more = page.len() == PAGE;
        *last_read = page.split_off(page.len().saturating_sub(ROWS_READ_AGAIN));
        Ok(has_more)
    }
}
