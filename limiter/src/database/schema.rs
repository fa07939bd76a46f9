//! The limiter's own tables. `docs/architecture.md` describes them under "What is stored".

use sqlx::AssertSqlSafe;

use super::{
    connection::{Connection, Dialect, on_either},
    errors::to_store_error,
};
use crate::{StoreError, StoreErrorKind};

/// The names of one namespace's tables, quoted for SQL. A namespace has only letters, digits, `-` and `_`.
pub(super) struct Tables {
    pub records: String,
    pub locks: String,
    /// Has a row for each migration that was applied.
    migrations: String,
}

impl Tables {
    pub fn of(namespace: &str) -> Self {
        let [records, locks, migrations] = ["records", "locks", "migrations"]
            .map(|table| format!(r#""{namespace}_rate_{table}""#));
        Self { records, locks, migrations }
    }
}

/// Never edit one that was released. Each must finish within the timeout.
fn migrations(tables: &Tables, dialect: &Dialect) -> [String; 1] {
    let Tables { records, locks, .. } = tables;
    let Dialect { bytes, table_options, .. } = dialect;
    // A program may have made the table of locks already, to hand over the locks that it recorded itself.
    [format!(
        "CREATE TABLE {records} (
             key        {bytes} PRIMARY KEY,
             version    BIGINT NOT NULL,
             record     {bytes} NOT NULL,
             expires_at BIGINT NOT NULL
         ) {table_options};
         CREATE TABLE IF NOT EXISTS {locks} (
             number     BIGINT PRIMARY KEY,
             policy     TEXT NOT NULL,
             key        TEXT NOT NULL,
             target     TEXT NOT NULL,
             record     TEXT NOT NULL,
             expires_at BIGINT NOT NULL
         )"
    )]
}

/// Applies the missing migrations, in one transaction. If none is missing, it only reads.
pub(super) async fn migrate(
    connection: &mut Connection,
    tables: &Tables,
) -> Result<(), StoreError> {
    let all = migrations(tables, connection.dialect());
    let applied = match count_the_applied(connection, tables).await {
        Ok(applied) if applied >= all.len() => applied,
        // An error here is usually that of a missing table. Any other will come again.
        _ => apply_the_missing(connection, tables, &all).await.map_err(to_store_error)?,
    };
    if applied > all.len() {
        return Err(
            StoreErrorKind::Other.error("a newer release has migrated the limiter's tables")
        );
    }
    Ok(())
}

/// Returns how many had been applied before.
async fn apply_the_missing(
    connection: &mut Connection,
    tables: &Tables,
    all: &[String],
) -> sqlx::Result<usize> {
    let (begin, list) = (connection.dialect().begin_a_migration, &tables.migrations);
    let make_the_list = format!("CREATE TABLE IF NOT EXISTS {list} (number BIGINT PRIMARY KEY)");
    connection.execute(format!("{begin}; {make_the_list}")).await?;
    let applied = count_the_applied(connection, tables).await?;
    for (number, migration) in (1..).zip(all).skip(applied) {
        connection.execute(format!("{migration}; INSERT INTO {list} VALUES ({number})")).await?;
    }
    connection.execute("COMMIT").await?;
    Ok(applied)
}

async fn count_the_applied(connection: &mut Connection, tables: &Tables) -> sqlx::Result<usize> {
    let sql = AssertSqlSafe(format!("SELECT COUNT(*) FROM {}", tables.migrations));
    let count: i64 =
        on_either!(connection, |inner| sqlx::query_scalar(sql).fetch_one(inner).await?);
    Ok(count as usize)
}
