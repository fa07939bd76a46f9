//! The settings, each a flag and an environment variable. The limits are in `policies.rs`.
//!
//! A URL that may hold a password is a `String` here, and is parsed where it is used, because clap
//! prints any value that it fails to parse. No type here implements `Debug`, which could also print
//! a password.

use std::{env, ffi::OsString, net::SocketAddr, num::NonZeroU8, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use clap::{Arg, ArgMatches, Args, ValueEnum, value_parser};
use lettre::message::Mailbox;
use limiter::{Builder, ConfigError, Health, Limiter, Store, http::TrustedProxies};
use tracing_subscriber::EnvFilter;
use url::Url;

use crate::{
    db,
    policies::{LimitSettings, Limits},
};

const DATABASE_CONNECTIONS: u32 = 13;
const DATABASE_TIMEOUT_SECONDS: u64 = 2;
const LIMITERS_CONNECTIONS: u32 = 3;
const LOG_FILTER: &str = "info,sqlx=warn";

/// The settings that both `serve` and `demo` take.
#[derive(Args, Clone)]
pub struct SiteSettings {
    /// The IP address and port on which to serve HTTP
    #[arg(long, env, default_value = "127.0.0.1:3000")]
    pub listen: SocketAddr,
    /// How long an idle HTTP connection is kept open. Make it longer than your reverse proxy keeps
    /// its idle connections, or visitors can get 502 errors
    #[arg(long, env, default_value = "75s", value_parser = duration)]
    pub idle_timeout: Duration,
    /// How to contact support, such as an email address. It is shown to people who are locked out
    #[arg(long, env)]
    pub support_contact: Option<String>,
    /// The IP address and port on which to serve Prometheus metrics, which have no password. If not
    /// set, metrics are not served
    #[arg(long, env)]
    pub metrics_listen: Option<SocketAddr>,
    #[command(flatten)]
    pub limits: LimitSettings,
    #[command(flatten)]
    pub telemetry: TelemetrySettings,
}

#[derive(Args, Clone)]
pub struct ServeSettings {
    /// The URL at which people reach this site, without a path. Links in mail start with it, so a
    /// remote mail relay needs it
    /// [default: from LISTEN]
    #[arg(long, env, value_parser = public_url)]
    pub public_url: Option<Url>,
    /// The reverse proxies that are trusted to report the client's IP address, as comma-separated
    /// addresses or CIDRs
    #[arg(long, env)]
    pub trusted_proxies: Option<TrustedProxies>,
    /// The HTTP header in which trusted proxies report the client's IP address
    #[arg(long, env, default_value = "X-Forwarded-For")]
    pub client_ip_header: String,
    /// The mail relay, such as smtps://user:password@host or smtp://user:password@host:587. A remote
    /// relay must have verified TLS, unless the URL says otherwise, as with ?tls=none. If not set,
    /// mail is stored but not sent
    #[arg(long, env, hide_env_values = true)]
    pub smtp_url: Option<String>,
    /// A PEM file of the certificate authorities to trust for the mail relay, in place of the
    /// system's. It may be the relay's own certificate
    #[arg(long, env)]
    pub smtp_ca_file: Option<PathBuf>,
    /// The From address of all mail [default: no-reply@ the host of PUBLIC_URL]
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
    /// The database, as a sqlite:// or postgres:// URL. To run several instances, use PostgreSQL.
    /// A remote PostgreSQL must have verified TLS, unless the URL's sslmode says otherwise
    #[arg(long, env, hide_env_values = true, default_value = "sqlite://catraca.db")]
    pub database_url: String,
    /// The most connections that this instance opens to the database, from 5 to 1000. Three are
    /// the limiter's. All instances together must stay within PostgreSQL's limits
    #[arg(long, env, default_value_t = DATABASE_CONNECTIONS, value_parser = value_parser!(u32).range(5..=1000))]
    pub database_connections: u32,
    /// The longest that the database may take over one call of the limiter. After that, a limit that counts
    /// there uses its outage mode
    #[arg(long, env, default_value = format!("{DATABASE_TIMEOUT_SECONDS}s"), value_parser = duration)]
    pub database_timeout: Duration,
}

#[derive(Args, Clone)]
pub struct RedisSettings {
    /// The Redis that holds the rate-limit counts, as a redis://, rediss://, redis-sentinel:// or
    /// redis-cluster:// URL. If not set, the limits count in the database
    #[arg(long, env, hide_env_values = true)]
    pub redis_url: Option<String>,
    /// A PEM file of the certificate authorities to trust for TLS to Redis, in place of the
    /// system's. It may be the server's own certificate
    #[arg(long, env)]
    pub redis_ca_file: Option<PathBuf>,
    /// The prefix of every Redis key. Deployments that share a Redis need different prefixes
    #[arg(long, env, default_value = "catraca")]
    pub redis_prefix: String,
    /// On Redis Cluster or another sharded Redis, the number of hash slots to put all keys into,
    /// from 1 to 255, so that calls can be batched and are faster. Changing it resets all counts
    #[arg(long, env)]
    pub redis_buckets: Option<NonZeroU8>,
    #[command(flatten)]
    pub timeout: RedisTimeout,
}

#[derive(Args, Clone, Copy)]
pub struct RedisTimeout {
    /// The longest that Redis may take over one call. After that, the request is handled as if
    /// Redis were down
    #[arg(long, env, default_value = "250ms", value_parser = duration)]
    pub redis_timeout: Duration,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Logs")]
pub struct TelemetrySettings {
    /// The format of the log, which goes to standard error
    #[arg(long, env, default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
    /// Which lines to log, such as info,catraca::request=debug. Events, such as locks and outages,
    /// are always logged
    #[arg(long, env = "RUST_LOG", value_name = "RUST_LOG", default_value = LOG_FILTER, value_parser = log_filter)]
    pub log_filter: EnvFilter,
    /// The full ingest URL of an Axiom dataset, to which events such as locks and outages are sent
    #[arg(long, env, hide_env_values = true)]
    pub axiom_url: Option<String>,
    /// An Axiom API token that may ingest into the dataset of AXIOM_URL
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

    /// `PUBLIC_URL` if it is set, and otherwise a URL made from `address`, where the server
    /// listens.
    pub fn public_url(&self, address: SocketAddr) -> Result<Url, url::ParseError> {
        self.public_url.clone().map_or_else(|| Url::parse(&format!("http://{address}")), Ok)
    }
}

impl DatabaseSettings {
    /// The default settings, for the database at `url`.
    #[cfg(feature = "demo")]
    pub fn at(url: &str) -> Self {
        Self {
            database_url: url.into(),
            database_connections: DATABASE_CONNECTIONS,
            database_timeout: Duration::from_secs(DATABASE_TIMEOUT_SECONDS),
        }
    }

    pub fn location(&self) -> anyhow::Result<db::Location> {
        db::Location::parse(&self.database_url, self.database_connections - LIMITERS_CONNECTIONS)
    }

    /// Gives `builder` the database at the end of `route`, which must be kept while the limiter runs.
    pub fn apply(&self, route: &db::Route, builder: Builder) -> Builder {
        // The tables do not follow `REDIS_PREFIX`, so that a change of that loses no lock.
        let builder = builder.database(route.url.as_str()).database_namespace("catraca");
        builder.database_timeout(self.database_timeout)
    }
}

impl RedisSettings {
    pub fn url(&self) -> Option<&str> {
        given(&self.redis_url)
    }

    /// Configures `builder` with these settings.
    pub fn apply(&self, builder: Builder) -> Builder {
        let prefix = self.redis_prefix.trim_end_matches(':');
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
        self.ensure_complete(limiter.health_of(Store::Redis) != Health::Memory)?;
        let limits = Limits::new(&limiter, self)?;
        Ok((limiter, limits))
    }
}

/// The name of the setting that the operator must change to fix `error`.
pub fn setting_at_fault(error: &ConfigError) -> &'static str {
    match error {
        ConfigError::Name(_) => "REDIS_PREFIX",
        ConfigError::CaFile(_) => "REDIS_CA_FILE",
        ConfigError::DatabaseUrl(_) => "DATABASE_URL",
        _ => "REDIS_URL",
    }
}

/// Parses the command line and the environment, without the white space around any value. No other
/// code needs to trim a setting.
pub fn parse_trimmed(command: clap::Command) -> ArgMatches {
    trim_variables(command).get_matches_from(env::args_os().map(trim_argument))
}

fn trim_argument(argument: OsString) -> OsString {
    let Some(text) = argument.to_str() else { return argument };
    match text.split_once('=').filter(|(flag, _)| flag.starts_with("--")) {
        Some((flag, value)) => format!("{flag}={}", value.trim()).into(),
        None => text.trim().into(),
    }
}

fn trim_variables(command: clap::Command) -> clap::Command {
    command.mut_args(trim_variable).mut_subcommands(trim_variables)
}

fn trim_variable(setting: Arg) -> Arg {
    let Some(name) = setting.get_env() else { return setting };
    let Ok(value) = env::var(name) else { return setting };
    match value.trim() {
        // Compose files and hosting panels pass an unset variable as an empty one. An empty
        // `DATABASE_URL` stays an error, or the server would start on the default file unnoticed.
        "" if name != "DATABASE_URL" => setting.env(None),
        trimmed if trimmed == value => setting,
        // clap reads the environment itself, so the trimmed value is passed as the default instead. A
        // flag still overrides it. It is hidden from `--help`, as it may hold a password.
        trimmed => setting.env(None).default_value(trimmed.to_owned()).hide_default_value(true),
    }
}

/// The value of a setting, or `None` if it is missing or empty, as in `--smtp-url ""`.
pub fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().filter(|value| !value.is_empty())
}

pub fn duration(text: &str) -> anyhow::Result<Duration> {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 366 * 24 * 3600);
    // Convert to lower case first, because humantime reads `30M` as thirty months.
    let duration = humantime::parse_duration(&text.to_lowercase())?;
    ensure!((Duration::from_millis(1)..=TEN_YEARS).contains(&duration), "expected 1ms to 10 years");
    Ok(duration)
}

fn log_filter(text: &str) -> anyhow::Result<EnvFilter> {
    let text = if text.is_empty() { LOG_FILTER } else { text };
    // Trim each part, because `EnvFilter` misreads the space in `info, sqlx=debug`.
    Ok(EnvFilter::try_new(text.split(',').map(str::trim).collect::<Vec<_>>().join(","))?)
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
