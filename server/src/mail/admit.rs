//! Checks links and notices in the outbox against the `email` limit, one mailbox at a time. A mail
//! that is allowed is queued for delivery, and one that is refused waits.

use std::time::Duration;

use super::{Kind, Mail, State, order, outbox::LEASE};
use crate::{
    accounts::users,
    db::{Db, Time},
    services::Services,
};

/// Notices of one kind to one address are merged while they wait. The merged mail lists this many
/// events, and gives only the number of the rest.
pub(super) const MOST_EVENTS_LISTED: i64 = 20;

/// How many sign-up mails may wait for one mailbox. Older ones are deleted. Without this cap,
/// sign-ups for `ana+1@`, `ana+2@` and so on could pile up without end.
const MOST_WAITING_SIGNUPS: i64 = 10;

/// Handles the next mail that is due, together with all waiting mail for the same mailbox. Returns
/// whether any mail was due.
pub(super) async fn step(services: &Services, handled: u64) -> sqlx::Result<bool> {
    let db = &services.db;
    let Some(next) = order::next(db, &[State::Waiting, State::New], handled).await? else {
        return Ok(false);
    };
    let mut mails = lease(db, &next).await?;
    // Waiting mail goes before new mail, so a stream of new requests cannot starve a notice.
    mails.sort_by_key(|mail| (mail.state == State::New, mail.kind, mail.id.clone()));

    let mut spent_until = None;
    for mut mail in mails {
        if spent_until.is_some() && mail.state == State::Waiting {
            continue;
        }
        match (mail.kind, users::find(db, &mail.recipient).await?) {
            // Someone who signs up with an address that has an account gets a reset link instead.
            (Kind::Signup, Some(_)) if mail.state == State::New => mail.kind = Kind::Reset,
            (Kind::Signup, None) => {}
            // The account was created while this sign-up waited, or the mail is for an account that
            // does not exist. Nothing is sent, so no point is spent.
            (Kind::Signup, Some(_)) | (_, None) => {
                discard(db, &mail).await?;
                continue;
            }
            (_, Some(_)) => {}
        }
        match spend(services, &mail).await.map(|wait| next_try(services, &mail, wait)) {
            None => queue(db, &mail).await?,
            Some(time) if mail.state == State::New => {
                hold(db, &mail, *spent_until.insert(time)).await?
            }
            Some(time) => spent_until = Some(time),
        }
    }
    if let Some(until) = spent_until {
        postpone(db, &next.recipient.mailbox(), until).await?;
    }
    Ok(true)
}

/// Spends a point of the `email` limit. If the limit refuses, returns how long to wait.
async fn spend(services: &Services, mail: &Mail) -> Option<Duration> {
    let (limit, key) = services.email_limit(&mail.recipient);
    // A waiting mail has been refused once already. Peeking first avoids reporting another
    // violation each time it is checked.
    if mail.state == State::Waiting
        && let Some(wait) = limit.peek(&key).await.retry_after()
    {
        return Some(wait);
    }
    limit.consume(&key).await.retry_after()
}

/// When to check a refused mail again. If its limit is an override that ends before the `wait` does, the
/// limit may have room by then.
fn next_try(services: &Services, mail: &Mail, wait: Duration) -> Time {
    let after_the_wait = Time::now() + wait;
    let end = services.overrides.end_of_the_email_override(&mail.recipient);
    end.map_or(after_the_wait, |end| end.min(after_the_wait))
}

/// Leases `next` and the waiting mail for its mailbox, so that other workers skip those rows.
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

/// Deletes `mail`, and also every new reset, unlock or lock notice for an address with no account.
/// Deleting them together keeps a flood of requests for invented addresses from delaying real mail.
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

/// Makes all waiting mail for the mailbox due at `until`, and releases its leases. Waiting sign-ups
/// beyond the newest `MOST_WAITING_SIGNUPS` are deleted first.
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

/// Makes a new mail wait. If a mail of the same kind to the same address is already waiting, the
/// new one is merged into it.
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
