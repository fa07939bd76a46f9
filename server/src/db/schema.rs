//! Applies the migrations, which are embedded in the binary.

use std::time::Duration;

use anyhow::ensure;
use sqlx::{
    AnyConnection, Connection,
    migrate::{Migrate, MigrateError},
};
use tokio::time::sleep;

use super::{
    Db,
    backend::{is_missing_table, is_postgres},
    deadline::{LONGEST_MAINTENANCE, LONGEST_WAIT, within},
};

pub(super) async fn migrate(db: &Db) -> sqlx::Result<()> {
    let connection = db.separate_connection().await?;
    within(LONGEST_MAINTENANCE, migrate_on(connection)).await
}

async fn migrate_on(mut connection: AnyConnection) -> sqlx::Result<()> {
    let mut migrator = sqlx::migrate!("../migrations");
    if is_postgres(&connection) {
        // An advisory lock lets one instance migrate at a time, and ends with the transaction.
        // sqlx's own lock is turned off because it lasts for the session, and PgBouncer could give
        // that session to another client with the lock still held.
        let mut tx = connection.begin().await?;
        let try_lock = "SELECT pg_try_advisory_xact_lock(hashtext('catraca migrations'))";
        while !sqlx::query_scalar::<_, bool>(try_lock).fetch_one(&mut *tx).await? {
            sleep(Duration::from_millis(100)).await;
        }
        migrator.set_locking(false).run(&mut *tx).await?;
        tx.commit().await?;
    } else {
        migrator.run(&mut connection).await?;
    }
    connection.close().await
}

/// How many migrations `migrate` would apply. Fails if the database has one that we do not know.
pub async fn pending_migrations(db: &Db) -> anyhow::Result<usize> {
    let known = sqlx::migrate!("../migrations");
    let mut connection = db.separate_connection().await?;
    let list = async {
        match connection.list_applied_migrations("_sqlx_migrations").await {
            Err(MigrateError::Execute(error)) if is_missing_table(&error) => Ok(Vec::new()),
            applied => Ok(applied?),
        }
    };
    let applied = within(LONGEST_WAIT, list).await?;
    for applied in &applied {
        let is_known = known
            .iter()
            .any(|ours| ours.version == applied.version && ours.checksum == applied.checksum);
        ensure!(
            is_known,
            "it has a migration {} that this version does not know: upgrade this binary",
            applied.version
        );
    }
    Ok(known.iter().count() - applied.len())
}
