//! Reads a Redis URL. Any part of it may hold some of a password, so no message repeats more of it
//! than the name of an option.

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
        let url = Url::parse(&text).map_err(problem)?;
        let deployment = deployment(&url)?;
        refuse_unused_options(&url, &deployment)?;

        let default_port = if let Deployment::Sentinel { .. } = deployment { 26379 } else { 6379 };
        let mut hosts = vec![address(&url, default_port)?];
        for node in options(&url, "node") {
            hosts.push(address(&node_as_url(&node)?, default_port)?);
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
        if matches!(deployment, Deployment::Cluster) && config.database.is_some() {
            return Err(problem("a Cluster has only the database 0"));
        }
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

/// A `/`, `?` or `#` in a password ends the host early, and leaves the login's `@` after it. The
/// rest may still parse, as in `redis://ana:48#wren@host`, whose host would be `ana`.
fn has_an_unencoded_password(url: &str) -> bool {
    let (_, rest) = url.split_once("://").unwrap_or_default();
    let after_the_host = rest.find(['/', '?', '#']).map_or("", |end| &rest[end..]);
    // The sentinels' login is in options. There an `@` is allowed, but a `&` cuts the password in two.
    let mut follows_a_password = false;
    for part in after_the_host.split(['?', '&']) {
        let has_a_stray_at = part.contains('@') && !part.starts_with("sentinel");
        let is_the_rest_of_a_password =
            follows_a_password && !part.is_empty() && !part.contains('=');
        if part.contains('#') || has_a_stray_at || is_the_rest_of_a_password {
            return true;
        }
        follows_a_password = part.starts_with("sentinelPassword=");
    }
    false
}

/// An ignored option, such as `tls=true`, would make the operator believe that it is in force.
fn refuse_unused_options(url: &Url, deployment: &Deployment) -> Result<(), ConfigError> {
    let used: &[&str] = match deployment {
        Deployment::Plain => &[],
        Deployment::Cluster => &["node"],
        Deployment::Sentinel { .. } => {
            &["node", "sentinelServiceName", "sentinelUsername", "sentinelPassword"]
        }
    };
    for (name, _) in url.query_pairs() {
        if !used.contains(&&*name) {
            let instead = match &*name {
                "tls" | "ssl" => "for TLS, start it with rediss://".into(),
                "db" | "database" => "give the database as its path, such as /3".into(),
                _ if used.is_empty() => "only Sentinel's and Cluster's URLs have options".into(),
                _ => format!("it takes {}", used.join(", ")),
            };
            return Err(problem(format!("it cannot have the option {name:?}: {instead}")));
        }
        if name != "node" && options(url, &name).count() > 1 {
            return Err(problem(format!("it has the option `{name}` twice")));
        }
    }
    Ok(())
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
