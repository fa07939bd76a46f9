use std::{fs, path::Path, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
    client::{
        WantsClientCert,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use crate::ConfigError;

/// A PEM file of the certificates to trust, in place of the system's. This is how
/// [`Builder::ca_file`](crate::Builder::ca_file) verifies Redis, and a program can verify its other
/// servers alike.
///
/// A server is trusted if an authority in the file has signed its certificate, or if that certificate
/// is itself in the file. rustls alone refuses the second kind as `openssl req -x509` makes it: marked
/// as an authority, and with no list of host names.
#[derive(Clone, Debug)]
pub struct CaFile {
    certificates: Vec<CertificateDer<'static>>,
    authorities: RootCertStore,
    provider: Arc<CryptoProvider>,
    checks_the_host: bool,
}

impl CaFile {
    /// Fails if the file cannot be read, has no certificate, or has a damaged one.
    pub fn read(file: &Path) -> Result<Self, ConfigError> {
        let problem = |why: &str| ConfigError::CaFile(why.into());
        // The library's own errors show Rust's debug form, so they are replaced with this.
        let damaged = || problem("a certificate in it is damaged");
        let pem = fs::read(file).map_err(|error| problem(&error.to_string()))?;
        let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
        let certificates = certificates.map_err(|_| damaged())?;
        if certificates.is_empty() {
            return Err(problem("it holds no certificate in PEM"));
        }
        let mut authorities = RootCertStore::empty();
        for certificate in &certificates {
            authorities.add(certificate.clone()).map_err(|_| damaged())?;
        }
        let installed = CryptoProvider::get_default().cloned();
        #[allow(
            deprecated,
            reason = "rustls deprecates ring, but the Redis client is built with it"
        )]
        let provider = installed.unwrap_or_else(|| crypto::ring::default_provider().into());
        Ok(Self { certificates, authorities, provider, checks_the_host: true })
    }

    /// Accepts a trusted certificate whichever host it is for, as PostgreSQL's `verify-ca` does.
    #[must_use]
    pub fn for_any_host(self) -> Self {
        Self { checks_the_host: false, ..self }
    }

    /// Starts the configuration of a rustls client that trusts this file.
    pub fn client(self) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, ConfigError> {
        let client = ClientConfig::builder_with_provider(Arc::clone(&self.provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| ConfigError::CaFile(error.to_string()))?;
        Ok(client.dangerous().with_custom_certificate_verifier(Arc::new(self)))
    }
}

impl ServerCertVerifier for CaFile {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_in_the_file = self.certificates.contains(certificate);
        let parsed = ParsedCertificate::try_from(certificate)?;
        let algorithms = self.provider.signature_verification_algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.authorities,
            intermediates,
            now,
            algorithms,
        ) {
            // A certificate from the file needs no signer, and has only to be in date. rustls checks the
            // dates first, so any other error means that they are good.
            Err(error) if is_in_the_file && !is_out_of_date(&error) => {}
            result => result?,
        }
        match verify_server_name(&parsed, host) {
            Err(_) if !self.checks_the_host => {}
            Err(error) if is_in_the_file && lists_no_host(&error) => {}
            result => result?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

fn is_out_of_date(error: &Error) -> bool {
    use CertificateError::*;
    matches!(
        error,
        Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. }
        )
    )
}

fn lists_no_host(error: &Error) -> bool {
    matches!(
        error,
        Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }) if presented.is_empty()
    )
}
