use std::{
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use axum::http::{HeaderMap, HeaderName};
use ipnet::IpNet;

use crate::ConfigError;

pub(super) const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The proxies whose `X-Forwarded-For` is believed. Parses from `"10.0.0.0/8, ::1"`; the default
/// is none.
#[derive(Clone, Debug, Default)]
pub struct TrustedProxies(Vec<IpNet>);

impl TrustedProxies {
    /// The peer, unless it is trusted; then the rightmost forwarded address that is not.
    ///
    /// Anything further left is whatever the client chose to write. An unreadable entry gives
    /// the peer.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let peer = peer.to_canonical();
        // As bytes, so that rubbish on the left cannot spoil what our proxy appended.
        let entries = (headers.get_all(X_FORWARDED_FOR).iter().rev())
            .flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','))
            .map(<[u8]>::trim_ascii)
            .filter(|entry| !entry.is_empty());

        let mut client = peer;
        for entry in entries {
            if !self.contains(client) {
                break;
            }
            match parse_entry(entry) {
                Some(address) => client = address.to_canonical(),
                None => return peer,
            }
        }
        client
    }

    pub(super) fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|network| network.contains(&address))
    }
}

impl FromStr for TrustedProxies {
    type Err = ConfigError;

    fn from_str(list: &str) -> Result<Self, ConfigError> {
        let network = |entry: &str| {
            let single = || entry.parse().map(|ip: IpAddr| ip.to_canonical().into());
            (entry.parse().or_else(|_| single())).map_err(|_| ConfigError::Network(entry.into()))
        };
        let entries = list.split(',').map(str::trim).filter(|e| !e.is_empty());
        entries.map(network).collect::<Result<_, _>>().map(Self)
    }
}

/// Proxies write addresses bare, quoted, in brackets, with a port, or with an IPv6 zone.
fn parse_entry(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?.trim_matches('"');
    let bare = entry.trim_start_matches('[').split([']', '%']).next()?;
    let with_port = || entry.parse().ok().map(|address: SocketAddr| address.ip());
    bare.parse().ok().or_else(with_port)
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    fn client(peer: &str, lines: &[&[u8]]) -> String {
        let mut headers = HeaderMap::new();
        for line in lines {
            headers.append(X_FORWARDED_FOR, HeaderValue::from_bytes(line).unwrap());
        }
        let proxies: TrustedProxies = " 10.0.0.0/8, ::1 ".parse().unwrap();
        proxies.client(peer.parse().unwrap(), &headers).to_string()
    }

    #[test]
    fn an_untrusted_peer_is_the_client_whatever_it_claims() {
        assert_eq!(client("192.0.2.1", &[b"203.0.113.7"]), "192.0.2.1");
    }

    #[test]
    fn the_rightmost_untrusted_entry_is_the_client() {
        for lines in [
            &[&b"198.51.100.1, 203.0.113.7"[..]][..],
            &[b"203.0.113.7, 10.0.0.2,10.0.0.3"],
            &[b"198.51.100.1", b"203.0.113.7", b"10.0.0.2"],
            &[b"\xff rubbish, 203.0.113.7,"],
        ] {
            assert_eq!(client("::ffff:10.0.0.1", lines), "203.0.113.7");
        }
    }

    #[test]
    fn every_form_that_proxies_write_is_read() {
        for entry in ["203.0.113.7:4711", "\"203.0.113.7\"", "::ffff:203.0.113.7"] {
            assert_eq!(client("::1", &[entry.as_bytes()]), "203.0.113.7");
        }
        for entry in ["2001:DB8::1", "[2001:db8::1]", "[2001:db8::1]:443", "2001:db8::1%eth0"] {
            assert_eq!(client("::1", &[entry.as_bytes()]), "2001:db8::1");
        }
    }

    #[test]
    fn an_unreadable_entry_gives_the_peer() {
        assert_eq!(client("10.0.0.1", &[b"203.0.113.7, unknown, 10.0.0.2"]), "10.0.0.1");
        assert_eq!(client("10.0.0.1", &[]), "10.0.0.1");
    }
}
