//! Logs the alert `mail_stalled` when queued mail is not being delivered, and `mail_failed` when a
//! mail has failed permanently.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{Mail, State, depth};
use crate::{db::Time, services::Services, telemetry::EVENTS};

const LOOK_EVERY: Duration = Duration::from_secs(5);
const STALLED_AFTER: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(super) struct Alerts {
    /// How many mails have failed for good since the last event, and why the last one did.
    failed: Mutex<(u64, String)>,
    /// The reason, if the relay has refused our sender, login or quota since the last check.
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

/// Logs `mail_stalled` if a mail has been queued for `STALLED_AFTER`, and returns whether it
/// logged. After a `refusal` any queued mail counts, because the relay will probably keep refusing
/// until the operator fixes something.
async fn report_a_stall(services: &Services, refusal: Option<String>) -> sqlx::Result<bool> {
    let since = if refusal.is_some() { Time::now() } else { Time::now() - STALLED_AFTER };
    let oldest = sqlx::query_as(
        "SELECT * FROM outbox WHERE state = 'queued' AND queued_at <= $1 ORDER BY queued_at LIMIT 1",
    );
    let Some::<Mail>(oldest) = oldest.bind(since).fetch_optional(&services.db).await? else {
        return Ok(false);
    };
    let queued = depth(&services.db, State::Queued).await?;
    tracing::error!(
        target: EVENTS,
        event = "mail_stalled",
        instance = services.site.instance,
        queued,
        oldest_seconds = Time::now().since(oldest.queued_at).as_secs(),
        cause = refusal.unwrap_or_else(|| oldest.masked(&oldest.reason)),
        "mail is not getting out",
    );
    Ok(true)
}
