//! When a recipient is over the limit, their links or notices of one kind are merged into one mail. So a
//! flood of requests about one account leaves only a few rows. A merged mail's `events` counts its requests,
//! and a notice's `body` has a line for each of the first 20.

use super::{Mail, outbox::REFUSALS_LINGER};
use crate::db::{Connection, Db, Time};

/// A merged notice lists this many events, and gives only the number of the rest.
pub(super) const MOST_EVENTS_LISTED: usize = 20;

/// Merges `mail`, which this transaction has just inserted, into an earlier mail of its kind and recipient:
///
/// - If one is waiting for the limit, into that one. It becomes due soon, since the limit may have room now.
///   Sign-ups are left to [`hold`]: if the account exists by now, a waiting sign-up is dropped, while a new one
///   becomes a reset.
/// - Otherwise into an unchecked one that the limit cannot allow. With a `capacity` of five, the first six
///   requests keep their rows, and later ones join the sixth.
///
/// The same statements run whether or not anything is merged. Only mail to real accounts waits, so a quicker
/// answer would reveal that the account exists.
pub(super) async fn into_an_earlier_mail(
    tx: &mut Connection,
    mail: &Mail,
    capacity: u32,
) -> sqlx::Result<()> {
    let merge = sqlx::query(
        "UPDATE outbox SET
             events = events + 1,
             body = body || CASE WHEN events < $5 THEN $4 ELSE '' END,
             due_at = CASE WHEN due_at < $6 THEN due_at ELSE $6 END
         WHERE state IN ('new', 'waiting') AND id = COALESCE(
             (SELECT id FROM outbox WHERE state = 'waiting' AND kind = $2 AND recipient = $3 AND $2 <> 'signup'),
             (SELECT id FROM outbox WHERE state = 'new' AND kind = $2 AND recipient = $3 AND id <> $1
              ORDER BY id LIMIT 1 OFFSET $7))",
    );
    let merge = merge.bind(&mail.id).bind(mail.kind.name()).bind(&mail.recipient).bind(&mail.body);
    let merge = merge.bind(MOST_EVENTS_LISTED as i64).bind(Time::now() + REFUSALS_LINGER);
    let is_merged = merge.bind(i64::from(capacity)).execute(&mut *tx).await?.rows_affected() == 1;

    // No row has the empty id, so a mail that was not merged stays.
    let delete = sqlx::query("DELETE FROM outbox WHERE id = $1");
    delete.bind(if is_merged { mail.id.as_str() } else { "" }).execute(tx).await.map(drop)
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
