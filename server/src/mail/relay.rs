//! Parses `SMTP_URL`, and connects and logs in to the SMTP relay that it names.

use std::time::Duration;

use anyhow::{Context, bail};
use lettre::transport::smtp::{
    Error,
    authentication::{Credentials, DEFAULT_MECHANISMS},
    client::{AsyncSmtpConnection, TlsParameters},
    extension::ClientId,
};
use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::urls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// How to reach the relay. It does not implement `Debug`, because it holds the password.
pub(super) struct Relay {
    host: String,
    port: u16,
    tls: Tls,
    hello: ClientId,
    login: Option<Credentials>,
    /// What the operator should know about the URL.
    pub warnings: Vec<String>,
}

enum Tls {
    None,
    IfOffered(TlsParameters),
    Required(TlsParameters),
    FromTheStart(TlsParameters),
}

impl Relay {
    /// Parses `SMTP_URL`. Errors do not quote the URL, because it may contain a password.
    pub fn parse(url: &str, public_url: &Url) -> anyhow::Result<Self> {
        const EXPECTED: &str = "SMTP_URL must be like smtps://user:password@host:465";
        urls::ensure_password_is_encoded("SMTP_URL", url)?;
        let url = Url::parse(url).ok().context(EXPECTED)?;
        let host = url.host_str().context(EXPECTED)?.trim_matches(['[', ']']).to_owned();
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = url
            .password()
            .map(|password| Credentials::new(decode(url.username()), decode(password)));

        let (options, unknown): (Vec<_>, Vec<_>) =
            url.query_pairs().partition(|(name, _)| name == "tls");
        let unknown =
            unknown.iter().map(|(name, _)| format!("SMTP_URL has the unknown option {name:?}"));
        let mut warnings: Vec<_> = unknown.collect();
        let verified = || TlsParameters::new(host.clone()).context("SMTP_URL");
        let option = options.first().map(|(_, value)| value.to_lowercase());
        let (tls, port) = match (url.scheme(), option.as_deref()) {
            ("smtps", _) => (Tls::FromTheStart(verified()?), 465),
            ("smtp", Some("required")) => (Tls::Required(verified()?), 587),
            ("smtp", Some("opportunistic")) => (Tls::IfOffered(verified()?), 587),
            // Use STARTTLS without verifying the certificate, as mail servers do with each other.
            // That hides the password from eavesdroppers, but not from a server that impersonates
            // the relay.
            ("smtp", None) if login.is_some() => {
                warnings.push("SMTP_URL uses STARTTLS if it is offered, but only ?tls=required insists on it and verifies the certificate".into());
                let unverified =
                    TlsParameters::builder(host.clone()).dangerous_accept_invalid_certs(true);
                (Tls::IfOffered(unverified.build().context("SMTP_URL")?), 25)
            }
            ("smtp", None | Some("none")) => (Tls::None, 25),
            ("smtp", Some(_)) => {
                bail!("in SMTP_URL, `tls` must be required, opportunistic or none")
            }
            _ => bail!(EXPECTED),
        };
        let hello = match (url.path().trim_matches('/'), public_url.host()) {
            ("", Some(Host::Ipv4(address))) => ClientId::Ipv4(address),
            ("", Some(Host::Ipv6(address))) => ClientId::Ipv6(address),
            ("", Some(Host::Domain(name))) | (name, _) => ClientId::Domain(name.into()),
        };
        Ok(Self { port: url.port().unwrap_or(port), host, tls, hello, login, warnings })
    }

    /// Connects, sets up TLS as configured, and logs in. If STARTTLS fails, this returns an error
    /// and does not fall back to clear text.
    pub async fn connect(&self) -> Result<AsyncSmtpConnection, Error> {
        let wrapper = if let Tls::FromTheStart(tls) = &self.tls { Some(tls.clone()) } else { None };
        let address = (self.host.as_str(), self.port);
        let mut smtp = AsyncSmtpConnection::connect_tokio1(
            address,
            Some(CONNECT_TIMEOUT),
            &self.hello,
            wrapper,
            None,
        )
        .await?;
        match &self.tls {
            Tls::IfOffered(tls) if smtp.can_starttls() => {
                smtp.starttls(tls.clone(), &self.hello).await?
            }
            Tls::Required(tls) => smtp.starttls(tls.clone(), &self.hello).await?,
            _ => {}
        }
        if let Some(login) = &self.login {
            smtp.auth(DEFAULT_MECHANISMS, login).await?;
        }
        Ok(smtp)
    }
}
