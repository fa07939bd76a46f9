//! Reads a Redis URL. No message repeats a part of it, since any part may hold some of a password.

use fred::prelude::Config;
use url::Url;

use super::address::Address;
use crate::ConfigError;

const ENCODE_THE_PASSWORD: &str = "its password must be percent-encoded: \
    write # as %23, / as %2F, ? as %3F, @ as %40, & as %26, + as %2B and % as %25";

/// Not `Debug`: it holds the password.
pub(crate) struct RedisUrl {
    pub deployment: Deployment,
    /// The main host, and then each `node`.
    pub hosts: Vec<Address>,
    /// The login, the database and TLS.
    pub config: Config,
}

pub(crate) enum Deployment {
    /// One server, or else a node of a Cluster, which only that server can tell.
    Plain,
    Cluster,
    /// The sentinels have a login of their own.
    Sentinel {
        service: String,
        username: Option<String>,
        password: Option<String>,
    },
}

impl RedisUrl {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let text = with_known_scheme(text.trim())?;
        if has_an_unencoded_password(&text) {
            return Err(problem(ENCODE_THE_PASSWORD));
        }
        let mut url = Url::parse(&text).map_err(problem)?;
        let deployment = deployment(&url)?;

        let default_port = if let Deployment::Sentinel { .. } = deployment { 26379 } else { 6379 };
        let mut hosts = vec![address(&url, default_port)?];
        if !matches!(deployment, Deployment::Plain) {
            for node in options(&url, "node") {
                hosts.push(address(&node_as_url(&node)?, default_port)?);
            }
        }

        // A Cluster has no databases to choose from.
        if let Deployment::Cluster = deployment {
            url.set_path("");
        }
        let database = url.path().strip_prefix('/').unwrap_or_default();
        if !database.is_empty() && database.parse::<u8>().is_err() {
            return Err(problem("its path must be the number of a database, such as /0"));
        }
        let mut config = Config::from_url_centralized(url.as_str()).map_err(|_| {
            problem("its login is not UTF-8, or the system's certificates cannot be read")
        })?;
        // Database 0 needs no `SELECT`, which an ACL or a Cluster may refuse.
        config.database.take_if(|database| *database == 0);
        Ok(Self { deployment, hosts, config })
    }
}

/// The client takes any scheme, and without TLS support would connect to `rediss` in clear text.
fn with_known_scheme(url: &str) -> Result<String, ConfigError> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let scheme = scheme.to_lowercase().replacen("valkey", "redis", 1);
    match scheme.split_once('-').unwrap_or((&scheme, "")) {
        ("rediss", _) if !cfg!(feature = "tls") => {
            Err(problem("TLS needs the crate's `tls` feature"))
        }
        ("redis" | "rediss", "" | "sentinel" | "cluster") => Ok(format!("{scheme}://{rest}")),
        _ => Err(problem(
            "it must start with redis://, redis-sentinel:// or redis-cluster://, and with rediss for TLS",
        )),
    }
}

/// A `/`, `?` or `#` in a password ends the host early, and leaves the login's `@` further back. The
/// rest may still parse, as in `redis://ana:48#wren@host`, whose host would be `ana`.
fn has_an_unencoded_password(url: &str) -> bool {
    let (_, rest) = url.split_once("://").unwrap_or_default();
    let after_the_host = rest.find(['/', '?', '#']).map_or("", |end| &rest[end..]);
    // The sentinels' login is in options, where an `@` is in order, and a `#` is not.
    let is_sentinel_login = |part: &str| part.starts_with("sentinel");
    after_the_host
        .split(['?', '&'])
        .any(|part| part.contains(if is_sentinel_login(part) { '#' } else { '@' }))
}

fn deployment(url: &Url) -> Result<Deployment, ConfigError> {
    let option = |name| options(url, name).next();
    Ok(match url.scheme().split_once('-') {
        Some((_, "cluster")) => Deployment::Cluster,
        Some((_, "sentinel")) => Deployment::Sentinel {
            service: option("sentinelServiceName").ok_or_else(|| {
                problem("it must name the service, as in ?sentinelServiceName=main")
            })?,
            username: option("sentinelUsername"),
            password: option("sentinelPassword"),
        },
        _ => Deployment::Plain,
    })
}

fn options(url: &Url, name: &str) -> impl Iterator<Item = String> {
    url.query_pairs().filter(move |(found, _)| found == name).map(|(_, value)| value.into())
}

/// A `node` is read as a URL of its own, so that it can be written in any way that the main host can.
fn node_as_url(node: &str) -> Result<Url, ConfigError> {
    Url::parse(&format!("redis://{}", node.trim()))
        .ok()
        .filter(|url| matches!(url.path(), "" | "/"))
        .ok_or_else(|| problem("each `node` must be a host, or a host and a port"))
}

fn address(url: &Url, default_port: u16) -> Result<Address, ConfigError> {
    let host = url.host_str().ok_or_else(|| problem("a host is missing"))?;
    Ok(Address::new(host, url.port().unwrap_or(default_port)))
}

fn problem(why: impl ToString) -> ConfigError {
    ConfigError::Url(why.to_string())
}
