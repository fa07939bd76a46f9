//! The connection pool. Two rules let it recover from a fault without a restart:
//!
//! - A connection is lent until a deadline. If it is not back in the pool by then, it is closed.
//! - A connection to PostgreSQL is tested before it is lent again. If it does not answer or is
//!   read-only, it is replaced. After a failover, the new connection reaches whichever server the
//!   database's address now points to.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use sqlx::{
    Any, AnyConnection, AnyPool, Connection as _, Executor,
    any::AnyPoolOptions,
    pool::{PoolConnection, PoolConnectionMetadata},
};
use tokio::time::{Instant, timeout_at};

use super::{
    backend::{configure, is_read_only},
    deadline::{LONGEST_MAINTENANCE, LONGEST_USE, LONGEST_WAIT, within},
};

/// `Probe` keeps one more connection outside the pool, so an instance uses up to ten.
const MOST_CONNECTIONS: u32 = 9;

/// The timeout for testing a pooled connection. It is shorter than `LONGEST_WAIT`, so that there is
/// still time to open a new connection if the test times out.
const LONGEST_TEST: Duration = Duration::from_secs(2);

/// A read-only connection is replaced only once it is this old. Otherwise every query would open a
/// new connection for as long as the database's address points to a standby.
const REPLACE_READ_ONLY_AFTER: Duration = Duration::from_secs(1);

/// The pool. A query runs on `&Db` as it would on sqlx's own pool, but with a deadline.
#[derive(Clone, Debug)]
pub struct Db {
    pool: AnyPool,
    lend_for: Duration,
}

impl Db {
    pub(super) async fn connect(url: &str) -> sqlx::Result<Self> {
        let pool = AnyPoolOptions::new()
            .max_connections(MOST_CONNECTIONS)
            .acquire_timeout(LONGEST_WAIT)
            .after_connect(|connection, _| Box::pin(configure(connection)))
            .test_before_acquire(false)
            .before_acquire(|connection, metadata| {
                Box::pin(is_worth_keeping(connection, metadata))
            });
        Ok(Self { pool: pool.connect(url).await?, lend_for: LONGEST_USE })
    }

    /// Returns a handle to the same pool, whose deadline is long enough to scan a whole table.
    pub fn for_maintenance(&self) -> Self {
        Self { pool: self.pool.clone(), lend_for: LONGEST_MAINTENANCE }
    }

    pub async fn acquire(&self) -> sqlx::Result<Connection> {
        let pooled = self.pool.acquire().await?;
        Ok(Connection { pooled, deadline: Instant::now() + self.lend_for, in_transaction: false })
    }

    pub async fn begin(&self) -> sqlx::Result<Transaction> {
        let mut connection = self.acquire().await?;
        connection.in_transaction = true;
        connection.execute("BEGIN").await?;
        Ok(Transaction(connection))
    }

    /// Whether the database is a PostgreSQL server that refuses all writes. The check writes
    /// nothing.
    pub async fn is_read_only(&self) -> sqlx::Result<bool> {
        let mut connection = self.acquire().await?;
        within(connection.time_left(), is_read_only(&mut connection.pooled)).await
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }

    /// Opens a connection outside the pool. It has no deadline, so the caller must set timeouts.
    pub(super) async fn separate_connection(&self) -> sqlx::Result<AnyConnection> {
        within(LONGEST_WAIT, async {
            let mut connection = AnyConnection::connect_with(&self.pool.connect_options()).await?;
            configure(&mut connection).await?;
            Ok(connection)
        })
        .await
    }
}

async fn is_worth_keeping(
    connection: &mut AnyConnection,
    metadata: PoolConnectionMetadata,
) -> sqlx::Result<bool> {
    let is_read_only = within(LONGEST_TEST, is_read_only(connection)).await?;
    Ok(!is_read_only || metadata.age < REPLACE_READ_ONLY_AFTER)
}

/// A connection that the pool has lent. Every query on it fails once its deadline has passed.
#[derive(Debug)]
pub struct Connection {
    pub(super) pooled: PoolConnection<Any>,
    deadline: Instant,
    in_transaction: bool,
}

impl Connection {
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
pub struct Transaction(Connection);

impl Transaction {
    pub async fn commit(mut self) -> sqlx::Result<()> {
        self.execute("COMMIT").await?;
        self.0.in_transaction = false;
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}
