//! The command line: parses the arguments, and runs the chosen subcommand.

mod check;
#[cfg(feature = "demo")]
mod demo;
mod limits;
mod user;

use axum::Router;
use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    config::{ServeSettings, parse_trimmed},
    server::Server,
    services::Additions,
    telemetry::Telemetry,
};

/// A reference web application about rate limiting, and who suffers when Redis goes down
#[derive(Parser)]
#[command(name = "catraca", version)]
pub enum Command {
    /// Run a demo on this machine, with its own Redis, a mail inbox, and a lab page for breaking
    /// Redis
    #[cfg(feature = "demo")]
    Demo(Box<demo::Command>),
    /// Run the server in production, after creating or migrating its database
    Serve(Box<ServeSettings>),
    /// Try what `serve` would do with the database, Redis, the mail relay and Axiom. The database is
    /// rolled back, and Axiom gets one test event
    Check(Box<check::Command>),
    /// Manage accounts
    #[command(subcommand)]
    User(user::Command),
    /// Show, unlock, block, exempt or change the rate of an IP address or an account, on all instances
    #[command(subcommand)]
    Limits(Box<limits::Command>),
}

impl Command {
    pub fn from_arguments() -> Self {
        let matches = parse_trimmed(Self::command());
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    pub async fn run(self) -> anyhow::Result<()> {
        // Installing fails only if a TLS provider is installed already, so the error is ignored.
        #[allow(deprecated, reason = "ring is what fred, lettre and sqlx are built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        match self {
            #[cfg(feature = "demo")]
            Self::Demo(demo) => {
                Telemetry::during(&demo.site.telemetry, async |t| demo.run(t).await).await
            }
            Self::Serve(settings) => {
                Telemetry::during(&settings.site.telemetry, async |t| serve(&settings, t).await)
                    .await
            }
            Self::Limits(command) => {
                Telemetry::during(&command.settings().telemetry, async |_| command.run().await)
                    .await
            }
            Self::Check(command) => check::run(&command).await,
            Self::User(command) => command.run().await,
        }
    }
}

async fn serve(settings: &ServeSettings, telemetry: &Telemetry) -> anyhow::Result<()> {
    ignore_hang_ups()?;
    Server::prepare(settings.clone(), telemetry, Additions::default())
        .await?
        .run(Router::new(), |routes| routes)
        .await
}

/// Log rotation and `reload` commands send SIGHUP, which would otherwise end the process.
fn ignore_hang_ups() -> std::io::Result<()> {
    let mut hang_ups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hang_ups.recv().await.is_some() {
            tracing::info!("SIGHUP is ignored: restart the server to apply new settings");
        }
    });
    Ok(())
}
