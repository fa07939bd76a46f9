//! The test write to the database. A read would not do, since it also works on a standby or a full disk.

use sqlx::AssertSqlSafe;

use super::{
    Database,
    connection::{Connection, Dialect, on_either},
    errors::to_store_error,
};
use crate::{
    StoreError,
    store::{Marker, Probe},
};

/// The marker is a row of the table of records, and its version counts the probes.
pub(super) struct DatabaseProbe<'a> {
    database: &'a Database,
    key: Vec<u8>,
}

impl<'a> DatabaseProbe<'a> {
    pub fn new(database: &'a Database) -> Self {
        // No policy has a space in its name.
        Self { database, key: format!("probe marker:{:x}", fastrand::u64(..)).into() }
    }

    async fn write(&self, connection: &mut Connection) -> sqlx::Result<Marker> {
        let (table, key) = (&self.database.tables.records, &self.key);
        let Dialect { now, server_start_time, .. } = connection.dialect();
        let sql = AssertSqlSafe(format!(
            "INSERT INTO {table} (key, version, record, expires_at)
             VALUES ($1, 1, $2, {now} / 1000 + 60000)
             ON CONFLICT (key) DO UPDATE
             SET version = {table}.version + 1, expires_at = excluded.expires_at
             RETURNING version, {server_start_time}"
        ));
        // The statement commits after its last row, so all are read, although there is one.
        let mut rows: Vec<(i64, String)> = on_either!(connection, |inner| {
            sqlx::query_as(sql).bind(key).bind(&[0_u8; 0][..]).fetch_all(inner).await?
        });
        let (count, server) = rows.pop().ok_or(sqlx::Error::RowNotFound)?;
        Ok(Marker { count: count as u64, server: Some(server) })
    }
}

impl Probe for DatabaseProbe<'_> {
    async fn run(&mut self, _: bool) -> Result<Option<Marker>, StoreError> {
        let write = async |connection: &mut Connection| {
            self.write(connection).await.map_err(to_store_error)
        };
        self.database.probe_link.call(write).await.map(Some)
    }

    /// The connection for decisions may be dead, or may lead to a server that is no longer the primary.
    fn before_reuse(&self) {
        self.database.decision_link.renew();
    }
}
