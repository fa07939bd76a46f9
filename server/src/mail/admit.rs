//! Asks the `email` limit for links and notices, one mailbox at a time.

use std::time::Duration;

use super::{Kind, Mail, State, outbox::LEASE};
use crate::{
    accounts::users,
    db::{Db, Time},
    services::App,
};

/// A waiting notice lists this many events, and counts the rest.
pub(super) const MOST_EVENTS_LISTED: i64 = 20;

/// Handles one mailbox that has something due. Returns whether there was one.
pub(super) async fn step(app: &App) -> sqlx::Result<bool> {
    let Some(mut mails) = lease_a_mailbox(&app.db).await? else { return Ok(false) };
    // What has waited goes first, so a stream of new requests cannot starve a notice.
    mails.sort_by_key(|mail| (mail.state == State::New, mail.kind, mail.id.clone()));
    for mut mail in mails {
        match (mail.kind, users::find(&app.db, &mail.recipient).await?) {
            (Kind::Signup, Some(_)) if mail.state == State::New => mail.kind = Kind::Reset,
            (Kind::Signup, None) => {}
            // There is nothing to send, so nothing is spent.
            (Kind::Signup, Some(_)) | (_, None) => {
                sqlx::query("DELETE FROM outbox WHERE id = $1")
                    .bind(&mail.id)
                    .execute(&app.db)
                    .await?;
                continue;
            }
            (_, Some(_)) => {}
        }
        match spend(app, &mail).await {
            None => queue(&app.db, &mail).await?,
            Some(wait) => hold(&app.db, &mail, Time::now() + wait).await?,
        }
    }
    Ok(true)
}

/// Returns the wait, if the limit is spent.
async fn spend(app: &App, mail: &Mail) -> Option<Duration> {
    let (limit, key) = (&app.limits.email, mail.recipient.mailbox_key());
    // A mail that is still waiting is no new violation.
    if mail.state == State::Waiting
        && let Some(wait) = limit.peek(&key).await.retry_after()
    {
        return Some(wait);
    }
    limit.consume(&key).await.retry_after()
}

async fn lease_a_mailbox(db: &Db) -> sqlx::Result<Option<Vec<Mail>>> {
    let now = Time::now();
    let due = sqlx::query_scalar(
        "SELECT mailbox FROM outbox
         WHERE state IN ('new', 'waiting') AND due_at <= $1 AND leased_until <= $1
         ORDER BY due_at LIMIT 1",
    );
    let Some::<String>(mailbox) = due.bind(now).fetch_optional(db).await? else { return Ok(None) };
    let lease = sqlx::query_as(
        "UPDATE outbox SET leased_until = $3
         WHERE mailbox = $1 AND state IN ('new', 'waiting') AND leased_until <= $2 RETURNING *",
    );
    lease.bind(mailbox).bind(now).bind(now + LEASE).fetch_all(db).await.map(Some)
}

async fn queue(db: &Db, mail: &Mail) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE outbox SET state = 'queued', kind = $2, queued_at = $3, due_at = $3, leased_until = 0
         WHERE id = $1 AND state IN ('new', 'waiting')",
    )
    .bind(&mail.id)
    .bind(mail.kind.name())
    .bind(Time::now())
    .execute(db)
    .await
    .map(drop)
}

/// Makes the mail wait, or joins it to the one of its kind that is waiting already.
async fn hold(db: &Db, mail: &Mail, until: Time) -> sqlx::Result<()> {
    if mail.state == State::Waiting {
        let postpone = sqlx::query(
            "UPDATE outbox SET due_at = $2, leased_until = 0 WHERE id = $1 AND state = 'waiting'",
        );
        return postpone.bind(&mail.id).bind(until).execute(db).await.map(drop);
    }
    let mut tx = db.begin().await?;
    let take = sqlx::query("DELETE FROM outbox WHERE id = $1 AND state = 'new'");
    if take.bind(&mail.id).execute(&mut *tx).await?.rows_affected() == 1 {
        sqlx::query(
            "INSERT INTO outbox (id, kind, recipient, mailbox, subject, body, state, created_at, due_at)
             VALUES ($1, $2, $3, $4, '', $5, 'waiting', $6, $7)
             ON CONFLICT (kind, recipient) WHERE state = 'waiting' DO UPDATE SET
                 events = outbox.events + 1,
                 body = outbox.body || CASE WHEN outbox.events < $8 THEN excluded.body ELSE '' END",
        )
        .bind(&mail.id)
        .bind(mail.kind.name())
        .bind(&mail.recipient)
        .bind(mail.recipient.mailbox())
        .bind(&mail.body)
        .bind(mail.created_at)
        .bind(until)
        .bind(MOST_EVENTS_LISTED)
        .execute(&mut *tx)
        .await?;
    }
    tx.commit().await
}
