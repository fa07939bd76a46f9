//! Bounds the rows that an account adds by signing in, since right passwords have no rate limit.

use sqlx::AssertSqlSafe;

use super::User;
use crate::db::{Connection, ROWS_IN_A_STEP};

const MOST_ROWS: usize = 100;

/// Deletes the user's rows in `table`, except the `MOST_ROWS` with the highest values in the column `rank`.
/// An account that has far more, from an earlier release, loses up to `ROWS_IN_A_STEP` rows at each call.
pub(super) async fn trim(
    tx: &mut Connection,
    table: &'static str,
    rank: &'static str,
    user: &User,
) -> sqlx::Result<()> {
    let delete = sqlx::query(AssertSqlSafe(format!(
        "DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE user_id = $1
         ORDER BY {rank} DESC LIMIT {ROWS_IN_A_STEP} OFFSET {MOST_ROWS})"
    )));
    delete.bind(&user.id).execute(tx).await.map(drop)
}
