//! Sets up logging. Some log lines are events, such as a rate limit violation or an alert. Those
//! are also counted for the metrics and, if it is configured, sent to the log service Axiom.

mod axiom;
mod backlog;
mod events;
mod shipper;
mod writer;

use std::io::{IsTerminal, stderr};

use prometheus_client::metrics::counter::Counter;
use tracing::Level;
use tracing_subscriber::{
    EnvFilter,
    filter::{FilterExt, Targets},
    fmt,
    prelude::*,
};

pub use self::{axiom::Axiom, events::EventCounts, writer::DroppedLines};
use self::{backlog::Backlog, events::Tap, shipper::Shipper, writer::LogWriter};
use crate::config::{LogFormat, TelemetrySettings, given};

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

        // Events are always logged. `RUST_LOG` filters only the other lines.
        let events =
            Targets::new().with_targets([(EVENTS, Level::INFO), (LIMITER_EVENTS, Level::INFO)]);
        let wanted = given(&settings.log_filter).and_then(|wanted| EnvFilter::try_new(wanted).ok());
        let wanted = wanted.unwrap_or_else(|| "info,sqlx=warn".into());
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
        warning.inspect(|warning| tracing::warn!("{warning}"));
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
