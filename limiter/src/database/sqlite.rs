//! What is particular to SQLite.

use std::time::{Duration, SystemTime};

use sqlx::{
    ConnectOptions, QueryBuilder, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode},
};
use tokio::time::sleep;

use super::connection::{Dialect, Row};
use crate::{ConfigError, rules::Moment};

pub(super) const DIALECT: Dialect = Dialect {
    bytes: "BLOB",
    table_options: "WITHOUT ROWID",
    begin_a_migration: BEGIN,
    // SQLite has one writer at a time, so no row is locked by another.
    is_among_the_unlocked: |select| format!("IN ({select})"),
    now: "CAST(unixepoch('subsec') * 1000000 AS INTEGER)",
    server_start_time: "''",
};

/// SQLite has no locks on rows. This locks the whole file against other writers.
pub(super) const BEGIN: &str = "BEGIN IMMEDIATE";

const BUSY: &str = "5";

pub(super) fn options(url: &str) -> Result<SqliteConnectOptions, ConfigError> {
    if url.contains(":memory:") || url.contains("mode=memory") {
        return Err(ConfigError::DatabaseUrl("it must name a file".into()));
    }
    let options: SqliteConnectOptions =
        url.parse().map_err(|error: sqlx::Error| ConfigError::DatabaseUrl(error.to_string()))?;
    // If the URL has a `mode`, that says whether a missing file is made.
    Ok(if url.contains("mode=") { options } else { options.create_if_missing(true) })
}

pub(super) async fn connect(
    options: &SqliteConnectOptions,
    timeout: Duration,
) -> sqlx::Result<SqliteConnection> {
    let options = (options.clone())
        .journal_mode(SqliteJournalMode::Wal)
        .busy_timeout(timeout.min(Duration::from_millis(i32::MAX as u64)))
        // A checkpoint writes each changed page once, so fewer of them save a third of a flood's time. The
        // log can then reach 40 MB.
        .pragma("wal_autocheckpoint", "10000")
        .row_buffer_size(1024)
        .disable_statement_logging();
    loop {
        match options.connect().await {
            // If two connections turn on WAL in a new file together, one is refused without a wait.
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(BUSY) => {
                sleep(Duration::from_millis(10)).await;
            }
            result => return result,
        }
    }
}

/// SQLite runs in this process, so its clock is the machine's.
pub(super) async fn read_rows(
    connection: &mut SqliteConnection,
    table: &str,
    keys: &[&[u8]],
) -> sqlx::Result<(Vec<Row>, Moment)> {
    let mut query = QueryBuilder::new(format!(
        "SELECT key, version, record, expires_at FROM {table} WHERE key IN ("
    ));
    let mut list = query.separated(", ");
    for key in keys {
        list.push_bind(key);
    }
    let rows = query.push(")").build_query_as().fetch_all(connection).await?.into_iter();
    let rows =
        rows.map(|(key, version, record, expires_at)| Row { key, version, record, expires_at });
    Ok((rows.collect(), Moment::from_system_time(SystemTime::now())))
}

/// Inserts the rows in their order. The statement ends with `ending`, which returns keys.
pub(super) async fn insert(
    connection: &mut SqliteConnection,
    table: &str,
    rows: &[Row],
    ending: &str,
) -> sqlx::Result<Vec<Vec<u8>>> {
    let mut query =
        QueryBuilder::new(format!("INSERT INTO {table} (key, version, record, expires_at) "));
    query.push_values(rows, |mut values, Row { key, version, record, expires_at }| {
        values.push_bind(key).push_bind(version).push_bind(record).push_bind(expires_at);
    });
    query.push(" ").push(ending).build_query_scalar().fetch_all(connection).await
}
