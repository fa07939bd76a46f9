//! Sends queued mail over SMTP, at least once. A mail was checked against the `email` limit before
//! it was queued, so retries do not spend more points.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    Mail, State, Transport,
    alerts::Alerts,
    failure::{Blame, Failure},
    letters, order,
    outbox::LEASE,
};
use crate::{
    db::{Db, Id, Time},
    services::Services,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(3 * 24 * 3600);

/// Delivers one mail that is due. Returns whether there was one.
pub(super) async fn step(
    services: &Services,
    transport: &Transport,
    alerts: &Alerts,
    handled: u64,
) -> sqlx::Result<bool> {
    let Some(Mail { id, .. }) = order::next(&services.db, &[State::Queued], handled).await? else {
        return Ok(false);
    };
    // Another worker may have leased this mail first.
    let Some(mail) = lease(&services.db, id).await? else { return Ok(true) };

    let letter = letters::compose(services, &mail).await?;
    let result = tokio::select! {
        result = transport.send(&mail.id, &mail.recipient, &letter) => result,
        never = keep_leased(&services.db, &mail) => match never {},
    };
    match result {
        Ok(_) => mark_as_sent(&services.db, &mail).await?,
        Err(failure) => {
            let state = after_failure(&mail, &failure, alerts);
            store_failure(&services.db, &mail, state, &failure).await?
        }
    }
    Ok(true)
}

fn after_failure(mail: &Mail, failure: &Failure, alerts: &Alerts) -> State {
    let is_hopeless =
        failure.blame == Blame::ThisMail || Time::now().since(mail.queued_at) > GIVE_UP_AFTER;
    let reason = mail.masked(&failure.reason);
    tracing::warn!(mail = %mail.id, attempts = mail.attempts, reason, will_retry = !is_hopeless, "a mail was not delivered");
    if is_hopeless {
        alerts.note_failure(reason);
        return State::Failed;
    }
    if failure.blame == Blame::Us {
        alerts.note_refusal_of_us(reason);
    }
    State::Queued
}

async fn lease(db: &Db, id: Id) -> sqlx::Result<Option<Mail>> {
    let now = Time::now();
    let lease = sqlx::query_as(
        "UPDATE outbox SET leased_until = $3, attempts = attempts + 1
         WHERE id = $1 AND state = 'queued' AND due_at <= $2 AND leased_until <= $2 RETURNING *",
    );
    lease.bind(id).bind(now).bind(now + LEASE).fetch_optional(db).await
}

/// Renews the lease while the mail is being sent, so that no other worker sends it again when the
/// SMTP server is slow. If this process dies, the lease expires and another worker takes over.
async fn keep_leased(db: &Db, mail: &Mail) -> std::convert::Infallible {
    loop {
        sleep(LEASE / 3).await;
        let extend = sqlx::query("UPDATE outbox SET leased_until = $2 WHERE id = $1");
        // An error is ignored. At worst the lease expires, and the mail is sent twice.
        let _ = extend.bind(&mail.id).bind(Time::now() + LEASE).execute(db).await;
    }
}

/// A sent mail's `due_at` is the time at which it was sent, which `alerts.rs` reads.
async fn mark_as_sent(db: &Db, mail: &Mail) -> sqlx::Result<()> {
    let update = sqlx::query(
        "UPDATE outbox SET state = 'sent', reason = '', blame = '', due_at = $2, leased_until = 0
         WHERE id = $1 AND state = 'queued'",
    );
    update.bind(&mail.id).bind(Time::now()).execute(db).await.map(drop)
}

/// Stores the failure and releases the lease. If the mail stays queued, it is retried after a pause
/// that doubles with each attempt, up to `LONGEST_PAUSE`.
async fn store_failure(db: &Db, mail: &Mail, state: State, failure: &Failure) -> sqlx::Result<()> {
    let pause = Duration::from_secs(1 << (mail.attempts - 1).clamp(0, 16)).min(LONGEST_PAUSE);
    sqlx::query(
        "UPDATE outbox SET state = $2, reason = $3, blame = $4, due_at = $5, leased_until = 0,
             refused_at = CASE WHEN refused_at = 0 AND $4 IN ('deferred', 'unclear') THEN $6 ELSE refused_at END
         WHERE id = $1 AND state = 'queued'",
    )
    .bind(&mail.id)
    .bind(<&str>::from(state))
    .bind(&failure.reason)
    .bind(<&str>::from(failure.blame))
    .bind(Time::now() + pause)
    .bind(Time::now())
    .execute(db)
    .await
    .map(drop)
}
