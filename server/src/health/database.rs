//! Tests whether the database takes writes. The result is used by `/readyz`, the metrics, and the
//! events `database_down` and `database_up`.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    db::{self, Probe},
    services::Services,
    telemetry::EVENTS,
};

const PROBE_EVERY: Duration = Duration::from_secs(1);

/// Tries a write about once a second, until the future is dropped. A failure is only reported:
/// requests still use the database, because reads may work when writes do not.
pub async fn watch_database(services: &Services) {
    let instance = &services.site.instance;
    let mut probe = Probe::new(services.db.clone());
    let mut down_since = None;
    loop {
        let result = probe.write().await;
        services.database_is_down.store(result.is_err(), Relaxed);
        match (result, down_since) {
            (Err(error), None) => {
                down_since = Some(Instant::now());
                let cause = db::with_advice(error).to_string();
                tracing::error!(target: EVENTS, event = "database_down", instance, cause, "the database takes no writes");
            }
            (Ok(()), Some(since)) => {
                down_since = None;
                let duration_ms = since.elapsed().as_millis() as u64;
                tracing::info!(target: EVENTS, event = "database_up", instance, duration_ms, "the database takes writes again");
            }
            (Ok(()), None) | (Err(_), Some(_)) => {}
        }
        sleep(PROBE_EVERY).await;
    }
}
