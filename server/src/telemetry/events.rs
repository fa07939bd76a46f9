//! Copies each event as it is logged, for Axiom and the metrics.

use std::sync::Arc;

use prometheus_client::metrics::{counter::Counter, family::Family};
use serde_json::{Value, json};
use tokio::sync::broadcast;
use tracing::Subscriber;
use tracing_serde::fields::AsMap;
use tracing_subscriber::{Layer, layer::Context};

use crate::db::{Id, Time};

/// A reader that falls this far behind loses the oldest. Nobody ever waits for a reader.
const CAPACITY: usize = 8192;

/// The fields of the log line, with `_time`, `level` and an `id`, which stays the same if the event
/// is sent to Axiom again.
pub type Event = Arc<Value>;

/// How often each has happened, by name. An event that sums up several cases adds its `count`.
pub type EventCounts = Family<[(&'static str, String); 1], Counter>;

/// These are exported as 0 before they first happen, since Prometheus sees no increase in a series
/// that has just appeared.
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
        // Fails only when nobody is reading.
        let _ = self.readers.send(Arc::new(fields));
    }
}
