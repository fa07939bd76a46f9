//! The settings, each a flag and an environment variable. The limits are in `policies.rs`.
//!
//! URLs that may hold a password stay text here and are parsed where they are used, because clap
//! repeats a value that it refuses. For the same reason nothing here is `Debug`.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use lettre::message::Mailbox;
use limiter::{Builder, Limiter, http::TrustedProxies};
use url::Url;

use crate::policies::{LimitSettings, Limits};

/// What `serve` and `demo` share.
#[derive(Args, Clone)]
pub struct SiteSettings {
    /// The address to serve on
    #[arg(long, env, default_value = "127.0.0.1:3000")]
    pub listen: SocketAddr,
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
    /// Proxies whose X-Forwarded-For is believed, as comma-separated CIDRs
    #[arg(long, env)]
    pub trusted_proxies: Option<TrustedProxies>,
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
    #[command(flatten)]
    pub timeout: RedisTimeout,
}

#[derive(Args, Clone, Copy)]
pub struct RedisTimeout {
    /// The longest that a request waits for Redis
    #[arg(long, env, default_value = "250ms", value_parser = duration)]
    redis_timeout: Duration,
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

impl RedisSettings {
    pub fn url(&self) -> Option<&str> {
        given(&self.redis_url)
    }

    /// Adds this Redis to a limiter, if there is one.
    pub fn apply(&self, builder: Builder) -> Builder {
        let builder = builder.namespace("catraca").timeout(self.timeout.redis_timeout);
        self.url().into_iter().fold(builder, Builder::redis)
    }
}

impl LimitSettings {
    pub fn start(&self, builder: Builder) -> anyhow::Result<(Limiter, Limits)> {
        let builder = self.instances.into_iter().fold(builder, Builder::instances);
        let limiter = builder.start().context("REDIS_URL")?;
        let limits = Limits::new(&limiter, self)?;
        Ok((limiter, limits))
    }
}

/// A variable that is set to nothing counts as not set.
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
