//! Finds out whether the database takes writes. A read would also pass on a standby or a full disk.

use sqlx::AnyConnection;

use super::{Db, LONGEST_WAIT, Time, within};

/// The probe has a connection of its own, so a busy pool does not look like a database that is down.
pub struct Probe {
    db: Db,
    /// The connection of the last write, if that worked.
    connection: Option<AnyConnection>,
}

impl Probe {
    pub fn new(db: Db) -> Self {
        Self { db, connection: None }
    }

    /// If the write is refused on the old connection, it is tried once more on a new one. So a
    /// connection that was merely closed, as by a pooler, is no failure.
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
    let upsert = sqlx::query(
        "INSERT INTO probe (id, written_at) VALUES (1, $1)
         ON CONFLICT (id) DO UPDATE SET written_at = excluded.written_at",
    );
    upsert.bind(Time::now()).execute(&mut connection).await?;
    Ok(connection)
}
