//! Checks links and notices in the outbox against the `email` limit, one mailbox at a time. A mail
//! that is allowed is queued for delivery, and one that is refused waits.

use std::time::Duration;

use limiter::Charge;

use super::{Kind, Mail, State, merge, order, outbox::LEASE};
use crate::{
    accounts::users,
    db::{Db, ROWS_IN_A_STEP, Time},
    services::Services,
};

/// How many sign-up mails may wait for one mailbox. Older ones are deleted. Without this cap,
/// sign-ups for `ana+1@`, `ana+2@` and so on could pile up without end.
const MOST_WAITING_SIGNUPS: i64 = 10;

/// Handles the next mail that is due, together with all waiting mail for the same mailbox. Returns
/// whether any mail was due.
pub(super) async fn step(services: &Services, handled: u64) -> sqlx::Result<bool> {
    let db = &services.db;
    // New mail is picked first, since most waiting mail that was woken early still cannot go.
    let Some(next) = order::next(db, &[State::New, State::Waiting], handled).await? else {
        return Ok(false);
    };
    let mut mails = lease(db, &next).await?;
    // Within a mailbox, waiting mail goes first, so a stream of new requests cannot starve a notice.
    mails.sort_by_key(|mail| (mail.state == State::New, mail.kind, mail.id.clone()));

    let mut refused_until = None;
    for mut mail in mails {
        if refused_until.is_some() && mail.state == State::Waiting {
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
        match spend(services, &mail).await {
            Ok(charge) => queue(db, &mail, charge).await?,
            Err(wait) => {
                let until = *refused_until.insert(next_try(services, &mail, wait));
                if mail.state == State::New {
                    merge::hold(db, &mail, until).await?;
                }
            }
        }
    }
    if let Some(until) = refused_until {
        postpone(db, &next.recipient.mailbox(), until).await?;
    }
    Ok(true)
}

/// Spends a point of the `email` limit. If the limit refuses, returns how long to wait.
async fn spend(services: &Services, mail: &Mail) -> Result<Charge, Duration> {
    let (limit, key) = services.limits.email.of(&mail.recipient);
    // A waiting mail has been refused once already. Peeking first avoids reporting another
    // violation each time it is checked.
    if mail.state == State::Waiting
        && let Some(wait) = limit.peek(&key).await.retry_after()
    {
        return Err(wait);
    }
    limit.claim(&key).spend().await.map_err(|refusal| refusal.retry_after().unwrap_or_default())
}

/// When to check a refused mail again. If its limit is an override that ends before the `wait` does, the
/// limit may have room by then.
fn next_try(services: &Services, mail: &Mail, wait: Duration) -> Time {
    let after_the_wait = Time::now() + wait;
    let end = services.limits.email.end_of_the_override(&mail.recipient);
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

/// Deletes `mail`. Unless it is a sign-up, this also looks at the next 500 new mails of its kind, and deletes
/// those whose recipient has no account. So a flood of requests for invented addresses delays no real mail.
async fn discard(db: &Db, mail: &Mail) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM outbox WHERE id = $1").bind(&mail.id).execute(db).await?;
    if mail.kind == Kind::Signup {
        return Ok(());
    }
    let delete = sqlx::query(
        "DELETE FROM outbox
         WHERE id IN (SELECT id FROM outbox WHERE state = 'new' AND kind = $1 ORDER BY due_at LIMIT $2)
           AND NOT EXISTS (SELECT 1 FROM users WHERE users.email = outbox.recipient)",
    );
    delete.bind(mail.kind.name()).bind(ROWS_IN_A_STEP as i64).execute(db).await.map(drop)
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

/// Queues the mail for delivery. If that fails, or another worker has done it, the point is given back.
async fn queue(db: &Db, mail: &Mail, charge: Charge) -> sqlx::Result<()> {
    let update = sqlx::query(
        "UPDATE outbox SET state = 'queued', kind = $2, queued_at = $3, due_at = $3, leased_until = 0
         WHERE id = $1 AND state IN ('new', 'waiting')",
    );
    let queued = update.bind(&mail.id).bind(mail.kind.name()).bind(Time::now()).execute(db).await;
    if !queued.as_ref().is_ok_and(|queued| queued.rows_affected() == 1) {
        charge.refund().await;
    }
    queued.map(drop)
}
