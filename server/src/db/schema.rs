//! Applies the migrations, which are embedded in the binary.

use std::time::Duration;

use sqlx::{Any, AnyConnection, AssertSqlSafe, Connection, Executor, migrate::Migrate};
use tokio::time::sleep;

use super::{
    Db,
    backend::is_postgres,
    deadline::{LONGEST_MIGRATION, within},
};

pub(super) enum Ending {
    Commit,
    RollBack,
}

/// Applies the missing migrations and then runs `queries`, all in one transaction. Returns how many
/// migrations were missing.
pub(super) async fn migrate(
    db: &Db,
    queries: impl AsyncFnOnce(&mut AnyConnection) -> sqlx::Result<()>,
    ending: Ending,
) -> sqlx::Result<usize> {
    let mut connection = db.separate_connection().await?;
    within(LONGEST_MIGRATION, async {
        let mut tx = begin_exclusively(&mut connection).await?;
        let mut migrator = sqlx::migrate!("../migrations");
        tx.ensure_migrations_table(&migrator.table_name).await?;
        let applied_before = tx.list_applied_migrations(&migrator.table_name).await?.len();
        // sqlx's own lock is turned off because it lasts for the session, and PgBouncer could give
        // that session to another client with the lock still held.
        migrator.set_locking(false).run(&mut *tx).await?;
        queries(&mut tx).await?;
        match ending {
            Ending::Commit => tx.commit().await?,
            Ending::RollBack => tx.rollback().await?,
        }
        connection.close().await?;
        Ok(migrator.iter().count().saturating_sub(applied_before))
    })
    .await
}

/// The tables that each instance copies into memory, each with a word for what it holds.
pub const FOLLOWED_TABLES: [(&str, &str); 2] =
    [("catraca_rate_locks", "locks"), ("overrides", "overrides")];

/// Fails if the table is missing or cannot be read.
pub async fn ensure_is_readable(
    db: impl Executor<'_, Database = Any>,
    table: &'static str,
) -> sqlx::Result<()> {
    db.execute(AssertSqlSafe(format!("SELECT number FROM {table} LIMIT 1"))).await.map(drop)
}

/// Begins a transaction in which no other process migrates.
async fn begin_exclusively(
    connection: &mut AnyConnection,
) -> sqlx::Result<sqlx::Transaction<'_, sqlx::Any>> {
    if !is_postgres(connection) {
        return connection.begin_with("BEGIN IMMEDIATE").await;
    }
    let mut tx = connection.begin().await?;
    let try_lock = "SELECT pg_try_advisory_xact_lock(hashtext('catraca migrations'))";
    while !sqlx::query_scalar::<_, bool>(try_lock).fetch_one(&mut *tx).await? {
        sleep(Duration::from_millis(100)).await;
    }
    Ok(tx)
}
