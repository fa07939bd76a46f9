//! Checks whether the database accepts writes. A read would not be enough, because it also succeeds
//! on a standby or with a full disk.

use sqlx::AnyConnection;

use super::{Db, LONGEST_WAIT, Time, within};

/// The probe has its own connection, so that a busy pool is not mistaken for a database outage.
pub struct Probe {
    db: Db,
    /// The connection that the last write used, if that write succeeded.
    connection: Option<AnyConnection>,
}

impl Probe {
    pub fn new(db: Db) -> Self {
        Self { db, connection: None }
    }

    /// Writes one row. If that fails on the existing connection, it is tried once more on a new
    /// one, so a connection that a pooler has merely closed is not reported as a failure.
    pub async fn write(&mut self) -> sqlx::Result<()> {
        let connection = within(LONGEST_WAIT, async {
            if let Some(old) = self.connection.take()
                && let Ok(old) = write_on(old).await
            {
                return Ok(old);
            }
            write_on(self.db.separate_connection().await?).await
        });
        self.connection = Some(connection.await?);
        Ok(())
    }
}

/// Gives the connection back if the write worked, and otherwise closes it.
async fn write_on(mut connection: AnyConnection) -> sqlx::Result<AnyConnection> {
    write_probe_row(&mut connection).await?;
    Ok(connection)
}

pub async fn write_probe_row(connection: &mut AnyConnection) -> sqlx::Result<()> {
    let upsert = sqlx::query(
        "INSERT INTO probe (id, written_at) VALUES (1, $1)
         ON CONFLICT (id) DO UPDATE SET written_at = excluded.written_at",
    );
    upsert.bind(Time::now()).execute(connection).await.map(drop)
}
