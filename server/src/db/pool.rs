//! The connection pool. Two rules let it recover from a fault without a restart:
//!
//! - A connection is lent until a deadline. If it is not back in the pool by then, it is closed. sqlx has no query
//!   timeout, and a timeout around a query does not free its connection.
//! - A connection to PostgreSQL is tested before it is lent again. If it does not answer or is
//!   read-only, it is replaced. After a failover, the new connection reaches whichever server the
//!   database's address now points to.

use std::{io, path::Path, sync::Arc, time::Duration};

use sqlx::{
    AnyConnection, AnyPool, Connection as _, any::AnyPoolOptions, pool::PoolConnectionMetadata,
};
use tokio::time::timeout;
use url::Url;

use super::{
    Connection, Transaction,
    backend::{begin_as_the_only_writer, configure, is_read_only},
    deadline::{LONGEST_WAIT, within},
    fair_queue::{FairQueue, Turn},
    lock_file::LockFile,
    tls_tunnel::TlsTunnel,
};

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
    /// It lets as many requests through at once as the pool has connections.
    queue: Arc<FairQueue>,
    /// If the pool's connections go through a tunnel, it must live as long as the pool.
    _tunnel: Option<Arc<TlsTunnel>>,
    /// `None` on PostgreSQL, which has locks of its own.
    lock_file: Option<Arc<LockFile>>,
}

impl Db {
    /// The pool gets all of the `connections` but one, which is left for the migrations, and
    /// afterwards for the health check in `probe.rs`.
    pub(super) async fn connect(
        url: &Url,
        connections: u32,
        tunnel: Option<TlsTunnel>,
    ) -> sqlx::Result<Self> {
        let pool = AnyPoolOptions::new()
            .max_connections(connections - 1)
            .acquire_timeout(LONGEST_WAIT)
            .after_connect(|connection, _| Box::pin(configure(connection)))
            .test_before_acquire(false)
            .before_acquire(|connection, metadata| {
                Box::pin(is_worth_keeping(connection, metadata))
            });
        let pool = pool.connect_lazy(url.as_str())?;
        let queue = FairQueue::new(connections as usize - 1).into();
        let db = Self { pool, queue, _tunnel: tunnel.map(Arc::new), lock_file: None };
        match db.pool.acquire().await {
            // The pool retries when the server is down or full, and then reports only its own timeout.
            // One more attempt, outside the pool, gives the real cause.
            Err(sqlx::Error::PoolTimedOut) => db.separate_connection().await?.close().await?,
            first_connection => drop(first_connection?),
        }
        Ok(db)
    }

    pub(super) fn with_a_lock_file_beside(self, sqlite_file: &Path) -> Self {
        Self { lock_file: Some(LockFile::beside(sqlite_file).into()), ..self }
    }

    pub async fn acquire(&self) -> sqlx::Result<Connection> {
        let in_turn = async { self.lend(self.queue.wait().await?).await };
        timeout(LONGEST_WAIT, in_turn).await.unwrap_or_else(|_| Err(no_connection()))
    }

    async fn lend(&self, turn: Turn) -> sqlx::Result<Connection> {
        let pooled = self.pool.acquire().await.map_err(|error| match error {
            sqlx::Error::PoolTimedOut => no_connection(),
            error => error,
        })?;
        Ok(Connection::new(pooled, turn))
    }

    pub async fn begin(&self) -> sqlx::Result<Transaction> {
        self.acquire().await?.begin_with("BEGIN".into()).await
    }

    /// Begins a transaction ahead of the requests that are waiting for a connection.
    pub async fn begin_without_queueing(&self) -> sqlx::Result<Transaction> {
        self.lend(None).await?.begin_with("BEGIN".into()).await
    }

    /// Begins a transaction once no other with this `name` is open, on any instance. On SQLite, all names
    /// share one lock. Until its first write, the transaction holds up only those that want the lock.
    pub async fn begin_with_lock(&self, name: &str) -> sqlx::Result<Transaction> {
        if let Some(lock_file) = &self.lock_file {
            let lock = within(LONGEST_WAIT, lock_file.lock()).await?;
            // The holder skips the queue for connections, so that it frees the lock sooner.
            return Ok(self.begin_without_queueing().await?.holding(lock));
        }
        let mut tx = self.begin().await?;
        let lock = sqlx::query("SELECT 1 FROM pg_advisory_xact_lock(hashtextextended($1, 0))");
        lock.bind(name).execute(&mut *tx).await?;
        Ok(tx)
    }

    /// Begins a transaction during which no other one writes to `table`. Reads go on. Unlike other
    /// transactions, this one may start with a read.
    pub async fn begin_as_the_only_writer_of(
        &self,
        table: &'static str,
    ) -> sqlx::Result<Transaction> {
        let connection = self.acquire().await?;
        let begin = begin_as_the_only_writer(&connection.pooled, table);
        connection.begin_with(begin).await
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

/// Replaces the pool's timeout error, which does not tell its possible causes apart.
fn no_connection() -> sqlx::Error {
    let causes = "no connection in time: the database is down or slow, or DATABASE_CONNECTIONS is too \
        low for the load, or higher than the database allows";
    io::Error::new(io::ErrorKind::TimedOut, causes).into()
}

async fn is_worth_keeping(
    connection: &mut AnyConnection,
    metadata: PoolConnectionMetadata,
) -> sqlx::Result<bool> {
    let is_read_only = within(LONGEST_TEST, is_read_only(connection)).await?;
    Ok(!is_read_only || metadata.age < REPLACE_READ_ONLY_AFTER)
}
