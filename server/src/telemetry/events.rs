//! Copies events out of the log, so that Axiom gets exactly what the log has.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::broadcast;
use tracing::Subscriber;
use tracing_serde::fields::AsMap;
use tracing_subscriber::{Layer, layer::Context};

use crate::db::{Id, Time};

/// A reader that falls this far behind loses the oldest. Nobody ever waits for a reader.
const CAPACITY: usize = 8192;

/// The fields of the log line, with `_time`, `level` and an `id` that survives a retry.
pub type Event = Arc<Value>;

#[derive(Clone)]
pub(super) struct Tap(broadcast::Sender<Event>);

impl Default for Tap {
    fn default() -> Self {
        Self(broadcast::Sender::new(CAPACITY))
    }
}

impl Tap {
    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.0.subscribe()
    }
}

impl<S: Subscriber> Layer<S> for Tap {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let Ok(mut fields) = serde_json::to_value(event.field_map()) else { return };
        fields["_time"] = json!(Time::now().rfc3339());
        fields["level"] = json!(event.metadata().level().as_str());
        fields["id"] = json!(Id::generate());
        // Fails only when nobody is reading.
        let _ = self.0.send(Arc::new(fields));
    }
}
