//! Keeps every lock, block and unlock in the database, so that the whole fleet knows of it whatever
//! happens to Redis or to a process. Counting stays in Redis.
//!
//! Records can be imported in any order and any number of times, so each instance simply adds its
//! own and reads everyone's.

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

/// How many of the rows that were read last are read again, to see that the table still has them.
/// The last row alone could match by accident and hide the loss of those before it, since a write
/// that is repeated after a failover can get its old number again. Ten are most unlikely all to match.
const ROWS_READ_AGAIN: usize = 10;

/// Beyond this many failed writes, the oldest are given up. Their locks still hold here and in Redis.
const MOST_UNWRITTEN: usize = 10_000;

pub struct LockLog {
    db: Db,
    limiter: Limiter,
    /// The last few rows that were imported, oldest first.
    last_read: AsyncMutex<Vec<Row>>,
    unwritten: Mutex<VecDeque<Entry>>,
    /// Two writes at once would pick the same number, and one would have to try again.
    writing: AsyncMutex<()>,
}

impl LockLog {
    /// Returns once the limiter knows all that is recorded.
    pub async fn load(db: Db, limiter: Limiter) -> sqlx::Result<Self> {
        let (last_read, unwritten, writing) = Default::default();
        let log = Self { db, limiter, last_read, unwritten, writing };
        log.catch_up().await?;
        Ok(log)
    }

    /// Records what the limiter knows of the key's locks. `account` is the key of the account that
    /// somebody was signing in to. If the write fails, it is repeated each second.
    pub async fn record(&self, policy: &Policy, key: &Key, account: Option<&Key>) {
        if let Some(record) = self.limiter.export(policy.name(), key) {
            self.write(Entry::new(record, account)).await;
        }
    }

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

    /// Returns whether it worked.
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

    /// Returns whether there is more to read.
    async fn read_a_page(&self) -> sqlx::Result<bool> {
        let mut last_read = self.last_read.lock().await;
        let first_number = last_read.first().map_or(0, |row| row.number);
        let mut page = rows::from_number(&self.db, first_number).await?;
        let Some(new_rows) = page.strip_prefix(last_read.as_slice()) else {
            // A failover or a restore has lost rows, and new ones may have taken their numbers. So the
            // table is read from its start. The hourly clean-up can also lead here, which does no harm.
            last_read.clear();
            return Ok(true);
        };
        rows::import(&self.limiter, new_rows);
        let has_more = page.len() == PAGE;
        *last_read = page.split_off(page.len().saturating_sub(ROWS_READ_AGAIN));
        Ok(has_more)
    }
}
