//! Keeps an instance's overrides equal to those in the database.

use std::time::Duration;

use super::{
    Kind, Overrides,
    table::{self, KEEP_ENDED_ROWS_FOR, ROWS_IN_A_PAGE, Row},
};
use crate::db::{Db, Time};

/// Reading the whole table again frees the memory of the overrides that have ended. It also means that an
/// instance which was cut off for long does not depend on rows that the clean-up has deleted meanwhile.
const RELOAD_EVERY: Duration = Duration::from_secs(KEEP_ENDED_ROWS_FOR.as_secs() / 2);

/// How far the table has been read.
pub struct Follower {
    loaded_at: Time,
    last_row: Option<Row>,
    /// When the newest of the rows for the `email` limit was written.
    pub email_changed_at: Option<Time>,
}

impl Follower {
    /// Replaces the `overrides` with the whole table.
    pub async fn load(db: &Db, overrides: &Overrides) -> sqlx::Result<Self> {
        let mut follower = Self { loaded_at: Time::now(), last_row: None, email_changed_at: None };
        let loaded = Overrides::default();
        follower.read_new_rows(db, &loaded).await?;
        overrides.replace_with(loaded);
        Ok(follower)
    }

    /// Gives the `overrides` the changes since the last call. If it fails, they keep what they have.
    pub async fn catch_up(&mut self, db: &Db, overrides: &Overrides) -> sqlx::Result<()> {
        let is_reload_due = Time::now().since(self.loaded_at) >= RELOAD_EVERY;
        if is_reload_due || self.has_lost_its_place(db).await? {
            *self = Self::load(db, overrides).await?;
            return Ok(());
        }
        self.read_new_rows(db, overrides).await
    }

    /// Whether the database has lost the last row that was read, as in a failover or a restore. New rows may
    /// then take numbers that were read already, so reading on from there would miss them.
    async fn has_lost_its_place(&self, db: &Db) -> sqlx::Result<bool> {
        match &self.last_row {
            Some(row) => Ok(!table::still_has(db, row).await?),
            None => Ok(false),
        }
    }

    async fn read_new_rows(&mut self, db: &Db, overrides: &Overrides) -> sqlx::Result<()> {
        loop {
            let mut page = table::page_after(db, self.last_row.as_ref()).await?;
            for new in page.iter().filter_map(Row::to_an_override) {
                if new.kind() == Kind::Email {
                    self.email_changed_at = Some(new.set_at);
                }
                overrides.insert(new);
            }
            let is_the_last_page = page.len() < ROWS_IN_A_PAGE;
            if let Some(last) = page.pop() {
                self.last_row = Some(last);
            }
            if is_the_last_page {
                return Ok(());
            }
        }
    }
}
