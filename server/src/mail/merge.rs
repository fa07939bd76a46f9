//! Merges links or notices of one kind to one address that the limit cannot allow now. So a flood of
//! requests about one account makes only a few rows. A merged mail's `events` counts its requests, and its
//! `body` has a line for each of the first.

use super::{
    Mail,
    outbox::{Draft, REFUSALS_LINGER},
};
use crate::db::{Connection, Db, Time};

/// A merged notice lists this many events, and gives only the number of the rest.
pub(super) const MOST_EVENTS_LISTED: usize = 20;

/// Merges the draft into a mail that is in the outbox, and returns whether it did. That is the mail that
/// waits for the limit, if there is one. Otherwise, if more mails are unchecked than the limit's `capacity`,
/// it is the first one beyond that capacity.
///
/// A waiting mail becomes due soon, since the limit may have room by now. A waiting sign-up takes no more
/// requests here, because it is dropped if its account has been created, and a new request is not.
pub(super) async fn into_an_earlier_mail(
    tx: &mut Connection,
    draft: &Draft<'_>,
    capacity: u32,
) -> sqlx::Result<bool> {
    let merge = sqlx::query(
        "UPDATE outbox SET
             events = events + 1,
             body = body || CASE WHEN events < $4 THEN $3 ELSE '' END,
             due_at = CASE WHEN due_at < $5 THEN due_at ELSE $5 END
         WHERE (state IN ('new', 'waiting')) IS TRUE AND id = COALESCE(
             (SELECT id FROM outbox WHERE state = 'waiting' AND kind = $1 AND recipient = $2 AND $1 <> 'signup'),
             (SELECT id FROM outbox WHERE state = 'new' AND kind = $1 AND recipient = $2
              ORDER BY id LIMIT 1 OFFSET $6))",
    );
    let merge = merge.bind(draft.kind.name()).bind(draft.recipient).bind(draft.body);
    let merge = merge.bind(MOST_EVENTS_LISTED as i64).bind(Time::now() + REFUSALS_LINGER);
    Ok(merge.bind(i64::from(capacity)).execute(tx).await?.rows_affected() == 1)
}

/// Makes a new mail wait, because the limit has refused it. If a mail of the same kind to the same address
/// is already waiting, the new one is merged into it.
pub(super) async fn hold(db: &Db, mail: &Mail, until: Time) -> sqlx::Result<()> {
    let mut tx = db.begin().await?;
    // The text is read again, since requests may have been merged into the mail meanwhile.
    let take =
        sqlx::query_as("DELETE FROM outbox WHERE id = $1 AND state = 'new' RETURNING body, events");
    let taken: Option<(String, i64)> = take.bind(&mail.id).fetch_optional(&mut *tx).await?;
    if let Some((body, events)) = taken {
        sqlx::query(
            "INSERT INTO outbox (id, kind, recipient, mailbox, subject, body, events, state, created_at, due_at)
             VALUES ($1, $2, $3, $4, '', $5, $6, 'waiting', $7, $8)
             ON CONFLICT (kind, recipient) WHERE state = 'waiting' DO UPDATE SET
                 events = outbox.events + excluded.events,
                 body = outbox.body || CASE WHEN outbox.events < $9 THEN excluded.body ELSE '' END",
        )
        .bind(&mail.id)
        .bind(mail.kind.name())
        .bind(&mail.recipient)
        .bind(mail.recipient.mailbox())
        .bind(body)
        .bind(events)
        .bind(mail.created_at)
        .bind(until)
        .bind(MOST_EVENTS_LISTED as i64)
        .execute(&mut *tx)
        .await?;
    }
    tx.commit().await
}
