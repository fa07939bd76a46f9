//! Picks the next mail to handle, both for the limit check in `admit.rs` and for delivery.

use strum::VariantArray;

use super::{Kind, Mail, State};
use crate::db::{Db, Time};

/// Once in this many picks, priority is ignored and the mail that has been due longest is taken, so
/// that low-priority mail is not starved.
const OLDEST_EVERY: u64 = 8;

/// Returns the next due mail in one of `states`, which is normally of the most urgent kind.
/// `handled` is how many mails this worker has taken so far.
pub(super) async fn next(db: &Db, states: &[State], handled: u64) -> sqlx::Result<Option<Mail>> {
    let by_kind = !(handled + 1).is_multiple_of(OLDEST_EVERY);
    let mut candidates = Vec::new();
    for state in states {
        candidates.extend(next_in(db, *state, by_kind).await?);
    }
    Ok(candidates.into_iter().min_by_key(|mail| (by_kind.then_some(mail.kind), mail.due_at)))
}

async fn next_in(db: &Db, state: State, by_kind: bool) -> sqlx::Result<Option<Mail>> {
    let (state, now) = (<&str>::from(state), Time::now());
    let oldest = sqlx::query_as(
        "SELECT * FROM outbox WHERE state = $1 AND due_at <= $2 AND leased_until <= $2
         ORDER BY due_at LIMIT 1",
    );
    let Some::<Mail>(oldest) = oldest.bind(state).bind(now).fetch_optional(db).await? else {
        return Ok(None);
    };
    // Look for mail of a more urgent kind than the oldest. There is a separate query for each kind,
    // because each then reads one row of an index, however long the backlog is.
    for kind in Kind::VARIANTS.iter().take_while(|kind| by_kind && **kind < oldest.kind) {
        let urgent = sqlx::query_as(
            "SELECT * FROM outbox WHERE state = $1 AND kind = $3 AND due_at <= $2 AND leased_until <= $2
             ORDER BY due_at LIMIT 1",
        );
        if let Some(mail) =
            urgent.bind(state).bind(now).bind(kind.name()).fetch_optional(db).await?
        {
            return Ok(Some(mail));
        }
    }
    Ok(Some(oldest))
}
