use std::{net::IpAddr, str::FromStr};

use axum::http::{HeaderMap, HeaderName};
use ipnet::IpNet;

use super::forwarded;
use crate::ConfigError;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// No private network has a shorter prefix than `fc00::/7` or `10.0.0.0/8`. A listed network that does,
/// such as `0.0.0.0/0`, covers clients as well as proxies.
const SHORTEST_PRIVATE_PREFIX: u8 = 7;

/// The proxies that are believed about the client's address, and the header in which they give it.
/// Parses from `"10.0.0.0/8, ::1"`. The default is no proxy, and `X-Forwarded-For`.
#[derive(Clone, Debug)]
pub struct TrustedProxies {
    networks: Vec<IpNet>,
    pub(super) header: HeaderName,
}

/// Why the search for the client's address, which goes leftwards from the peer, went no further.
#[derive(Clone, Copy, Debug)]
pub(super) enum StoppedAt {
    /// The peer is no trusted proxy, so the header was not read.
    UntrustedPeer,
    /// An entry is no trusted proxy, so the entries to its left were not read.
    UntrustedEntry,
    /// The whole header was read.
    LeftmostEntry,
    /// A trusted proxy wrote no readable address.
    NoAddress,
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
    /// the peer. With a network that covers clients too, such as `0.0.0.0/0`, the peer is believed but no
    /// entry is skipped. The client is then the last entry, which the peer wrote.
    pub fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        self.find_client(peer.to_canonical(), headers).0
    }

    /// The client's address, and what the search for it ended on.
    pub(super) fn find_client(&self, peer: IpAddr, headers: &HeaderMap) -> (IpAddr, StoppedAt) {
        if !self.contains(peer) {
            return (peer, StoppedAt::UntrustedPeer);
        }
        let mut entries = forwarded::addresses(headers, &self.header).peekable();
        while let Some(Some(address)) = entries.next() {
            if entries.peek().is_none() {
                return (address, StoppedAt::LeftmostEntry);
            }
            if !self.is_an_earlier_proxy(address) {
                return (address, StoppedAt::UntrustedEntry);
            }
        }
        (peer, StoppedAt::NoAddress)
    }

    /// Whether a forwarded address belongs to a proxy that passed the request on before the peer did.
    fn is_an_earlier_proxy(&self, address: IpAddr) -> bool {
        let mut networks = self.networks.iter();
        networks.any(|network| {
            network.prefix_len() >= SHORTEST_PRIVATE_PREFIX && network.contains(&address)
        })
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
