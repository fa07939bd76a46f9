//! A connection that the pool has lent, and a transaction on one.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use sqlx::{Any, AssertSqlSafe, Executor, pool::PoolConnection};
use tokio::time::{Instant, timeout_at};

use super::{deadline::LONGEST_USE, fair_queue::Turn, lock_file::HeldLock};

/// A connection that the pool has lent. Every query on it fails once its deadline has passed.
#[derive(Debug)]
pub struct Connection {
    pub(super) pooled: PoolConnection<Any>,
    deadline: Instant,
    in_transaction: bool,
    _turn: Turn,
}

impl Connection {
    pub(super) fn new(pooled: PoolConnection<Any>, turn: Turn) -> Self {
        Self { pooled, deadline: Instant::now() + LONGEST_USE, in_transaction: false, _turn: turn }
    }

    pub(super) async fn begin_with(mut self, statement: String) -> sqlx::Result<Transaction> {
        self.in_transaction = true;
        self.execute(AssertSqlSafe(statement)).await?;
        Ok(Transaction { connection: self, _lock: None })
    }

    pub(super) fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if self.in_transaction {
            // Closing the connection rolls its transaction back.
            self.pooled.close_on_drop();
        } else {
            // sqlx pings a connection that is returned to the pool, and waits for the reply with no
            // timeout. At the deadline that future is dropped, which closes the connection and
            // frees its slot in the pool.
            tokio::spawn(timeout_at(self.deadline, self.pooled.return_to_pool()));
        }
    }
}

/// A transaction on a lent connection. It is rolled back if it is dropped without a commit.
pub struct Transaction {
    connection: Connection,
    _lock: Option<HeldLock>,
}

impl Transaction {
    /// Keeps `lock` until the transaction ends.
    pub(super) fn holding(self, lock: HeldLock) -> Self {
        Self { _lock: Some(lock), ..self }
    }

    pub async fn commit(self) -> sqlx::Result<()> {
        self.end_with("COMMIT").await
    }

    /// Unlike a drop, this keeps the connection open for the next caller.
    pub async fn roll_back(self) -> sqlx::Result<()> {
        self.end_with("ROLLBACK").await
    }

    async fn end_with(mut self, statement: &'static str) -> sqlx::Result<()> {
        self.execute(statement).await?;
        self.connection.in_transaction = false;
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}
