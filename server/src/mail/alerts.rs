//! Logs the alert `mail_stalled` when queued mail is not being delivered, and `mail_failed` when a
//! mail has failed permanently.
//!
//! `mail_stalled` wakes somebody, so refusals of one recipient must not be able to raise it. Anybody can sign up
//! with a mistyped address, which the relay then refuses for three days.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{Mail, State, depth};
use crate::{
    db::{Db, Time},
    services::Services,
    telemetry::EVENTS,
};

const LOOK_EVERY: Duration = Duration::from_secs(5);
const STALLED_AFTER: Duration = Duration::from_secs(5 * 60);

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
        loop {
            self.report_failures(services);
            let refusal = self.refused_us.lock().take();
            // A failed query is ignored here. The event `database_down` reports database faults.
            if Instant::now() >= quiet_until
                && let Ok(true) = report_a_stall(services, refusal).await
            {
                quiet_until = Instant::now() + STALLED_AFTER;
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

/// Logs `mail_stalled` if mail is not getting out, and returns whether it logged.
async fn report_a_stall(services: &Services, refusal_of_us: Option<String>) -> sqlx::Result<bool> {
    let db = &services.db;
    // A relay that refuses us will go on doing so until the operator acts, so there is no use in waiting.
    let queued_before =
        if refusal_of_us.is_some() { Time::now() } else { Time::now() - STALLED_AFTER };
    let oldest = match oldest_never_refused(db, queued_before).await? {
        Some(mail) => Some(mail),
        None => oldest_of_several_refused(db).await?,
    };
    let Some(oldest) = oldest else { return Ok(false) };
    let queued = depth(db, State::Queued).await?;
    tracing::error!(
        target: EVENTS,
        event = "mail_stalled",
        instance = services.site.instance,
        queued,
        oldest_seconds = Time::now().since(oldest.queued_at).as_secs(),
        cause = refusal_of_us.unwrap_or_else(|| oldest.masked(&oldest.reason)),
        "mail is not getting out",
    );
    Ok(true)
}

/// The oldest mail that was queued before that time, and whose recipient and message the relay has never
/// refused. What holds such a mail up is an outage, a backlog or a refusal of us.
async fn oldest_never_refused(db: &Db, queued_before: Time) -> sqlx::Result<Option<Mail>> {
    let oldest = sqlx::query_as(
        "SELECT * FROM outbox WHERE state = 'queued' AND refused_at = 0 AND queued_at <= $1
         ORDER BY queued_at LIMIT 1",
    );
    oldest.bind(queued_before).fetch_optional(db).await
}

/// Looks for mails that were first refused after the last mail was sent. If they are for several
/// mailboxes, returns the oldest. A "try later" counts only once its mail has been queued for
/// `STALLED_AFTER`. The `due_at` of a sent mail is the time at which it was sent.
async fn oldest_of_several_refused(db: &Db) -> sqlx::Result<Option<Mail>> {
    let one_for_each_mailbox = sqlx::query_as(
        "SELECT * FROM outbox WHERE id IN (
             SELECT MIN(id) FROM outbox
             WHERE state = 'queued' AND (blame = 'unclear' OR queued_at <= $1)
               AND refused_at > (SELECT COALESCE(MAX(due_at), 0) FROM outbox WHERE state = 'sent')
             GROUP BY mailbox)
         ORDER BY queued_at LIMIT $2",
    );
    let refused =
        one_for_each_mailbox.bind(Time::now() - STALLED_AFTER).bind(SEVERAL_MAILBOXES as i64);
    let refused: Vec<Mail> = refused.fetch_all(db).await?;
    let are_several = refused.len() == SEVERAL_MAILBOXES;
    Ok(refused.into_iter().next().filter(|_| are_several))
}
