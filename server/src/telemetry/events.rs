//! A `tracing` layer that counts each logged event for the metrics, and passes a copy on for Axiom.

use prometheus_client::metrics::{counter::Counter, family::Family};
use serde_json::{Value, json};
use tracing::{Level, Subscriber};
use tracing_serde::fields::AsMap;
use tracing_subscriber::{Layer, layer::Context};

use super::backlog::Backlog;
use crate::db::{Id, Time};

/// How often each event has happened, by name. An event that summarises several occurrences adds
/// its `count` field instead of one.
pub type EventCounts = Family<[(&'static str, String); 1], Counter>;

/// The counters of these events are exported as 0 from the start. Prometheus sees no increase in a
/// series that has just appeared, so an alert would otherwise miss the first occurrence.
const ALERTS: [&str; 9] = [
    "database_down",
    "lock_log_failed",
    "overrides_stale",
    "store_degraded",
    "store_evicts",
    "proxy_untrusted",
    "proxy_header_missing",
    "mail_stalled",
    "mail_failed",
];

#[derive(Clone)]
pub(super) struct Tap {
    pub counts: EventCounts,
    /// `None` if Axiom is not set up.
    backlog: Option<Backlog>,
}

impl Tap {
    pub fn new(backlog: Option<Backlog>) -> Self {
        let counts = EventCounts::default();
        for name in ALERTS {
            counts.get_or_create(&[("event", name.into())]).inc_by(0);
        }
        Self { counts, backlog }
    }
}

impl<S: Subscriber> Layer<S> for Tap {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let Ok(fields) = serde_json::to_value(event.field_map()) else { return };
        let name = fields["event"].as_str().unwrap_or_default().into();
        let count = fields["count"].as_u64().unwrap_or(1);
        self.counts.get_or_create(&[("event", name)]).inc_by(count);
        if let Some(backlog) = &self.backlog {
            backlog.push(for_axiom(fields, *event.metadata().level()));
        }
    }
}

/// Adds `_time`, `level` and an `id` to the fields of a log line. The id stays the same if the event is
/// sent again.
pub(super) fn for_axiom(mut fields: Value, level: Level) -> Value {
    fields["_time"] = json!(Time::now().rfc3339());
    fields["level"] = json!(level.as_str());
    fields["id"] = json!(Id::generate());
    fields
}
