//! The loops that move the outbox along. Every instance runs them; leases keep them apart.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Mail, State, Transport, admit, deliver, depth};
use crate::{db::Time, services::Services, telemetry::EVENTS};

const DELIVERIES_AT_ONCE: usize = 4;
const IDLE_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);
/// Longer than SMTP may take, so only a database that hangs meets it.
const LONGEST_STEP: Duration = Duration::from_secs(90);

const STALLED_AFTER: Duration = Duration::from_secs(5 * 60);
const LOOK_FOR_STALLS_EVERY: Duration = Duration::from_secs(5);

/// After `stop`, returns once the steps under way are done.
pub async fn run(services: Services, transport: Option<Transport>, stop: CancellationToken) {
    let admitting = repeat(&stop, |handled| admit::step(&services, handled));
    let Some(transport) = &transport else { return admitting.await };
    let delivering = (0..DELIVERIES_AT_ONCE)
        .map(|_| repeat(&stop, |handled| deliver::step(&services, transport, handled)));
    tokio::join!(
        admitting,
        join_all(delivering),
        stop.run_until_cancelled(watch_for_stalls(&services))
    );
}

/// `step` is told how often it has found work so far, and says whether it has again.
async fn repeat<F: Future<Output = sqlx::Result<bool>>>(
    stop: &CancellationToken,
    step: impl Fn(u64) -> F,
) {
    let mut handled = 0;
    while !stop.is_cancelled() {
        let pause = match timeout(LONGEST_STEP, step(handled))
            .await
            .unwrap_or(Err(sqlx::Error::PoolTimedOut))
        {
            Ok(true) => {
                handled += 1;
                continue;
            }
            Ok(false) => IDLE_PAUSE,
            Err(error) => {
                tracing::warn!(%error, "the mail worker cannot use the database");
                PAUSE_AFTER_ERROR
            }
        };
        stop.run_until_cancelled(sleep(pause)).await;
    }
}

async fn watch_for_stalls(services: &Services) {
    loop {
        // The other loops report a database that is down.
        let stalled = matches!(timeout(LONGEST_STEP, report_a_stall(services)).await, Ok(Ok(true)));
        sleep(if stalled { STALLED_AFTER } else { LOOK_FOR_STALLS_EVERY }).await;
    }
}

async fn report_a_stall(services: &Services) -> sqlx::Result<bool> {
    let oldest = sqlx::query_as(
        "SELECT * FROM outbox WHERE state = 'queued' AND queued_at <= $1 ORDER BY queued_at LIMIT 1",
    );
    let oldest = oldest.bind(Time::now() - STALLED_AFTER).fetch_optional(&services.db).await?;
    let Some::<Mail>(oldest) = oldest else { return Ok(false) };
    let queued = depth(&services.db, State::Queued).await?;
    tracing::error!(
        target: EVENTS,
        event = "mail_stalled",
        instance = services.site.instance,
        queued,
        oldest_seconds = Time::now().since(oldest.queued_at).as_secs(),
        cause = deliver::masked_reason(&oldest, &oldest.reason),
        "mail has been queued for over five minutes",
    );
    Ok(true)
}
