//! Whom a `rediss://` connection trusts, and under which name.

use std::{error::Error, net::IpAddr, path::Path, sync::Arc};

use fred::{
    prelude::Config,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::CryptoProvider,
        pki_types::{CertificateDer, pem::PemObject},
    },
    types::config::{HostMapping, ServerConfig, TlsHostMapping},
};

/// Trusts the certificates in `file`, in place of the system's.
pub(super) fn trust(config: &mut Config, file: &Path) -> Result<(), Box<dyn Error>> {
    let tls = config.tls.as_mut().ok_or("the URL does not start with rediss")?;
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        return Err("it holds no certificate in PEM".into());
    }
    // Parsing the URL has installed one.
    let provider = CryptoProvider::get_default().ok_or("rustls has no provider")?;
    let client = ClientConfig::builder_with_provider(Arc::clone(provider));
    let client = client.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    tls.connector = client.with_no_client_auth().into();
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
