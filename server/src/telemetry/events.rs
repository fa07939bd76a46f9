//! A `tracing` layer that counts each logged event for the metrics, and passes a copy on for Axiom.

use std::sync::Arc;

use prometheus_client::metrics::{counter::Counter, family::Family};
use serde_json::{Value, json};
use tokio::sync::broadcast;
use tracing::Subscriber;
use tracing_serde::fields::AsMap;
use tracing_subscriber::{Layer, layer::Context};

use crate::db::{Id, Time};

/// How many events are buffered. A subscriber that falls further behind loses the oldest ones, so
/// logging never has to wait for it.
const CAPACITY: usize = 8192;

/// The fields of the log line, with `_time`, `level` and an `id`, which stays the same if the event
/// is sent to Axiom again.
pub type Event = Arc<Value>;

/// How often each event has happened, by name. An event that summarises several occurrences adds
/// its `count` field instead of one.
pub type EventCounts = Family<[(&'static str, String); 1], Counter>;

/// The counters of these events are exported as 0 from the start. Prometheus sees no increase in a
/// series that has just appeared, so an alert would otherwise miss the first occurrence.
const ALERTS: [&str; 7] = [
    "database_down",
    "store_degraded",
    "store_evicts",
    "proxy_untrusted",
    "proxy_header_missing",
    "mail_stalled",
    "mail_failed",
];

#[derive(Clone)]
pub(super) struct Tap {
    readers: broadcast::Sender<Event>,
    pub counts: EventCounts,
}

impl Default for Tap {
    fn default() -> Self {
        let counts = EventCounts::default();
        for name in ALERTS {
            counts.get_or_create(&[("event", name.into())]).inc_by(0);
        }
        Self { readers: broadcast::Sender::new(CAPACITY), counts }
    }
}

impl Tap {
    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.readers.subscribe()
    }
}

impl<S: Subscriber> Layer<S> for Tap {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let Ok(mut fields) = serde_json::to_value(event.field_map()) else { return };
        let name = fields["event"].as_str().unwrap_or_default().into();
        let count = fields["count"].as_u64().unwrap_or(1);
        self.counts.get_or_create(&[("event", name)]).inc_by(count);
        fields["_time"] = json!(Time::now().rfc3339());
        fields["level"] = json!(event.metadata().level().as_str());
        fields["id"] = json!(Id::generate());
        // Sending fails only if there is no subscriber, as when Axiom is not configured.
        let _ = self.readers.send(Arc::new(fields));
    }
}
