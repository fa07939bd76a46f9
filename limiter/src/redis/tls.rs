//! Whom a `rediss://` connection trusts, and under which name.

use std::{net::IpAddr, path::Path, sync::Arc};

use fred::{
    prelude::Config,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::CryptoProvider,
        pki_types::{CertificateDer, pem::PemObject},
    },
    types::config::{HostMapping, ServerConfig, TlsHostMapping},
};

use crate::ConfigError;

/// Trusts the certificates in `file`, in place of the system's.
pub(super) fn trust(config: &mut Config, file: &Path) -> Result<(), ConfigError> {
    let unusable = |why: &dyn std::fmt::Display| ConfigError::CaFile(why.to_string());
    let tls = config.tls.as_mut().ok_or_else(|| unusable(&"the URL does not start with rediss"))?;
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file).map_err(|error| unusable(&error))? {
        roots
            .add(certificate.map_err(|error| unusable(&error))?)
            .map_err(|error| unusable(&error))?;
    }
    if roots.is_empty() {
        return Err(unusable(&"it holds no certificate in PEM"));
    }
    // Parsing the URL has installed one.
    let provider = CryptoProvider::get_default()
        .cloned()
        .ok_or_else(|| unusable(&"rustls has no provider"))?;
    let client =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    tls.connector = client
        .map_err(|error| unusable(&error))?
        .with_root_certificates(roots)
        .with_no_client_auth()
        .into();
    Ok(())
}

/// Has each node that is known by its IP address verified against `name`.
pub(super) fn verify_addresses_as(config: &mut Config, name: &str) {
    #[derive(Debug)]
    struct Always(String);

    impl HostMapping for Always {
        fn map(&self, _: &IpAddr, _: &str) -> Option<String> {
            Some(self.0.clone())
        }
    }

    let Some(tls) = &mut config.tls else { return };
    tls.hostnames = TlsHostMapping::Custom(Arc::new(Always(name.into())));
    let first = match &mut config.server {
        ServerConfig::Centralized { server } => Some(server),
        ServerConfig::Clustered { hosts, .. } => hosts.first_mut(),
        _ => None,
    };
    if let Some(server) = first.filter(|server| server.host.parse::<IpAddr>().is_ok()) {
        server.tls_server_name = Some(name.into());
    }
}
