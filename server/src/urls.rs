//! What `DATABASE_URL` and `SMTP_URL` have in common. The limiter crate reads `REDIS_URL`.
//!
//! Any part of a URL may hold some of a password, so no error here quotes more of it than the name of
//! an option.

use std::{collections::HashMap, net::IpAddr};

use anyhow::{bail, ensure};
use url::Url;

const ENCODINGS: &str =
    "write # as %23, / as %2F, ? as %3F, @ as %40, & as %26, + as %2B and % as %25";

/// Whether traffic to `host` stays on this machine, and so needs no TLS. A name is not looked up, since
/// whoever can forge the answer could then turn TLS off.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|ip| ip.to_canonical().is_loopback())
}

/// The URL's options, by name. Fails if one is not among the `supported`, or is given twice, since
/// the operator would believe that an ignored option is in force.
pub fn options(
    setting: &str,
    url: &Url,
    supported: &[&str],
) -> anyhow::Result<HashMap<String, String>> {
    ensure!(url.fragment().is_none(), "{setting} must be percent-encoded: {ENCODINGS}");
    let mut options = HashMap::new();
    for (name, value) in url.query_pairs().into_owned() {
        if !supported.contains(&name.as_str()) {
            // Quote no name that looks like the rest of a password.
            ensure_password_is_encoded(setting, url.as_str())?;
            bail!("{setting} cannot have the option {name:?}: it takes {}", supported.join(", "));
        }
        ensure!(!options.contains_key(&name), "{setting} has the option `{name}` twice");
        options.insert(name, value);
    }
    Ok(options)
}

/// Fails if the URL's password seems to contain a character that must be percent-encoded.
///
/// For example, `smtp://ana:48#wren@host` parses, but as host `ana` and port 48, because `#`, `/` and
/// `?` each end the host part. The sign of this mistake is an `@` after that character.
pub fn ensure_password_is_encoded(setting: &str, url: &str) -> anyhow::Result<()> {
    let (_, rest) = url.split_once("://").unwrap_or_default();
    let from_the_end_of_the_host = rest.trim_start_matches(|letter| !"/?#".contains(letter));
    let mut follows_a_password = false;
    for part in from_the_end_of_the_host.split(['?', '&']) {
        // PostgreSQL also accepts `user` and `password` as options. There an `@` is fine, but a `#` or
        // `&` cuts the value short.
        let is_unencoded = match part.split_once('=') {
            Some(("user" | "password", value)) => value.contains('#'),
            None if follows_a_password => !part.is_empty(),
            _ => part.contains('@'),
        };
        ensure!(!is_unencoded, "the password in {setting} must be percent-encoded: {ENCODINGS}");
        follows_a_password = part.starts_with("password=");
    }
    Ok(())
}
