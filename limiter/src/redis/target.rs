use std::{future::pending, time::Duration};

use fred::prelude::{Config, ServerConfig};

use super::{
    connection::{ClientTask, Connection},
    deadline::within,
    sentinel::{Primary, Sentinels},
};
use crate::{ConfigError, StoreError};

/// Connecting takes several round trips, so it gets this many times a call's timeout.
const TIMEOUTS_TO_CONNECT: u32 = 4;

/// How many cluster nodes are remembered as places to start from.
const MOST_SEEDS: usize = 8;

/// Where to connect. Not `Debug`: the configuration holds the password.
#[derive(Clone)]
pub(super) struct Target {
    config: Config,
    /// Under Sentinel, the server to use.
    primary: Option<Primary>,
    connect_timeout: Duration,
}

impl Target {
    /// A Sentinel URL also gives the [`Sentinels`] that somebody must follow.
    pub fn parse(url: &str, timeout: Duration) -> Result<(Self, Option<Sentinels>), ConfigError> {
        let url = url.trim();
        check_scheme(url)?;
        let config = Config::from_url(url).map_err(|e| ConfigError::Url(e.details().into()))?;
        let connect_timeout = timeout * TIMEOUTS_TO_CONNECT;
        let sentinels = Sentinels::new(&config, timeout, connect_timeout);
        let target =
            Self { config, primary: sentinels.as_ref().map(Sentinels::primary), connect_timeout };
        Ok((target, sentinels))
    }

    pub async fn dial(&mut self) -> Result<(Connection, ClientTask), StoreError> {
        if let Some(primary) = &mut self.primary {
            let server = within(self.connect_timeout, primary.current()).await?;
            self.config.server = ServerConfig::Centralized { server };
        }
        let config = self.config.clone();
        if let ServerConfig::Clustered { hosts, .. } = &mut self.config.server {
            // The client asks the first seed, so a dead one must not be first every time.
            hosts.rotate_left(1);
        }

        let (connection, task) = Connection::open(config, self.connect_timeout).await?;

        if let ServerConfig::Clustered { hosts, .. } = &mut self.config.server {
            // The seed in the URL may be the one node that never comes back.
            let mut shards = connection.shards();
            shards.retain(|shard| !hosts.contains(shard));
            hosts.extend(shards.into_iter().take(MOST_SEEDS.saturating_sub(hosts.len())));
        }
        Ok((connection, task))
    }

    /// Ends when Sentinel names another primary than the one last dialled.
    pub async fn moved(&mut self) {
        match &mut self.primary {
            Some(primary) => primary.changed().await,
            None => pending().await,
        }
    }
}

/// The client takes any scheme, and without TLS support would connect to `rediss` in clear text.
fn check_scheme(url: &str) -> Result<(), ConfigError> {
    let scheme = url.split_once("://").unwrap_or_default().0.to_lowercase();
    let problem = match scheme.split_once('-').unwrap_or((&scheme, "")) {
        ("redis", "" | "sentinel" | "cluster") => return Ok(()),
        ("rediss", "" | "sentinel" | "cluster") if cfg!(feature = "tls") => return Ok(()),
        ("rediss", "" | "sentinel" | "cluster") => "TLS needs the crate's `tls` feature",
        _ => "it must start with redis://, rediss://, redis-sentinel:// or redis-cluster://",
    };
    Err(ConfigError::Url(problem.into()))
}
