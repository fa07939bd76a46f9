//! The parts of database access that differ between SQLite and PostgreSQL.

use sqlx::{AnyConnection, AssertSqlSafe, Database, Executor, Postgres, Row};

use super::deadline::{LONGEST_USE, LONGEST_WAIT};

pub(super) fn is_postgres(connection: &AnyConnection) -> bool {
    connection.backend_name() == Postgres::NAME
}

/// Runs on each new connection.
pub(super) async fn configure(connection: &mut AnyConnection) -> sqlx::Result<()> {
    let settings = if is_postgres(connection) {
        // After a network fault, PostgreSQL may not notice that we have closed a connection.
        // Without these timeouts it would keep that connection's row locks, and other queries would
        // queue up waiting for them.
        format!(
            "SET lock_timeout = {}; SET idle_in_transaction_session_timeout = {}",
            LONGEST_WAIT.as_millis(),
            LONGEST_USE.as_millis()
        )
    } else {
        "PRAGMA journal_mode = WAL".into()
    };
    connection.execute(AssertSqlSafe(settings)).await.map(drop)
}

/// The SQL that begins a transaction during which no other one writes to `table`.
pub(super) fn begin_as_the_only_writer(connection: &AnyConnection, table: &'static str) -> String {
    if is_postgres(connection) {
        format!("BEGIN; LOCK TABLE {table} IN EXCLUSIVE MODE")
    } else {
        "BEGIN IMMEDIATE".into()
    }
}

/// Whether the connection is to a PostgreSQL server that is a standby or was set to read-only.
pub(super) async fn is_read_only(connection: &mut AnyConnection) -> sqlx::Result<bool> {
    if !is_postgres(connection) {
        return Ok(false);
    }
    let setting = connection.fetch_one("SHOW transaction_read_only").await?;
    Ok(setting.try_get::<String, _>(0)? == "on")
}

/// Whether a query failed because its table does not exist, and not because the database is down.
pub fn is_missing_table(error: &sqlx::Error) -> bool {
    const UNDEFINED_TABLE: &str = "42P01";
    // SQLite has no specific error code for this, so its message is matched instead.
    error.as_database_error().is_some_and(|error| {
        error.code().as_deref() == Some(UNDEFINED_TABLE)
            || error.message().starts_with("no such table")
    })
}
