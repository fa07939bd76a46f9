//! The background loops that check outbox mail against the limit and deliver it. Every instance
//! runs them. A worker leases a row before it handles it, so that other workers skip that row.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Transport, admit, alerts::Alerts, deliver};
use crate::services::Services;

const DELIVERIES_AT_ONCE: usize = 4;
const IDLE_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);

/// Runs until `stop` is cancelled, and then returns when the steps in progress have finished. With
/// no `transport`, mail is queued but not delivered.
pub async fn run(services: Services, transport: Option<Transport>, stop: CancellationToken) {
    let admitting = repeat(&stop, |handled| admit::step(&services, handled));
    let Some(transport) = &transport else { return admitting.await };
    let alerts = Alerts::default();
    let delivering = (0..DELIVERIES_AT_ONCE)
        .map(|_| repeat(&stop, |handled| deliver::step(&services, transport, &alerts, handled)));
    tokio::join!(
        admitting,
        join_all(delivering),
        stop.run_until_cancelled(alerts.watch(&services))
    );
    alerts.report_failures(&services);
}

/// `step` returns whether it found a mail to handle. It is told how many it has handled so far,
/// which `order` uses to give every kind of mail a turn.
async fn repeat<F: Future<Output = sqlx::Result<bool>>>(
    stop: &CancellationToken,
    step: impl Fn(u64) -> F,
) {
    let mut handled = 0;
    while !stop.is_cancelled() {
        let pause = match step(handled).await {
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
