//! Sets up logging. Some log lines are events, such as a rate limit violation or an alert. Those
//! are also counted for the metrics and, if it is configured, sent to the log service Axiom.

mod axiom;
mod backlog;
mod events;
mod shipper;
mod writer;

use std::io::{IsTerminal, stderr};

use prometheus_client::metrics::counter::Counter;
use tracing::{Level, Metadata};
use tracing_subscriber::{
    filter::{FilterExt, Targets, filter_fn},
    fmt,
    prelude::*,
};

pub use self::{axiom::Axiom, events::EventCounts, writer::DroppedLines};
use self::{backlog::Backlog, events::Tap, shipper::Shipper, writer::LogWriter};
use crate::config::{LogFormat, TelemetrySettings};

/// The `tracing` target of the application's own events.
pub const EVENTS: &str = "catraca::event";
/// The `tracing` target of the line that is logged for each request, at the level `debug`.
pub const REQUESTS: &str = "catraca::request";
const LIMITER_EVENTS: &str = "limiter::event";

pub struct Telemetry {
    tap: Tap,
    backlog: Backlog,
    shipper: Option<Shipper>,
    writer: LogWriter,
}

impl Telemetry {
    /// Sets up logging and runs `work`. Then it waits a few seconds at most for queued events to
    /// reach Axiom and for queued lines to be written.
    pub async fn during(
        settings: &TelemetrySettings,
        work: impl AsyncFnOnce(&Self) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let telemetry = Self::start(settings)?;
        let result = work(&telemetry).await;
        if let Some(shipper) = telemetry.shipper {
            shipper.finish().await;
        }
        telemetry.writer.finish().await;
        result
    }

    fn start(settings: &TelemetrySettings) -> anyhow::Result<Self> {
        let backlog = Backlog::default();
        let axiom = Axiom::new(settings)?;
        let warning = axiom.as_ref().and_then(Axiom::warning);
        let shipper = axiom.map(|axiom| Shipper::start(axiom, backlog.clone()));
        let tap = Tap::new(shipper.is_some().then(|| backlog.clone()));

        // `TRACE` allows every level. Stating it lets `tracing` still skip the levels that `RUST_LOG`
        // disables before it asks any filter.
        let skip_pgpass_warning =
            filter_fn(|metadata| !quotes_a_password(metadata)).with_max_level_hint(Level::TRACE);
        let wanted = settings.log_filter.clone().and(skip_pgpass_warning);
        // Events are always logged. `RUST_LOG` filters only the other lines.
        let events =
            Targets::new().with_targets([(EVENTS, Level::INFO), (LIMITER_EVENTS, Level::INFO)]);
        let writer = LogWriter::start();
        let log = fmt::layer().with_writer(writer.queue.clone()).with_ansi(stderr().is_terminal());
        let log = match settings.log_format {
            LogFormat::Text => log.boxed(),
            LogFormat::Json => log.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry()
            .with(log.with_filter(wanted.or(events.clone())))
            .with(tap.clone().with_filter(events))
            .try_init()?;
        if let Some(warning) = warning {
            tracing::warn!("{warning}");
        }
        Ok(Self { tap, backlog, shipper, writer })
    }

    pub fn event_counts(&self) -> EventCounts {
        self.tap.counts.clone()
    }

    pub fn dropped_lines(&self) -> DroppedLines {
        self.writer.dropped_lines.clone()
    }

    /// Counts the events that will never be in Axiom.
    pub fn lost_events(&self) -> Counter {
        self.backlog.lost.clone()
    }
}

/// Whether this is sqlx's warning about a malformed entry in PostgreSQL's password file, `.pgpass`.
/// That warning quotes the whole entry in its field `line`.
fn quotes_a_password(metadata: &Metadata<'_>) -> bool {
    metadata.target().ends_with("::pgpass") && metadata.fields().field("line").is_some()
}
