//! The settings, each a flag and an environment variable. The limits are in `policies.rs`.
//!
//! URLs that may hold a password stay text here and are parsed where they are used, because clap
//! repeats a value that it refuses. For the same reason nothing here is `Debug`.

use std::{net::SocketAddr, num::NonZeroU8, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use lettre::message::Mailbox;
use limiter::{Builder, ConfigError, Limiter, http::TrustedProxies};
use url::Url;

use crate::policies::{LimitSettings, Limits};

/// What `serve` and `demo` share.
#[derive(Args, Clone)]
pub struct SiteSettings {
    /// The address to serve on
    #[arg(long, env, default_value = "127.0.0.1:3000")]
    pub listen: SocketAddr,
    /// How long an idle connection is kept. Make it longer than your proxy keeps its own
    #[arg(long, env, default_value = "75s", value_parser = duration)]
    pub idle_timeout: Duration,
    /// Whom people who are locked out can ask for help
    #[arg(long, env)]
    pub support_contact: Option<String>,
    /// An address to serve Prometheus metrics on
    #[arg(long, env)]
    pub metrics_listen: Option<SocketAddr>,
    #[command(flatten)]
    pub limits: LimitSettings,
    #[command(flatten)]
    pub telemetry: TelemetrySettings,
}

#[derive(Args, Clone)]
pub struct ServeSettings {
    /// The address that people use, and the only source of links in mail [default: from LISTEN]
    #[arg(long, env, value_parser = public_url)]
    pub public_url: Option<Url>,
    /// Proxies that are believed about the client's address, as comma-separated CIDRs
    #[arg(long, env)]
    pub trusted_proxies: Option<TrustedProxies>,
    /// The header in which those proxies give it
    #[arg(long, env, default_value = "X-Forwarded-For")]
    pub client_ip_header: String,
    /// smtps://user:password@host, smtp://host:587?tls=required, or smtp://host:25 in clear text
    #[arg(long, env, hide_env_values = true)]
    pub smtp_url: Option<String>,
    /// The sender of all mail [default: no-reply@ the public host]
    #[arg(long, env)]
    pub mail_from: Option<Mailbox>,
    #[command(flatten)]
    pub database: DatabaseSettings,
    #[command(flatten)]
    pub redis: RedisSettings,
    #[command(flatten)]
    pub site: SiteSettings,
}

#[derive(Args, Clone)]
pub struct DatabaseSettings {
    /// A sqlite:// or postgres:// URL
    #[arg(long, env, hide_env_values = true, default_value = "sqlite://catraca.db")]
    pub database_url: String,
}

#[derive(Args, Clone)]
pub struct RedisSettings {
    /// A redis://, rediss://, redis-sentinel:// or redis-cluster:// URL; without it, limits are
    /// counted in memory
    #[arg(long, env, hide_env_values = true)]
    pub redis_url: Option<String>,
    /// A PEM file of the authorities to trust for Redis's TLS, in place of the system's
    #[arg(long, env)]
    pub redis_ca_file: Option<PathBuf>,
    /// What every Redis key starts with. Give each deployment on one Redis its own
    #[arg(long, env, default_value = "catraca")]
    pub redis_prefix: String,
    /// On a sharded Redis, how many slots to put the keys into, so that decisions can share a call. Changing
    /// it starts all counts afresh
    #[arg(long, env)]
    pub redis_buckets: Option<NonZeroU8>,
    #[command(flatten)]
    pub timeout: RedisTimeout,
}

#[derive(Args, Clone, Copy)]
pub struct RedisTimeout {
    /// The longest that a request waits for Redis
    #[arg(long, env, default_value = "250ms", value_parser = duration)]
    pub redis_timeout: Duration,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Logs")]
pub struct TelemetrySettings {
    /// How to write the log, which goes to standard error
    #[arg(long, env, default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
    /// The full ingest URL of an Axiom dataset, to send events to
    #[arg(long, env, hide_env_values = true)]
    pub axiom_url: Option<String>,
    /// An Axiom API token that may ingest into that dataset
    #[arg(long, env, hide_env_values = true)]
    pub axiom_token: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl ServeSettings {
    pub fn proxies(&self) -> anyhow::Result<TrustedProxies> {
        let proxies = self.trusted_proxies.clone().unwrap_or_default();
        proxies.header(&self.client_ip_header).context("CLIENT_IP_HEADER")
    }

    /// `address` is the one that the server listens on.
    pub fn public_url(&self, address: SocketAddr) -> Result<Url, url::ParseError> {
        self.public_url.clone().map_or_else(|| Url::parse(&format!("http://{address}")), Ok)
    }
}

impl RedisSettings {
    pub fn url(&self) -> Option<&str> {
        given(&self.redis_url)
    }

    /// Adds this Redis to a limiter, if there is one.
    pub fn apply(&self, builder: Builder) -> Builder {
        let prefix = self.redis_prefix.trim().trim_end_matches(':');
        let builder = builder.namespace(prefix).timeout(self.timeout.redis_timeout);
        let builder = self.redis_ca_file.iter().fold(builder, Builder::ca_file);
        let builder = self.redis_buckets.into_iter().fold(builder, Builder::cluster_buckets);
        self.url().into_iter().fold(builder, Builder::redis)
    }
}

impl LimitSettings {
    pub fn start(&self, builder: Builder) -> anyhow::Result<(Limiter, Limits)> {
        let builder = self.instances.into_iter().fold(builder, Builder::instances);
        let builder = builder.max_local_keys(self.local_keys.get());
        let limiter = builder.start().map_err(|error| {
            let setting = setting_at_fault(&error);
            anyhow::Error::new(error).context(setting)
        })?;
        let limits = Limits::new(&limiter, self)?;
        Ok((limiter, limits))
    }
}

pub fn setting_at_fault(error: &ConfigError) -> &'static str {
    match error {
        ConfigError::Name(_) => "REDIS_PREFIX",
        ConfigError::CaFile(_) => "REDIS_CA_FILE",
        _ => "REDIS_URL",
    }
}

/// Compose files and hosting panels pass a variable that is not set as empty, so empty means not
/// set. `DATABASE_URL` is the exception: falling back to SQLite would be worse than stopping.
pub fn ignore_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |name: &std::ffi::OsStr| {
        name != "DATABASE_URL" && std::env::var(name).is_ok_and(|value| value.trim().is_empty())
    };
    let command = command
        .mut_args(|arg| if arg.get_env().is_some_and(is_empty) { arg.env(None) } else { arg });
    command.mut_subcommands(ignore_empty_variables)
}

/// A flag that is set to nothing counts as not set, too.
pub fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

pub fn duration(text: &str) -> anyhow::Result<Duration> {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 366 * 24 * 3600);
    // To humantime `30M` is thirty months.
    let duration = humantime::parse_duration(&text.trim().to_lowercase())?;
    ensure!((Duration::from_millis(1)..=TEN_YEARS).contains(&duration), "expected 1ms to 10 years");
    Ok(duration)
}

fn public_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text)?;
    let is_origin = url.as_str() == format!("{}/", url.origin().ascii_serialization());
    ensure!(
        is_origin && matches!(url.scheme(), "http" | "https"),
        "expected a scheme and a host with no path, such as https://example.com"
    );
    Ok(url)
}
