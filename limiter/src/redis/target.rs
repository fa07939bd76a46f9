use std::{future::pending, net::IpAddr, path::Path, time::Duration};

use fred::{
    prelude::{Config, ServerConfig},
    types::config::Server,
};

use super::{
    RedisUrl,
    connection::Connection,
    deadline::within,
    redis_url::Deployment,
    seeds::Seeds,
    sentinel::{Primary, Sentinels},
    tls,
};
use crate::{ConfigError, StoreError, StoreErrorKind};

/// Connecting takes several round trips, so it gets this many times a call's timeout.
const TIMEOUTS_TO_CONNECT: u32 = 4;

/// Where to connect. Not `Debug`: the configuration holds the password.
#[derive(Clone)]
pub(super) struct Target {
    config: Config,
    /// Under Sentinel, the server to use.
    primary: Option<Primary>,
    seeds: Seeds,
    is_cluster: bool,
    /// The URL's host, if it is a name.
    name: Option<String>,
    /// Whether a node that announces an IP address must have `name` in its certificate, or else that
    /// address. Deployments do either, so a failure of the one leads to a try of the other.
    verifies_by_name: bool,
    connect_timeout: Duration,
}

impl Target {
    /// A Sentinel URL also gives the [`Sentinels`] that somebody must follow.
    pub fn parse(
        url: &str,
        ca_file: Option<&Path>,
        timeout: Duration,
    ) -> Result<(Self, Option<Sentinels>), ConfigError> {
        let RedisUrl { deployment, hosts, mut config } = RedisUrl::parse(url)?;
        let name = Some(hosts[0].host.clone()).filter(|host| host.parse::<IpAddr>().is_err());
        let hosts: Vec<_> =
            hosts.into_iter().map(|node| Server::new(node.host, node.port)).collect();
        config.server = match deployment {
            Deployment::Plain => ServerConfig::Centralized { server: hosts[0].clone() },
            Deployment::Cluster => ServerConfig::Clustered { hosts, policy: Default::default() },
            Deployment::Sentinel { service, username, password } => {
                ServerConfig::Sentinel { hosts, service_name: service, username, password }
            }
        };
        if let Some(file) = ca_file {
            tls::trust(&mut config, file).map_err(|why| ConfigError::CaFile(why.to_string()))?;
        }
        let connect_timeout = timeout * TIMEOUTS_TO_CONNECT;
        let sentinels = Sentinels::new(&config, timeout, connect_timeout);
        let hosts = config.server.hosts();
        let target = Self {
            primary: sentinels.as_ref().map(Sentinels::primary),
            is_cluster: config.server.is_clustered(),
            name,
            verifies_by_name: true,
            seeds: Seeds::new(hosts),
            config,
            connect_timeout,
        };
        Ok((target, sentinels))
    }

    pub async fn dial(&mut self) -> Result<Connection, StoreError> {
        if !self.is_cluster {
            let mut server = self.config.server.clone();
            if let Some(primary) = &mut self.primary {
                server = ServerConfig::Centralized {
                    server: within(self.connect_timeout, primary.current()).await?,
                };
            }
            let connection = self.open(server).await?;
            // Hosted Clusters are given out as plain `redis://` URLs.
            self.is_cluster = connection.server.is_cluster;
            if !self.is_cluster {
                return Ok(connection);
            }
        }
        let seed =
            self.seeds.current().ok_or(StoreError::Unreachable("the URL names no node".into()))?;
        let server =
            ServerConfig::Clustered { hosts: vec![seed.clone()], policy: Default::default() };
        let connection = self.open(server).await.inspect_err(|_| self.seeds.failed(&seed))?;
        self.seeds.worked(&seed, within(self.connect_timeout, connection.nodes()).await?);
        Ok(connection)
    }

    async fn open(&mut self, server: ServerConfig) -> Result<Connection, StoreError> {
        let mut config = Config { server, ..self.config.clone() };
        if let Some(name) = self.name.as_ref().filter(|_| self.verifies_by_name) {
            tls::verify_addresses_as(&mut config, name);
        }
        let opened = Connection::open(config, self.connect_timeout).await;
        if opened.as_ref().is_err_and(|error| error.kind() == StoreErrorKind::CertificateName) {
            self.verifies_by_name = !self.verifies_by_name;
        }
        let mut connection = opened?;
        within(self.connect_timeout, connection.greet()).await?;
        Ok(connection)
    }

    /// Ends when Sentinel names another primary than the one last dialled.
    pub async fn moved(&mut self) {
        match &mut self.primary {
            Some(primary) => primary.changed().await,
            None => pending().await,
        }
    }
}
