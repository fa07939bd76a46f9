//! The Prometheus metrics, which are served on `METRICS_LISTEN`.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use limiter::{Health, Observer, Outcome, Policy, Source};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use strum::VariantArray;
use tokio::time::timeout;

use crate::{
    accounts::Hasher,
    mail::{self, State},
    overrides::Kind,
    services::Services,
    telemetry::{DroppedLines, EventCounts, Telemetry},
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const DATABASE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Metrics {
    decisions: Family<[(&'static str, String); 3], Counter>,
    store_calls: Histogram,
    events: EventCounts,
    lost_events: Counter,
    dropped_lines: DroppedLines,
}

impl Metrics {
    pub fn new(telemetry: &Telemetry) -> Self {
        let store_calls = Histogram::new(exponential_buckets(0.000_125, 2.0, 14));
        Self {
            decisions: Family::default(),
            store_calls,
            events: telemetry.event_counts(),
            lost_events: telemetry.lost_events(),
            dropped_lines: telemetry.dropped_lines(),
        }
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
    /// A router that answers a GET on any path with the metrics.
    pub fn routes(self, services: Services) -> Router {
        let shared = Arc::new((self, services));
        let scrape = async move || ([(CONTENT_TYPE, OPEN_METRICS)], shared.0.text(&shared.1).await);
        Router::new().fallback(get(scrape))
    }

    async fn text(&self, services: &Services) -> String {
        let breaker_open = zero_or_one(services.limiter.health() == Health::Down);
        let degraded = zero_or_one(services.limiter.is_degraded());
        let database_down = zero_or_one(services.database_is_down.load(Relaxed));
        let dropped_lines = ConstCounter::new(self.dropped_lines.total());
        let outbox = Family::<[(&str, &str); 1], Gauge>::default();
        for state in [State::New, State::Waiting, State::Queued] {
            // If the database fails or is slow, leave the outbox depth out and serve the rest.
            let Ok(Ok(depth)) = timeout(DATABASE_TIMEOUT, mail::depth(&services.db, state)).await
            else {
                break;
            };
            outbox.get_or_create(&[("state", state.into())]).set(depth);
        }

        let overrides = Family::<[(&str, String); 1], Gauge>::default();
        for kind in Kind::VARIANTS {
            let running = services.limits.table.overrides.count_running(*kind) as i64;
            overrides.get_or_create(&[("kind", kind.to_string())]).set(running);
        }

        let Hasher { checks, lanes } = &services.hasher;
        let mut registry = Registry::with_prefix("catraca");
        registry.register("decisions", "Limiter decisions", self.decisions.clone());
        registry.register(
            "store_call_seconds",
            "Time of a call to a store",
            self.store_calls.clone(),
        );
        registry.register("events", "Events, by name", self.events.clone());
        registry.register(
            "axiom_events_lost",
            "Events that Axiom will never have",
            self.lost_events.clone(),
        );
        registry.register(
            "breaker_open",
            "1 while a store or one of its shards is down",
            breaker_open,
        );
        registry.register("degraded", "1 while a tenth of a store's decisions miss it", degraded);
        registry.register("database_down", "1 while the database takes no writes", database_down);
        registry.register("outbox_depth", "Mails not yet sent", outbox);
        registry.register("overrides", "Overrides that are running", overrides);
        registry.register("log_lines_dropped", "Log lines not written", dropped_lines);
        registry.register("password_checks", "Passwords hashed to check them", checks.clone());
        registry.register(
            "hashes_running",
            "Password hashes being computed",
            lanes.running.clone(),
        );
        registry.register("hashes_waiting", "Password hashes in the queue", lanes.waiting.clone());
        let mut text = String::new();
        // Writing to a `String` cannot fail.
        let _ = encode(&mut text, &registry);
        text
    }
}

fn zero_or_one(is_set: bool) -> ConstGauge {
    ConstGauge::new(is_set.into())
}
