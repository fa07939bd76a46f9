//! Picks the next mail to handle, both for the limit check in `admit.rs` and for delivery.

use sqlx::AssertSqlSafe;
use strum::VariantArray;

use super::{Kind, Mail, State};
use crate::db::{Db, Time};

/// Once in this many picks, priority is ignored and the mail that has been due longest is taken, so
/// that low-priority mail is not starved.
const OLDEST_EVERY: u64 = 8;

/// Returns the next due mail. Normally it takes the first of the `states` that has due mail, and then that
/// state's most urgent kind. `handled` is how many mails this worker has taken so far.
pub(super) async fn next(db: &Db, states: &[State], handled: u64) -> sqlx::Result<Option<Mail>> {
    let by_priority = !(handled + 1).is_multiple_of(OLDEST_EVERY);
    let mut candidates = Vec::new();
    for state in states {
        candidates.extend(oldest_of_each_kind(db, *state).await?);
        if by_priority && !candidates.is_empty() {
            break;
        }
    }
    Ok(candidates.into_iter().min_by_key(|mail| (by_priority.then_some(mail.kind), mail.due_at)))
}

/// Each kind has a subquery of its own, which reads the start of an index, however long the backlog is.
async fn oldest_of_each_kind(db: &Db, state: State) -> sqlx::Result<Vec<Mail>> {
    let subqueries = Kind::VARIANTS.iter().map(|kind| {
        format!(
            "SELECT * FROM (SELECT * FROM outbox WHERE state = $1 AND kind = '{}'
             AND due_at <= $2 AND leased_until <= $2 ORDER BY due_at LIMIT 1) AS oldest",
            kind.name()
        )
    });
    let select = sqlx::query_as(AssertSqlSafe(subqueries.collect::<Vec<_>>().join(" UNION ALL ")));
    select.bind(<&str>::from(state)).bind(Time::now()).fetch_all(db).await
}
