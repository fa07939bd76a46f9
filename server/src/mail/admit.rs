//! Asks the `email` limit for links and notices, one mailbox at a time.

use std::time::Duration;

use super::{Kind, Mail, State, order, outbox::LEASE};
use crate::{
    accounts::users,
    db::{Db, Time},
    services::Services,
};

/// A waiting notice lists this many events, and counts the rest.
pub(super) const MOST_EVENTS_LISTED: i64 = 20;

/// Tags give one mailbox endless addresses to sign up, so only the newest few wait.
const MOST_WAITING_SIGNUPS: i64 = 10;

/// Handles the most urgent mail that is due, and all that waits for its mailbox. Returns whether
/// there was any.
pub(super) async fn step(services: &Services, handled: u64) -> sqlx::Result<bool> {
    let db = &services.db;
    let Some(next) = order::next(db, &[State::Waiting, State::New], handled).await? else {
        return Ok(false);
    };
    let mut mails = lease(db, &next).await?;
    // What has waited goes first, so a stream of new requests cannot starve a notice.
    mails.sort_by_key(|mail| (mail.state == State::New, mail.kind, mail.id.clone()));

    let mut spent_until = None;
    for mut mail in mails {
        if spent_until.is_some() && mail.state == State::Waiting {
            continue;
        }
        match (mail.kind, users::find(db, &mail.recipient).await?) {
            (Kind::Signup, Some(_)) if mail.state == State::New => mail.kind = Kind::Reset,
            (Kind::Signup, None) => {}
            // There is nothing to send, so nothing is spent.
            (Kind::Signup, Some(_)) | (_, None) => {
                discard(db, &mail).await?;
                continue;
            }
            (_, Some(_)) => {}
        }
        match spend(services, &mail).await {
            None => queue(db, &mail).await?,
            Some(wait) if mail.state == State::New => {
                hold(db, &mail, *spent_until.insert(Time::now() + wait)).await?
            }
            Some(wait) => spent_until = Some(Time::now() + wait),
        }
    }
    if let Some(until) = spent_until {
        postpone(db, &next.recipient.mailbox(), until).await?;
    }
    Ok(true)
}

/// Returns the wait, if the limit is spent.
async fn spend(services: &Services, mail: &Mail) -> Option<Duration> {
    let (limit, key) = (&services.limits.email, mail.recipient.mailbox_key());
    // A mail that is still waiting is no new violation.
    if mail.state == State::Waiting
        && let Some(wait) = limit.peek(&key).await.retry_after()
    {
        return Some(wait);
    }
    limit.consume(&key).await.retry_after()
}

async fn lease(db: &Db, next: &Mail) -> sqlx::Result<Vec<Mail>> {
    let now = Time::now();
    let lease = sqlx::query_as(
        "UPDATE outbox SET leased_until = $4
         WHERE ((id = $1 AND state = 'new') OR (mailbox = $2 AND state = 'waiting'))
           AND leased_until <= $3 RETURNING *",
    );
    let lease = lease.bind(&next.id).bind(next.recipient.mailbox());
    lease.bind(now).bind(now + LEASE).fetch_all(db).await
}

/// Also drops every other new mail to an account that does not exist, so that a flood of requests
/// for invented addresses does not stand in front of a real one.
async fn discard(db: &Db, mail: &Mail) -> sqlx::Result<()> {
    sqlx::query(
        "DELETE FROM outbox WHERE id = $1 OR (state = 'new' AND kind IN ('reset', 'unlock', 'locked')
           AND NOT EXISTS (SELECT 1 FROM users WHERE users.email = outbox.recipient))",
    )
    .bind(&mail.id)
    .execute(db)
    .await
    .map(drop)
}

/// All that waits for the mailbox is due again when its limit allows.
async fn postpone(db: &Db, mailbox: &str, until: Time) -> sqlx::Result<()> {
    let trim = sqlx::query(
        "DELETE FROM outbox WHERE mailbox = $1 AND state = 'waiting' AND kind = 'signup' AND id NOT IN (
             SELECT id FROM outbox WHERE mailbox = $1 AND state = 'waiting' AND kind = 'signup'
             ORDER BY id DESC LIMIT $2)",
    );
    trim.bind(mailbox).bind(MOST_WAITING_SIGNUPS).execute(db).await?;
    let postpone = sqlx::query(
        "UPDATE outbox SET due_at = $2, leased_until = 0 WHERE mailbox = $1 AND state = 'waiting'",
    );
    postpone.bind(mailbox).bind(until).execute(db).await.map(drop)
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

/// Makes a new mail wait, or joins it to the one of its kind that is waiting already.
async fn hold(db: &Db, mail: &Mail, until: Time) -> sqlx::Result<()> {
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
