use std::{sync::Arc, time::Duration};

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use limiter::{Health, Observer, Outcome, Policy, Source};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tokio::time::timeout;

use crate::{
    mail::{self, State},
    services::App,
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const DATABASE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Metrics {
    pub hashes: HashMetrics,
    decisions: Family<[(&'static str, String); 3], Counter>,
    store_calls: Histogram,
}

#[derive(Clone, Default)]
pub struct HashMetrics {
    pub checks: Counter,
    pub running: Gauge,
    pub waiting: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let store_calls = Histogram::new(exponential_buckets(0.000_125, 2.0, 14));
        Self { hashes: HashMetrics::default(), decisions: Family::default(), store_calls }
    }
}

impl Observer for Metrics {
    fn decision(&self, policy: &Policy, outcome: Outcome, source: Source) {
        let labels = [
            ("policy", policy.name().into()),
            ("outcome", outcome.to_string()),
            ("source", source.to_string()),
        ];
        self.decisions.get_or_create(&labels).inc();
    }

    fn store_call(&self, took: Duration) {
        self.store_calls.observe(took.as_secs_f64());
    }
}

impl Metrics {
    /// Any path gives the metrics.
    pub fn routes(self, app: App) -> Router {
        let shared = Arc::new((self, app));
        let scrape = async move || ([(CONTENT_TYPE, OPEN_METRICS)], shared.0.text(&shared.1).await);
        Router::new().fallback(get(scrape))
    }

    async fn text(&self, app: &App) -> String {
        let breaker_open = Gauge::<i64>::default();
        breaker_open.set((app.limiter.health() == Health::Down).into());
        let outbox = Family::<[(&str, &str); 1], Gauge>::default();
        for state in [State::New, State::Waiting, State::Queued] {
            // With the database down the depth is unknown, and so left out.
            let Ok(Ok(depth)) = timeout(DATABASE_TIMEOUT, mail::depth(&app.db, state)).await else {
                break;
            };
            outbox.get_or_create(&[("state", state.into())]).set(depth);
        }

        let HashMetrics { checks, running, waiting } = self.hashes.clone();
        let mut registry = Registry::with_prefix("catraca");
        registry.register("decisions", "Limiter decisions", self.decisions.clone());
        registry.register(
            "store_call_seconds",
            "Time of a call to Redis",
            self.store_calls.clone(),
        );
        registry.register("breaker_open", "1 while Redis counts as down", breaker_open);
        registry.register("outbox_depth", "Mails not yet sent", outbox);
        registry.register("password_checks", "Passwords hashed to check them", checks);
        registry.register("hashes_running", "Hashes on a core", running);
        registry.register("hashes_waiting", "Hashes waiting for a core", waiting);
        let mut text = String::new();
        // Writing to a `String` cannot fail.
        let _ = encode(&mut text, &registry);
        text
    }
}

/// Raises a gauge by one for as long as it lives.
pub struct Raised(Gauge);

impl Raised {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        self.0.dec();
    }
}
