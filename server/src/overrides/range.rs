use std::{fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;
use limiter::http::ClientIp;

/// The limits key an IPv6 client by a network of this length.
const IPV6_CLIENT: u8 = 64;

/// A range of client addresses, such as `192.0.2.0/24`. A bare IPv4 address parses as its /32, and a bare
/// IPv6 address as its /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range(IpNet);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidRange {
    #[error("expected an IP address, or a range such as 192.0.2.0/24 or 2001:db8::/48")]
    Malformed,
    #[error(
        "these addresses carry IPv4 clients, who are limited by their IPv4 address: give that range"
    )]
    CarriesIpv4,
}

impl Range {
    /// The range of this length that has the address in it. `None` if the length is too great for IPv4.
    pub fn around(address: IpAddr, prefix_length: u8) -> Option<Self> {
        IpNet::new(address, prefix_length).ok().map(|network| Self(network.trunc()))
    }

    fn of_one_client(client: ClientIp) -> Self {
        match client.canonical() {
            address @ IpAddr::V4(_) => Self(address.into()),
            address => Self(IpNet::new_assert(address, IPV6_CLIENT).trunc()),
        }
    }

    pub fn prefix_length(self) -> u8 {
        self.0.prefix_len()
    }

    /// This range and each wider one that has it inside, with the narrowest first.
    pub fn and_wider(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self.0), IpNet::supernet).map(Self)
    }

    /// Whether it stands for one key of the limits: it is one address, or the /64 that an IPv6 client is keyed
    /// by. The lock page tells an IPv6 visitor to give that /64 to support.
    pub fn is_one_client(self) -> bool {
        self.0.prefix_len() == self.0.max_prefix_len() || self.0.prefix_len() == IPV6_CLIENT
    }

    pub fn first_address(self) -> ClientIp {
        ClientIp(self.0.network())
    }
}

impl FromStr for Range {
    type Err = InvalidRange;

    fn from_str(text: &str) -> Result<Self, InvalidRange> {
        let range = match text.parse::<IpAddr>() {
            Ok(address) => return Ok(Self::of_one_client(ClientIp(address))),
            Err(_) => Self(text.parse::<IpNet>().map_err(|_| InvalidRange::Malformed)?.trunc()),
        };
        // A client whose IPv6 address only carries an IPv4 one, as in NAT64, is looked up by the IPv4 address.
        let carries_ipv4 = |ip: IpAddr| ClientIp(ip).canonical() != ip;
        if !carries_ipv4(range.0.network()) || !carries_ipv4(range.0.broadcast()) {
            Ok(range)
        } else if range.is_one_client() {
            Ok(Self::of_one_client(range.first_address()))
        } else {
            Err(InvalidRange::CarriesIpv4)
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_range_gives_the_same_one() {
        for (typed, range) in [
            ("192.0.2.7", "192.0.2.7/32"),
            ("192.0.2.7/24", "192.0.2.0/24"),
            ("::ffff:192.0.2.7", "192.0.2.7/32"),
            ("2002:c000:207::/64", "192.0.2.7/32"),
            ("2001:DB8:0::1/48", "2001:db8::/48"),
            ("2001:db8::5", "2001:db8::/64"),
            ("2001:db8::5/128", "2001:db8::5/128"),
            ("2001::/16", "2001::/16"),
            ("::/0", "::/0"),
        ] {
            assert_eq!(typed.parse::<Range>().unwrap().to_string(), range);
        }
    }

    #[test]
    fn a_range_that_could_match_nobody_is_refused() {
        for text in ["", "192.0.2", "192.0.2.0/33", "192.0.2.*", "192.0.2.1-192.0.2.9"] {
            assert_eq!(text.parse::<Range>(), Err(InvalidRange::Malformed), "{text}");
        }
        assert_eq!("::ffff:192.0.2.0/120".parse::<Range>(), Err(InvalidRange::CarriesIpv4));
    }
}
