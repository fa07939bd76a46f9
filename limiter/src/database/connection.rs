//! A connection to either kind of database. `postgres.rs` and `sqlite.rs` have the parts that differ.

use std::time::Duration;

use sqlx::AssertSqlSafe;

#[cfg(feature = "postgres")]
use super::postgres;
#[cfg(feature = "sqlite")]
use super::sqlite;
use crate::{ConfigError, rules::Moment};

/// Where the database is. Not `Debug`: it holds the password.
#[derive(Clone)]
pub(super) enum Options {
    #[cfg(feature = "postgres")]
    Postgres(Box<sqlx::postgres::PgConnectOptions>),
    #[cfg(feature = "sqlite")]
    Sqlite(Box<sqlx::sqlite::SqliteConnectOptions>),
}

pub(super) enum Connection {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgConnection),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqliteConnection),
}

/// Runs the same code on either kind of connection. sqlx's `Any` would do that too, but it needs drivers
/// that are installed once for the whole program, which is not a library's to do.
macro_rules! on_either {
    ($connection:expr, |$inner:ident| $code:expr) => {
        match $connection {
            #[cfg(feature = "postgres")]
            Connection::Postgres($inner) => $code,
            #[cfg(feature = "sqlite")]
            Connection::Sqlite($inner) => $code,
        }
    };
}
pub(super) use on_either;

/// The pieces of SQL that differ.
pub(super) struct Dialect {
    /// The type of a column of bytes.
    pub bytes: &'static str,
    /// What follows the columns of the table of records.
    pub table_options: &'static str,
    /// Begins a transaction in which no other process migrates.
    pub begin_a_migration: &'static str,
    /// Given a `SELECT` of one column, makes the SQL that can follow `WHERE key`, like `IN (SELECT …)`. It
    /// leaves out the rows that other transactions have locked.
    pub is_among_the_unlocked: fn(select: &str) -> String,
    /// The time, in microseconds since 1970.
    pub now: &'static str,
    /// A text that changes when the server is restarted or replaced.
    pub server_start_time: &'static str,
}

/// A row of the table of records.
pub(super) struct Row {
    pub key: Vec<u8>,
    /// Goes up by one with each write. A new row starts from a random number, so that it is not taken for
    /// an earlier row of the same key.
    pub version: i64,
    pub record: Vec<u8>,
    pub expires_at: i64,
}

impl Options {
    pub fn parse(url: &str) -> Result<Self, ConfigError> {
        let url = url.trim();
        match url.split(':').next().unwrap_or_default() {
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => Ok(Self::Postgres(postgres::options(url)?.into())),
            #[cfg(not(feature = "postgres"))]
            "postgres" | "postgresql" => Err(ConfigError::Feature("postgres")),
            #[cfg(feature = "sqlite")]
            "sqlite" => Ok(Self::Sqlite(sqlite::options(url)?.into())),
            #[cfg(not(feature = "sqlite"))]
            "sqlite" => Err(ConfigError::Feature("sqlite")),
            _ => {
                Err(ConfigError::DatabaseUrl("it must start with postgres:// or sqlite://".into()))
            }
        }
    }

    /// The database gives up on a lock after `timeout`, since by then we have stopped waiting too.
    pub async fn connect(&self, timeout: Duration) -> sqlx::Result<Connection> {
        Ok(match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(options) => {
                Connection::Postgres(postgres::connect(options, timeout).await?)
            }
            #[cfg(feature = "sqlite")]
            Self::Sqlite(options) => Connection::Sqlite(sqlite::connect(options, timeout).await?),
        })
    }
}

impl Connection {
    pub fn dialect(&self) -> &'static Dialect {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => &postgres::DIALECT,
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => &sqlite::DIALECT,
        }
    }

    pub async fn close(self) -> sqlx::Result<()> {
        on_either!(self, |inner| sqlx::Connection::close(inner).await)
    }

    /// Runs statements that have no parameters.
    pub async fn execute(&mut self, sql: impl Into<String>) -> sqlx::Result<()> {
        let statements = sqlx::raw_sql(AssertSqlSafe(sql.into()));
        on_either!(self, |inner| sqlx::Executor::execute(inner, statements).await.map(drop))
    }

    /// Begins a transaction in which rows that are read with `for_update` stay locked.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    pub async fn begin(&mut self, timeout: Duration) -> sqlx::Result<()> {
        let begin = match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => postgres::begin(timeout),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => sqlite::BEGIN.to_owned(),
        };
        self.execute(begin).await
    }

    /// Returns the rows that exist, in any order, and the database's time after it has read them.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    pub async fn read_rows(
        &mut self,
        table: &str,
        keys: &[&[u8]],
        for_update: bool,
    ) -> sqlx::Result<(Vec<Row>, Moment)> {
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(inner) => postgres::read_rows(inner, table, keys, for_update).await,
            #[cfg(feature = "sqlite")]
            Self::Sqlite(inner) => sqlite::read_rows(inner, table, keys).await,
        }
    }

    /// In one statement, writes each row whose key has no row yet, or has the version just before it.
    /// Returns the keys that were written. The rows must be sorted by key, so that two writers lock them
    /// in the same order, and cannot deadlock.
    pub async fn write_rows(&mut self, table: &str, rows: &[Row]) -> sqlx::Result<Vec<Vec<u8>>> {
        let if_unchanged = format!(
            "ON CONFLICT (key) DO UPDATE
             SET version = excluded.version, record = excluded.record, expires_at = excluded.expires_at
             WHERE {table}.version = excluded.version - 1
             RETURNING key"
        );
        match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(inner) => postgres::insert(inner, table, rows, &if_unchanged).await,
            #[cfg(feature = "sqlite")]
            Self::Sqlite(inner) => sqlite::insert(inner, table, rows, &if_unchanged).await,
        }
    }
}
