//! Reads a `postgres://` URL, and decides how the connection is protected.
//!
//! sqlx by itself sends the password in clear text to a server that declines TLS. Here a host that is
//! not loopback or a Unix socket gets verified TLS, unless `sslmode` in the URL says otherwise.

use std::{collections::HashMap, env, net::IpAddr, path::Path};

use anyhow::{Context, bail, ensure};
use limiter::CaFile;
use rustls::{
    ClientConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use super::tls_tunnel::{Destination, TlsTunnel};
use crate::urls;

const TLS_OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
const OTHER_OPTIONS: [&str; 9] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
    "statement-cache-capacity",
];

/// It does not implement `Debug`, because it holds the password.
pub(super) struct PostgresUrl {
    /// The URL without its `TLS_OPTIONS`.
    url: Url,
    options: HashMap<String, String>,
    /// What sqlx makes of the URL and of variables such as `PGHOST`.
    parsed: PgConnectOptions,
}

/// Which servers are accepted.
enum Trust {
    /// Any server, with or without TLS as this mode says.
    Anybody(PgSslMode),
    /// One whose certificate the system's authorities have signed. They sign certificates for anybody,
    /// so the host's name is checked even under `verify-ca`.
    System,
    /// One that the file of `sslrootcert` vouches for.
    File(CaFile),
}

/// How sqlx is to connect.
pub struct Route {
    pub url: Url,
    /// If there is one, `url` leads to it, and works only until it is dropped.
    pub(super) tunnel: Option<TlsTunnel>,
}

impl PostgresUrl {
    pub fn parse(mut url: Url) -> anyhow::Result<Self> {
        let options =
            urls::options("DATABASE_URL", &url, &[&TLS_OPTIONS[..], &OTHER_OPTIONS].concat())?;
        let others = options.iter().filter(|(name, _)| !TLS_OPTIONS.contains(&name.as_str()));
        url.query_pairs_mut().clear().extend_pairs(others);
        let parsed = PgConnectOptions::from_url(&url).context("DATABASE_URL")?;
        Ok(Self { url, options, parsed })
    }

    /// What the operator should know if the URL turns verified TLS off for a remote host.
    pub fn warning(&self) -> Option<&'static str> {
        (matches!(self.trust(), Ok(Trust::Anybody(_))) && !self.is_local()).then_some(
            "the sslmode of DATABASE_URL turns verified TLS off, so an impostor could get the password",
        )
    }

    pub fn route(&self) -> anyhow::Result<Route> {
        let mode = match self.trust()? {
            Trust::Anybody(mode) => mode,
            Trust::System => PgSslMode::VerifyFull,
            Trust::File(trusted) => return self.route_through_a_tunnel(trusted),
        };
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair("sslmode", name_of(mode));
        for name in ["sslcert", "sslkey"] {
            url.query_pairs_mut().extend_pairs(self.options.get(name).map(|file| (name, file)));
        }
        Ok(Route { url, tunnel: None })
    }

    fn route_through_a_tunnel(&self, trusted: CaFile) -> anyhow::Result<Route> {
        let destination = Destination {
            address: self.address(),
            port: self.parsed.get_port(),
            certificate_name: self.host().into(),
        };
        let tunnel = TlsTunnel::start(destination, self.tls_config(trusted)?)?;
        let mut url = self.url.clone();
        let folder = tunnel.folder().to_string_lossy();
        url.query_pairs_mut().append_pair("host", &folder).append_pair("sslmode", "disable");
        Ok(Route { url, tunnel: Some(tunnel) })
    }

    fn trust(&self) -> anyhow::Result<Trust> {
        use PgSslMode::*;
        let has_sslrootcert = self.options.contains_key("sslrootcert");
        let mode = match self.options.get("sslmode") {
            Some(mode) => mode.parse().ok().context(
                "in DATABASE_URL, `sslmode` must be verify-full, verify-ca, require, prefer or disable",
            )?,
            None if self.is_local() && !has_sslrootcert => self.parsed.get_ssl_mode(),
            None => VerifyFull,
        };
        let read = |file| CaFile::read(Path::new(file)).context("`sslrootcert` in DATABASE_URL");
        Ok(match (mode, self.option("sslrootcert").as_deref()) {
            // PostgreSQL has no TLS on a Unix socket.
            _ if self.is_unix_socket() => Trust::Anybody(Disable),
            (Disable | Allow | Prefer, _) if has_sslrootcert => {
                bail!("DATABASE_URL has `sslrootcert`, which that `sslmode` would not use")
            }
            (Disable | Allow | Prefer, _) | (Require, None) => Trust::Anybody(mode),
            (_, None | Some("system")) => Trust::System,
            // As in psql, `require` with a file verifies the certificate, but not the host's name.
            (Require | VerifyCa, Some(file)) => Trust::File(read(file)?.for_any_host()),
            (VerifyFull, Some(file)) => Trust::File(read(file)?),
        })
    }

    fn tls_config(&self, trusted: CaFile) -> anyhow::Result<ClientConfig> {
        let client = trusted.client()?;
        let (Some(certificate), Some(key)) = (self.option("sslcert"), self.option("sslkey")) else {
            let has_one = self.option("sslcert").or(self.option("sslkey")).is_some();
            ensure!(!has_one, "DATABASE_URL needs `sslcert` and `sslkey` together");
            return Ok(client.with_no_client_auth());
        };
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
        let chain = chain.context("`sslcert` in DATABASE_URL")?;
        let key = PrivateKeyDer::from_pem_file(key).context("`sslkey` in DATABASE_URL")?;
        client.with_client_auth_cert(chain, key).context("`sslcert` and `sslkey` in DATABASE_URL")
    }

    fn is_local(&self) -> bool {
        self.is_unix_socket() || urls::is_loopback(&self.address())
    }

    fn is_unix_socket(&self) -> bool {
        self.parsed.get_socket().is_some() || self.parsed.get_host().starts_with('/')
    }

    /// The name or IP address to connect to.
    fn address(&self) -> String {
        let address = self.option("hostaddr").filter(|address| address.parse::<IpAddr>().is_ok());
        address.unwrap_or_else(|| self.host().into())
    }

    fn host(&self) -> &str {
        self.parsed.get_host().trim_matches(['[', ']'])
    }

    /// An option of the URL, or else its variable, such as `PGSSLROOTCERT` for `sslrootcert`.
    fn option(&self, name: &str) -> Option<String> {
        let variable = || {
            env::var(format!("PG{}", name.to_uppercase())).ok().filter(|value| !value.is_empty())
        };
        self.options.get(name).cloned().or_else(variable)
    }
}

fn name_of(mode: PgSslMode) -> &'static str {
    match mode {
        PgSslMode::Disable => "disable",
        PgSslMode::Allow => "allow",
        PgSslMode::Prefer => "prefer",
        PgSslMode::Require => "require",
        PgSslMode::VerifyCa => "verify-ca",
        PgSslMode::VerifyFull => "verify-full",
    }
}
