mod check;
mod limits;
mod user;

use axum::Router;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::{
    config::{ServeSettings, ignore_empty_variables},
    demo::{self, DemoSettings},
    server::Server,
    telemetry::Telemetry,
};

/// A reference web application about rate limiting, and who suffers when Redis goes down
#[derive(Parser)]
#[command(name = "catraca", version)]
pub enum Command {
    /// Run everything on loopback, with its own Redis and inbox, and a lab to break them in
    Demo(Box<DemoSettings>),
    /// Run in production
    Serve(Box<ServeSettings>),
    /// Try the settings of `serve`, without serving or migrating
    Check(Box<check::Command>),
    /// Manage accounts
    #[command(subcommand)]
    User(user::Command),
    /// List, show, lift or impose locks, on every instance
    #[command(subcommand)]
    Limits(Box<limits::Command>),
}

impl Command {
    pub fn from_arguments() -> Self {
        let matches = ignore_empty_variables(Self::command()).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    pub async fn run(self) -> anyhow::Result<()> {
        // Fails only if there is one already.
        #[allow(deprecated, reason = "ring is what fred, lettre and sqlx are built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        match self {
            Self::Demo(demo) => {
                Telemetry::during(&demo.site.telemetry, async |t| demo::run(&demo, t).await).await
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
    Server::prepare(settings.clone(), telemetry, None)
        .await?
        .run(Router::new(), |routes| routes)
        .await
}
