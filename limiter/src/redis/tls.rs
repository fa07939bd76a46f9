//! Whom a `rediss://` connection trusts, and under which name.

use std::{error::Error, fs, path::Path, sync::Arc};

use fred::{
    prelude::Config,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::CryptoProvider,
        pki_types::{CertificateDer, pem::PemObject},
    },
    types::config::Server,
};

/// Trusts the certificates in `file`, in place of the system's.
pub(super) fn trust(config: &mut Config, file: &Path) -> Result<(), Box<dyn Error>> {
    let tls = config.tls.as_mut().ok_or("the URL does not start with rediss")?;
    let mut roots = RootCertStore::empty();
    // The library's own errors show Rust's debug form, so they are replaced with this.
    let damaged = "a certificate in it is damaged";
    for certificate in CertificateDer::pem_slice_iter(&fs::read(file)?) {
        roots.add(certificate.or(Err(damaged))?).or(Err(damaged))?;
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

/// Has the server's certificate verified against `name`.
pub(super) fn verify_as(server: &mut Server, name: &str) {
    server.tls_server_name = Some(name.into());
}
