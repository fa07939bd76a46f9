use std::{net::IpAddr, time::Duration};

use fred::{
    prelude::{Config, ServerConfig},
    types::config::Server,
};

use super::{address::Address, connection::Connection, tls};
use crate::{StoreError, StoreErrorKind, store::within};

/// Connecting takes several round trips, so it gets this many times a call's timeout.
const TIMEOUTS_TO_CONNECT: u32 = 4;

/// Connects to any one node of a deployment. Not `Debug`: the configuration holds the password.
///
/// The client is never told of Cluster or Sentinel. With those, one dead node would stall its calls to
/// all the others, and it would go on writing to a primary that has been replaced.
#[derive(Clone)]
pub(super) struct Dialer {
    config: Config,
    /// The URL's main host, if it is a name and the URL asks for TLS.
    certificate_name: Option<String>,
    pub timeout: Duration,
}

impl Dialer {
    pub fn new(config: Config, main_host: &str, call_timeout: Duration) -> Self {
        let has_a_name = config.uses_tls() && !is_an_ip_address(main_host);
        let certificate_name = has_a_name.then(|| main_host.into());
        Self { config, certificate_name, timeout: call_timeout * TIMEOUTS_TO_CONNECT }
    }

    /// The same, with the sentinels' login.
    pub fn for_sentinels(&self, username: Option<String>, password: Option<String>) -> Self {
        let config = Config { username, password, database: None, ..self.config.clone() };
        Self { config, ..self.clone() }
    }

    /// Connects to a server that holds data, and finds out what it is.
    pub async fn dial_and_greet(&self, address: &Address) -> Result<Connection, StoreError> {
        let mut connection = self.dial(address).await?;
        within(self.timeout, connection.greet()).await?;
        Ok(connection)
    }

    /// A node that is known by its IP address has either the URL's host name in its certificate, or
    /// that address. Both are common, so both are tried.
    pub async fn dial(&self, address: &Address) -> Result<Connection, StoreError> {
        if let Some(name) =
            self.certificate_name.as_ref().filter(|_| is_an_ip_address(&address.host))
        {
            match self.dial_as(address, name).await {
                Err(error) if error.kind() == StoreErrorKind::CertificateName => {}
                result => return result,
            }
        }
        self.dial_as(address, &address.host).await
    }

    async fn dial_as(
        &self,
        address: &Address,
        certificate_name: &str,
    ) -> Result<Connection, StoreError> {
        let mut server = Server::new(&address.host, address.port);
        tls::verify_as(&mut server, certificate_name);
        let config = Config { server: ServerConfig::Centralized { server }, ..self.config.clone() };
        within(self.timeout, Connection::open(config, address.clone())).await
    }
}

fn is_an_ip_address(host: &str) -> bool {
    host.parse::<IpAddr>().is_ok()
}
