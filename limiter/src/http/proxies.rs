use std::{
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use axum::http::{HeaderMap, HeaderName, header::FORWARDED};
use ipnet::IpNet;

use crate::ConfigError;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The proxies that are believed about the client's address, and the header in which they give it.
/// Parses from `"10.0.0.0/8, ::1"`. The default is no proxy, and `X-Forwarded-For`.
#[derive(Clone, Debug)]
pub struct TrustedProxies {
    networks: Vec<IpNet>,
    pub(super) header: HeaderName,
}

impl Default for TrustedProxies {
    fn default() -> Self {
        Self { networks: Vec::new(), header: X_FORWARDED_FOR }
    }
}

impl TrustedProxies {
    /// Reads this header and no other: `Forwarded`, or one that holds an address or a list of them,
    /// such as `X-Real-IP`. The proxy must write it on every request, or a client could.
    pub fn header(self, name: &str) -> Result<Self, ConfigError> {
        let header = name.trim().parse().map_err(|_| ConfigError::Header(name.into()))?;
        Ok(Self { header, ..self })
    }

    /// The peer, unless it is trusted; then the rightmost forwarded address that is not.
    ///
    /// Anything further left is whatever the client chose to write. An unreadable entry gives
    /// the peer.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let peer = peer.to_canonical();
        // The header is read as bytes, so that a client's rubbish cannot spoil what our proxy appended.
        let entries = (headers.get_all(&self.header).iter().rev())
            .flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','))
            .map(<[u8]>::trim_ascii)
            .filter(|entry| !entry.is_empty());

        let mut client = peer;
        for entry in entries {
            if !self.contains(client) {
                break;
            }
            let entry = if self.header == FORWARDED { for_parameter(entry) } else { entry };
            match parse_entry(entry) {
                Some(address) => client = address.to_canonical(),
                None => return peer,
            }
        }
        client
    }

    /// Whether `address` is one of the proxies.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.networks.iter().any(|network| network.contains(&address.to_canonical()))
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
        Ok(Self { networks: entries.map(network).collect::<Result<_, _>>()?, ..Self::default() })
    }
}

/// The value of `for` in an element of `Forwarded`, such as `proto=https;for=192.0.2.1`, or nothing.
fn for_parameter(element: &[u8]) -> &[u8] {
    let mut pairs = element
        .rsplit(|byte| *byte == b';')
        .filter_map(|pair| pair.trim_ascii().split_at_checked(4));
    pairs.find(|(name, _)| name.eq_ignore_ascii_case(b"for=")).map_or(&[], |(_, value)| value)
}

/// Proxies write addresses bare, quoted, in brackets, with a port, or with an IPv6 zone.
fn parse_entry(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?.trim_matches('"');
    let bare = entry.trim_start_matches('[').split([']', '%']).next()?;
    let with_port = || entry.parse().ok().map(|address: SocketAddr| address.ip());
    bare.parse().ok().or_else(with_port)
}
