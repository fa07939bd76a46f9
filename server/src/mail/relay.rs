//! Parses `SMTP_URL`, and connects and logs in to the SMTP relay that it names.
//!
//! A relay that is not on loopback gets verified TLS, unless the option `tls` says otherwise.

use std::{path::Path, time::Duration};

use anyhow::{Context, bail, ensure};
use lettre::transport::smtp::{
    authentication::{Credentials, DEFAULT_MECHANISMS},
    client::{AsyncSmtpConnection, TlsParameters},
    extension::ClientId,
};
use limiter::CaFile;
use percent_encoding::percent_decode_str;
use rustls::{
    client::danger::ServerCertVerifier,
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use url::{Host, Url};

use super::failure::Failure;
use crate::urls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// How to reach the relay. It does not implement `Debug`, because it holds the password.
pub(super) struct Relay {
    host: String,
    port: u16,
    tls: Tls,
    /// How lettre makes a TLS connection.
    parameters: TlsParameters,
    /// If this is set, lettre accepts any certificate, and `verify_certificate` checks it instead.
    ca_file: Option<CaFile>,
    hello: ClientId,
    login: Option<Credentials>,
}

#[derive(Clone, Copy, PartialEq)]
enum Tls {
    None,
    IfOffered,
    Required,
    FromTheStart,
}

impl Relay {
    /// Parses `SMTP_URL`. Errors do not quote the URL, because it may contain a password.
    pub fn parse(url: &str, ca_file: Option<&Path>, public_url: &Url) -> anyhow::Result<Self> {
        const EXPECTED: &str = "SMTP_URL must be like smtps://user:password@host:465";
        urls::ensure_password_is_encoded("SMTP_URL", url)?;
        let url = Url::parse(url).ok().context(EXPECTED)?;
        let host = url.host_str().context(EXPECTED)?.trim_matches(['[', ']']).to_owned();
        let login = login(&url)?;
        let option =
            urls::options("SMTP_URL", &url, &["tls"])?.remove("tls").map(|tls| tls.to_lowercase());

        let needs_protection = !urls::is_loopback(&host) || ca_file.is_some();
        let (tls, default_port) = match (url.scheme(), option.as_deref()) {
            ("smtps", None | Some("required")) => (Tls::FromTheStart, 465),
            ("smtps", Some(_)) => {
                bail!("in SMTP_URL, smtps:// always has TLS: remove the option `tls`")
            }
            ("smtp", None) if needs_protection => (Tls::Required, 25),
            // Even on loopback, many relays accept a login only over TLS.
            ("smtp", None) if login.is_some() => (Tls::IfOffered, 25),
            ("smtp", None | Some("none")) => (Tls::None, 25),
            ("smtp", Some("required")) => (Tls::Required, 587),
            ("smtp", Some("opportunistic")) => (Tls::IfOffered, 587),
            ("smtp", Some(_)) => {
                bail!("in SMTP_URL, `tls` must be required, opportunistic or none")
            }
            _ => bail!(EXPECTED),
        };
        ensure!(
            ca_file.is_none() || tls != Tls::None,
            "SMTP_CA_FILE needs TLS: unset it, or remove tls=none from SMTP_URL"
        );
        let ca_file = ca_file.map(CaFile::read).transpose().context("SMTP_CA_FILE")?;

        // On loopback there is nobody to impersonate the relay, so any certificate will do by default.
        let any_will_do = !needs_protection && url.scheme() == "smtp" && option.is_none();
        let lettre_accepts_any = any_will_do || ca_file.is_some();
        let parameters = TlsParameters::builder(host.clone())
            .dangerous_accept_invalid_certs(lettre_accepts_any)
            .dangerous_accept_invalid_hostnames(lettre_accepts_any)
            .build()
            .context("SMTP_URL")?;
        let (port, hello) = (url.port().unwrap_or(default_port), hello(&url, public_url));
        Ok(Self { host, port, tls, parameters, ca_file, hello, login })
    }

    pub fn is_on_loopback(&self) -> bool {
        urls::is_loopback(&self.host)
    }

    /// What the operator should know if the URL lets mail cross the network in clear text.
    pub fn warning(&self) -> Option<&'static str> {
        (matches!(self.tls, Tls::None | Tls::IfOffered) && !self.is_on_loopback()).then_some(
            "the option `tls` of SMTP_URL allows clear text, so the network can see the login and all links",
        )
    }

    /// Connects, sets up TLS, and logs in. If STARTTLS fails, this returns an error and does not fall
    /// back to clear text.
    pub async fn connect(&self) -> Result<AsyncSmtpConnection, Failure> {
        let from_the_start = (self.tls == Tls::FromTheStart).then(|| self.parameters.clone());
        let address = (self.host.as_str(), self.port);
        let connecting = AsyncSmtpConnection::connect_tokio1(
            address,
            Some(CONNECT_TIMEOUT),
            &self.hello,
            from_the_start,
            None,
        );
        let mut smtp = connecting.await.map_err(Failure::before_the_recipient)?;

        if self.tls == Tls::Required && !smtp.can_starttls() {
            return Err(Failure::of_tls("the relay offers no STARTTLS"));
        }
        if self.tls != Tls::None && smtp.can_starttls() {
            let upgrading = smtp.starttls(self.parameters.clone(), &self.hello);
            upgrading.await.map_err(Failure::before_the_recipient)?;
        }
        if let Some(ca_file) = self.ca_file.as_ref().filter(|_| smtp.is_encrypted()) {
            self.verify_certificate(&smtp, ca_file).map_err(Failure::of_tls)?;
        }
        if let Some(login) = &self.login {
            smtp.auth(DEFAULT_MECHANISMS, login).await.map_err(Failure::before_the_recipient)?;
        }
        Ok(smtp)
    }

    /// lettre takes no verifier of ours, so this runs after the handshake, which has proved that the
    /// relay holds the certificate's key. The relay has been sent nothing but our greeting so far.
    fn verify_certificate(
        &self,
        smtp: &AsyncSmtpConnection,
        ca_file: &CaFile,
    ) -> anyhow::Result<()> {
        let chain: Vec<_> =
            smtp.certificate_chain()?.into_iter().map(CertificateDer::from).collect();
        let (certificate, intermediates) =
            chain.split_first().context("the relay has no certificate")?;
        let host = ServerName::try_from(self.host.as_str())?;
        ca_file.verify_server_cert(certificate, intermediates, &host, &[], UnixTime::now())?;
        Ok(())
    }
}

fn login(url: &Url) -> anyhow::Result<Option<Credentials>> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    match (url.username(), url.password()) {
        (user, Some(password)) => Ok(Some(Credentials::new(decode(user), decode(password)))),
        ("", None) => Ok(None),
        (_, None) => bail!("SMTP_URL has a user but no password"),
    }
}

/// The name that we greet the relay with: the path of its URL, or else the site's public host.
fn hello(url: &Url, public_url: &Url) -> ClientId {
    match (url.path().trim_matches('/'), public_url.host()) {
        ("", Some(Host::Ipv4(address))) => ClientId::Ipv4(address),
        ("", Some(Host::Ipv6(address))) => ClientId::Ipv6(address),
        ("", Some(Host::Domain(name))) | (name, _) => ClientId::Domain(name.into()),
    }
}
