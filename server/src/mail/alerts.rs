//! Logs the alert `mail_stalled` when mail is not being checked or delivered, and `mail_failed` when a
//! mail has failed permanently.
//!
//! `mail_stalled` wakes somebody, so refusals of one recipient must not be able to raise it. Anybody can sign up
//! with a mistyped address, which the relay then refuses for three days.

use std::time::Duration;

use parking_lot::Mutex;
use sqlx::AssertSqlSafe;
use tokio::time::{Instant, sleep};

use super::{Kind, Mail, State, depth};
use crate::{
    db::{Db, Time},
    services::Services,
    telemetry::EVENTS,
};

const LOOK_EVERY: Duration = Duration::from_secs(5);
const STALLED_AFTER: Duration = Duration::from_secs(5 * 60);

/// A mail is normally checked against the limit within a second of being due.
const UNCHECKED_AFTER: Duration = Duration::from_secs(30);

/// Refusals for this many mailboxes, with no mail sent between them, point to a fault of ours.
const SEVERAL_MAILBOXES: usize = 3;

#[derive(Default)]
pub(super) struct Alerts {
    /// How many mails have failed for good since the last event, and why the last one did.
    failed: Mutex<(u64, String)>,
    /// The reason, if a delivery has failed with `Blame::Us` since the last check.
    refused_us: Mutex<Option<String>>,
}

impl Alerts {
    pub fn note_failure(&self, cause: String) {
        let mut failed = self.failed.lock();
        *failed = (failed.0 + 1, cause);
    }

    pub fn note_refusal_of_us(&self, cause: String) {
        *self.refused_us.lock() = Some(cause);
    }

    pub async fn watch(&self, services: &Services) {
        let mut quiet_until = Instant::now();
        // Unchecked mail is reported only if two passes of this loop in a row find some, since the worker needs
        // a moment to catch up after a start or an outage.
        let mut had_a_backlog = false;
        loop {
            self.report_failures(services);
            let refusal = self.refused_us.lock().take();
            if Instant::now() >= quiet_until {
                // A failed query is ignored here. The event `database_down` reports database faults.
                let backlog = unchecked_mail(&services.db).await.ok().flatten();
                let has_lasted = std::mem::replace(&mut had_a_backlog, backlog.is_some());
                let undelivered = undelivered_mail(&services.db, refusal).await.ok().flatten();
                if let Some(stall) = undelivered.or(backlog.filter(|_| has_lasted)) {
                    report(services, stall);
                    (quiet_until, had_a_backlog) = (Instant::now() + STALLED_AFTER, false);
                }
            }
            sleep(LOOK_EVERY).await;
        }
    }

    pub fn report_failures(&self, services: &Services) {
        if let (count @ 1.., cause) = std::mem::take(&mut *self.failed.lock()) {
            let instance = &services.site.instance;
            tracing::warn!(target: EVENTS, event = "mail_failed", instance, count, cause, "mail has failed for good");
        }
    }
}

struct Stall {
    mails: i64,
    since: Time,
    cause: String,
}

fn report(services: &Services, Stall { mails, since, cause }: Stall) {
    tracing::error!(
        target: EVENTS,
        event = "mail_stalled",
        instance = services.site.instance,
        queued = mails,
        oldest_seconds = Time::now().since(since).as_secs(),
        cause,
        "mail is not getting out",
    );
}

/// Looks for mail whose check against the limit is overdue.
async fn unchecked_mail(db: &Db) -> sqlx::Result<Option<Stall>> {
    let overdue = sqlx::query_as(AssertSqlSafe(format!(
        "SELECT COUNT(*), MIN(due_at) FROM outbox WHERE {} AND state IN ('new', 'waiting') AND due_at <= $1",
        Kind::sql_for_any_kind()
    )));
    let (mails, since): (i64, Option<Time>) =
        overdue.bind(Time::now() - UNCHECKED_AFTER).fetch_one(db).await?;
    let cause = "mail has piled up before its check against the limit".into();
    Ok(since.map(|since| Stall { mails, since, cause }))
}

/// Looks for queued mail that is not getting out.
async fn undelivered_mail(db: &Db, refusal_of_us: Option<String>) -> sqlx::Result<Option<Stall>> {
    // A relay that refuses us will go on doing so until the operator acts, so there is no use in waiting.
    let queued_before =
        if refusal_of_us.is_some() { Time::now() } else { Time::now() - STALLED_AFTER };
    let oldest = match oldest_never_refused(db, queued_before).await? {
        Some(mail) => Some(mail),
        None => oldest_of_several_refused(db).await?,
    };
    let Some(oldest) = oldest else { return Ok(None) };
    let cause = refusal_of_us.unwrap_or_else(|| match oldest.reason.as_str() {
        "" => "mail has piled up before its delivery".into(),
        reason => oldest.masked(reason),
    });
    Ok(Some(Stall { mails: depth(db, State::Queued).await?, since: oldest.queued_at, cause }))
}

/// The oldest mail that was queued before that time, and whose recipient and message the relay has never
/// refused. What holds such a mail up is an outage, a backlog or a refusal of us.
async fn oldest_never_refused(db: &Db, queued_before: Time) -> sqlx::Result<Option<Mail>> {
    let oldest = sqlx::query_as(AssertSqlSafe(format!(
        "SELECT * FROM outbox WHERE {} AND state = 'queued' AND refused_at = 0 AND queued_at <= $1
         ORDER BY queued_at LIMIT 1",
        Kind::sql_for_any_kind()
    )));
    oldest.bind(queued_before).fetch_optional(db).await
}

/// Looks for mails that were first refused after the last mail was sent. If they are for several
/// mailboxes, returns the oldest. A "try later" counts only once its mail has been queued for
/// `STALLED_AFTER`. The `due_at` of a sent mail is the time at which it was sent.
async fn oldest_of_several_refused(db: &Db) -> sqlx::Result<Option<Mail>> {
    let one_for_each_mailbox = sqlx::query_as(AssertSqlSafe(format!(
        "SELECT * FROM outbox WHERE id IN (
             SELECT MIN(id) FROM outbox
             WHERE {} AND state = 'queued' AND (blame = 'unclear' OR queued_at <= $1)
               AND refused_at > (SELECT COALESCE(MAX(due_at), 0) FROM outbox WHERE state = 'sent')
             GROUP BY mailbox)
         ORDER BY queued_at LIMIT $2",
        Kind::sql_for_any_kind()
    )));
    let refused =
        one_for_each_mailbox.bind(Time::now() - STALLED_AFTER).bind(SEVERAL_MAILBOXES as i64);
    let refused: Vec<Mail> = refused.fetch_all(db).await?;
    let are_several = refused.len() == SEVERAL_MAILBOXES;
    Ok(refused.into_iter().next().filter(|_| are_several))
}
